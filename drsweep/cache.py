"""The node cache: checksummed files that all the runs on one machine share.

An entry is a file with a receipt beside it, which holds its checksum and is written last. The receipt is
also the entry's lock: one process makes or checks the entry, and the others wait for it. A reader holds
a shared lock on the file itself, which lasts while it is open or mapped, and keeps it from being evicted.
"""

import errno
import fcntl
import io
import json
import math
import os
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from drsweep.errors import DrsweepError, InputError
from drsweep.files import expanded
from drsweep.progress import announce

_DEFAULT_LIMIT_GB = 50
_FREE_BYTES = 2 * 10**9
"""What eviction tries to leave free on the disk, whatever the limit."""
_RECEIPT = ".receipt"
_TRUST_SECONDS = 24 * 3600
"""How long a check holds for all processes, if the file system shows no change to the file."""
_ALWAYS_CHECKED_BYTES = 4 << 20
_ALIGNMENT = 64

_held: dict[Path, BinaryIO] = {}


class CacheError(DrsweepError):
    pass


@dataclass(frozen=True)
class Content:
    """What to write if an entry is absent or damaged."""

    chunks: Iterable[bytes]
    """A generator, so that nothing is computed for an entry that is there."""
    size: int = 0
    """About how many bytes they make, where that is known."""
    stage: str = ""
    """What users are told is going on, such as "loading photos at 64 px"."""
    count: int = 1
    """How many photos or files that stage goes through."""


def cache_folder() -> Path:
    return expanded(os.environ.get("DRSWEEP_CACHE") or "~/.cache/drsweep")


def entry_path(*parts: str) -> Path:
    """Return an entry's path, in a subfolder, as DRSWEEP_CACHE may hold other things."""
    return cache_folder().joinpath("entries", *parts)


def cache_limit() -> int:
    """The size in bytes past which entries that no process uses are evicted."""
    text = os.environ.get("DRSWEEP_CACHE_GB") or _DEFAULT_LIMIT_GB
    with suppress(ValueError, OverflowError):
        if (limit := round(float(text) * 1e9)) >= 0:
            return limit
    raise InputError(f'DRSWEEP_CACHE_GB is "{text}". Give the cache\'s limit in gigabytes, such as 50.')


def cache_capacity() -> int | None:
    """How many bytes the cache could hold on its disk, its entries included. None if it cannot be written."""
    folder = entry_path().absolute()
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return None
    return shutil.disk_usage(existing).free + sum(entry.written for entry in _entries())


def make_room(size: int) -> bool:
    """Evict the entries that were used longest ago until `size` more bytes fit, and return whether they do.

    What killed writers have left goes in any case.
    """
    allowed = min(cache_limit(), (cache_capacity() or 0) - _FREE_BYTES)
    entries = sorted(_entries())
    size += sum(entry.size for entry in entries)
    for entry in entries:
        if (size > allowed or not entry.is_finished) and _evict(entry):
            size -= entry.size
    return size <= allowed


def open_entry(path: Path, content: Content, has_room: bool = False) -> BinaryIO:
    """Open a checked entry, making it first if need be. `has_room` says that `make_room` has counted it."""
    try:
        with _locked(path, content) as receipt:
            if not _is_whole(path, receipt):
                _make(path, content, receipt, has_room)
            os.utime(receipt.fileno())
            file = path.open("rb")
            fcntl.flock(file, fcntl.LOCK_SH)
            return file
    except OSError as error:
        needs = f"It needs room for a file of {content.size / 1e9:.2f} GB. " if content.size >= 1e7 else ""
        raise CacheError(
            f"The cache at {cache_folder()} cannot be written: {error.strerror}. "
            f"{needs}Free some space, or set DRSWEEP_CACHE to another folder."
        ) from None


def open_unchecked_entry(path: Path, size: int) -> BinaryIO:
    """Open an entry that its readers fill and check themselves. It starts as `size` zeros. Raises OSError."""
    with _locked(path, Content(())) as receipt, ExitStack() as on_failure:
        path.touch()
        file = on_failure.enter_context(path.open("r+b"))
        fcntl.flock(file, fcntl.LOCK_SH)
        if path.stat().st_size != size:
            receipt.truncate(0)
            file.truncate(size)
            if not make_room(0) and shutil.disk_usage(path.parent).free < size:
                path.unlink()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if not os.fstat(receipt.fileno()).st_size:
            receipt.write(b"unchecked")  # so that what is done outlasts a killed writer
        os.utime(receipt.fileno())
        on_failure.pop_all()
        return file


def cached_file(path: Path, content: Content) -> Path:
    """Return the path of a checked entry, for a library that opens it by name. It stays until exit."""
    earlier, _held[path] = _held.get(path), open_entry(path, content)
    if earlier:
        earlier.close()
    return path


