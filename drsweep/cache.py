"""The node cache: checksummed files that all the runs on one machine share.

An entry is a file with a receipt beside it, which holds its checksum and is written last. The receipt is
also the entry's lock: one process makes or checks the entry, and the others wait for it.
"""

import fcntl
import io
import json
import math
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from drsweep.errors import DrsweepError
from drsweep.files import expanded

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
    """What users are told is going on, such as "computing frozen features"."""
    count: int = 1
    """How many photos or files that stage goes through."""


def cache_folder() -> Path:
    return expanded(os.environ.get("DRSWEEP_CACHE") or "~/.cache/drsweep")


def entry_path(*parts: str) -> Path:
    """Entries have a folder of their own, as DRSWEEP_CACHE may name one that holds other things."""
    return cache_folder().joinpath("entries", *parts)


def open_entry(path: Path, content: Content) -> BinaryIO:
    """Open a checked entry, making it first if need be."""
    try:
        with _locked(path) as receipt:
            if not _is_whole(path, receipt):
                _make(path, content, receipt)
            return path.open("rb")
    except OSError as error:
        needs = f"It needs room for a file of {content.size / 1e9:.2f} GB. " if content.size >= 1e7 else ""
        raise CacheError(
            f"The cache at {cache_folder()} cannot be written: {error.strerror}. "
            f"{needs}Free some space, or set DRSWEEP_CACHE to another folder."
        ) from None


def cached_file(path: Path, content: Content) -> Path:
    """Return the path of a checked entry, for a library that opens it by name."""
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


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{path}{_RECEIPT}").open("a+b", buffering=0) as receipt:
        fcntl.flock(receipt, fcntl.LOCK_EX)
        yield receipt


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


def _make(path: Path, content: Content, receipt: BinaryIO) -> None:
    receipt.truncate(0)
    path.unlink(missing_ok=True)  # other runs may have the damaged file mapped
    checksum = 0
    try:
        # Plain writes and not a memory map, which answers a full disk by killing the process.
        with path.open("wb") as file:
            for chunk in content.chunks:
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            if file.tell() > _ALWAYS_CHECKED_BYTES:  # the receipt must not outlive the content in a power cut
                file.flush()
                os.fsync(file.fileno())
        _sign(path, checksum, receipt)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _sign(path: Path, checksum: int, receipt: BinaryIO) -> None:
    receipt.truncate(0)
    receipt.write(json.dumps([checksum, _state(path), time.time()]).encode())


def _state(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_ino, stat.st_size, stat.st_ctime_ns]


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