def cached_arrays(path: Path, content: Content) -> list[NDArray[Any]]:
    """Return the arrays of an entry that was written with `array_chunks`, as read-only memory maps."""
    arrays = []
    with open_entry(path, content) as file:
        whole = np.memmap(file, mode="r")
        file.seek(0)
        while file.tell() < len(whole):
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            size = math.prod(shape) * dtype.itemsize
            arrays.append(whole[file.tell() :][:size].view(dtype).reshape(shape))
            file.seek(size + -size % _ALIGNMENT, os.SEEK_CUR)
    return arrays


def array_chunks(shape: tuple[int, ...], dtype: DTypeLike, parts: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    """Encode an array in NumPy's format, from consecutive parts, so that it need not fit in memory."""
    header, dtype = io.BytesIO(), np.dtype(dtype)
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    yield header.getvalue()
    for part in parts:
        yield part.astype(dtype, copy=False).tobytes()
    yield bytes(-math.prod(shape) * dtype.itemsize % _ALIGNMENT)


class _Entry(NamedTuple):
    last_used: float
    path: Path
    size: int
    """Counting what its writer has reserved."""
    written: int
    is_finished: bool


def _entries() -> Iterator[_Entry]:
    for receipt in entry_path().rglob(f"*{_RECEIPT}"):
        path = receipt.with_suffix("")
        with suppress(FileNotFoundError):  # evicted since the listing
            signed = receipt.stat()
            yield _Entry(signed.st_mtime, path, *_sizes(path), signed.st_size > 0)


def _sizes(path: Path) -> tuple[int, int]:
    """The file's length, and how much of that has been written."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return 0, 0
    return stat.st_size, min(stat.st_size, stat.st_blocks * 512)


def _evict(entry: _Entry) -> bool:
    receipt = _receipt_of(entry.path)
    with suppress(OSError), receipt.open("r+b") as signed:
        fcntl.flock(signed, fcntl.LOCK_EX | fcntl.LOCK_NB)
        stat = os.fstat(signed.fileno())
        if stat.st_nlink and (stat.st_mtime, stat.st_size > 0) == (entry.last_used, entry.is_finished):
            with suppress(FileNotFoundError), entry.path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                entry.path.unlink()
            receipt.unlink()
            return True
    return False


def _receipt_of(path: Path) -> Path:
    return path.with_name(path.name + _RECEIPT)


@contextmanager
def _locked(path: Path, content: Content) -> Iterator[BinaryIO]:
    has_waited = False
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _receipt_of(path).open("a+b", buffering=0) as receipt:
            try:
                fcntl.flock(receipt, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                has_waited = True
                _announce(content, _sizes(path)[1])
                time.sleep(0.05)
                continue
            if os.fstat(receipt.fileno()).st_nlink:  # or it was evicted before the lock was taken
                if has_waited:
                    _announce(content, None)
                yield receipt
                return


def _announce(content: Content, written: int | None) -> None:
    """Report how far an entry has been written, or with None that its stage is over."""
    share = 1 if written is None else min(written / content.size, 0.999) if content.size else 0
    if content.stage:
        announce(content.stage, int(share * content.count), content.count)


def _is_whole(path: Path, receipt: BinaryIO) -> bool:
    try:
        receipt.seek(0)
        checksum, state, checked = json.loads(receipt.read())
        is_recent = 0 <= time.time() - checked < _TRUST_SECONDS
        if is_recent and state == _state(path) and path.stat().st_size > _ALWAYS_CHECKED_BYTES:
            return True
        if _crc(path) != checksum:
            return False
    except (FileNotFoundError, ValueError, TypeError):
        return False
    _sign(path, checksum, receipt)
    return True


def _make(path: Path, content: Content, receipt: BinaryIO, has_room: bool) -> None:
    receipt.truncate(0)
    path.unlink(missing_ok=True)  # other runs may have the damaged file mapped
    checksum = 0
    try:
        # Plain writes and not a memory map, which answers a full disk by killing the process.
        with path.open("wb") as file:
            file.truncate(content.size)  # so that other writers count it in full
            if not (has_room or make_room(0)) and shutil.disk_usage(path.parent).free < content.size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            _announce(content, 0)
            for chunk in content.chunks:
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
                _announce(content, file.tell())
            if file.truncate() > _ALWAYS_CHECKED_BYTES:  # the receipt must not outlive it in a power cut
                os.fsync(file.fileno())
        _sign(path, checksum, receipt)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    finally:
        _announce(content, None)
    if not (has_room or content.size):
        make_room(0)


def _sign(path: Path, checksum: int, receipt: BinaryIO) -> None:
    receipt.truncate(0)
    receipt.write(json.dumps([checksum, _state(path), time.time()]).encode())


def _state(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_ino, stat.st_size, stat.st_ctime_ns]


def _crc(path: Path) -> int:
    checksum, total = 0, math.ceil(path.stat().st_size / 1e6)
    with path.open("rb") as file:
        for done, block in enumerate(iter(lambda: file.read(10**6), b""), 1):
            checksum = zlib.crc32(block, checksum)
            if total > 1000:
                announce("checking the cache (MB)", done, total)
    return checksum
