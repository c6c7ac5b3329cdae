"""Writing the files that users ask for, without ever replacing one of their own.

A file is drsweep's for as long as its content is exactly what drsweep wrote. A CSV file has no room for a
mark, so the content's SHA-256 is kept outside it, in two ways. A receipt in the user's state folder also
holds for a copy of the file. An extended attribute also holds for another user, or without a writable home.
"""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.files import expanded, file_checksum, replacing

_ATTRIBUTE = "user.drsweep.written"
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_LEFT_BY_OTHER_PROGRAMS = {"__pycache__", ".DS_Store"}
# An exported model is a handful of files, so a larger folder is someone's and need not be read.
_MAX_FOLDER_ENTRIES = 2_000


def check_output(path: Path, force: bool = False) -> None:
    """Raise InputError if `output_file` would. Commands call this before they do any long work."""
    with writing_to(path):
        if _is_stream(path):
            return
        target = _target(path)
        if target.is_dir():
            raise InputError(f"{path}: cannot be written: it is a folder. Name a file.")
        _check_writable(path, target.parent)
        # An empty file, as `mktemp` makes, has nothing to lose.
        if not force and target.exists() and target.stat().st_size and not _has_receipt(target):
            raise InputError(
                f"{path} is already there, and is not known to be an unchanged file that drsweep wrote. "
                "Choose another name, or add --force to replace it."
            )


@contextmanager
def output_file(path: Path, force: bool = False) -> Iterator[BinaryIO]:
    """Open a file to write, which replaces drsweep's earlier one at `path` only once it is whole."""
    check_output(path, force)
    with writing_to(path):
        if _is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        with _staged(_target(path)) as file:
            yield file
        keep_receipt(_target(path))


def check_output_folder(folder: Path, force: bool = False, advice: str | None = None) -> None:
    """Raise InputError if `write_folder` would. `advice` is for a command that lacks the usual flags."""
    with writing_to(folder):
        target = _target(folder)
        _check_writable(folder, target)
        if not force and target.exists() and any(target.iterdir()) and not _has_receipt(target):
            usual = "Choose another --output, or add --force to replace the files that have the same names."
            raise InputError(
                f"{folder} is already there, and is not known to be an unchanged folder that drsweep wrote. "
                f"{advice or usual}"
            )


def write_folder(folder: Path, files: Mapping[str, bytes], force: bool = False) -> None:
    """Replace drsweep's earlier folder whole. In any other, `force` replaces the named files and no more."""
    check_output_folder(folder, force)
    with writing_to(folder):
        target = _target(folder)
        earlier = _files_in(target) if target.exists() and _has_receipt(target) else []
        with ExitStack() as all_written:
            for name, content in files.items():
                file = all_written.enter_context(_staged(target / name))
                file.write(content)
                file.flush()
        written = {target / name for name in files}
        for stale in set(earlier or ()) - written:
            stale.unlink()
        if set(_files_in(target) or ()) == written:
            keep_receipt(target)


def keep_receipt(path: Path) -> None:
    """Note that drsweep wrote this file or folder. If that is impossible, replacing it will take `force`."""
    if not (content := _content_digest(path)):
        return
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, content.encode())
    for folder in _receipt_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / content).touch()
            return


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another path.") from None


def _has_receipt(path: Path) -> bool:
    if not (content := _content_digest(path)):
        return False
    if sys.platform == "linux":
        with suppress(OSError):
            if os.getxattr(path, _ATTRIBUTE) == content.encode():
                return True
    return any(os.access(folder / content, os.F_OK) for folder in _receipt_folders())


def _receipt_folders() -> list[Path]:
    """List the folders for receipts: the state folder, then the cache, for a read-only home."""
    state = expanded(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "drsweep"
    cache = os.environ.get("DRSWEEP_CACHE")
    folders = [state, expanded(cache)] if cache else [state]
    return [folder / "written" for folder in folders if folder.is_absolute()]


def _content_digest(path: Path) -> str | None:
    """Return the digest of a file or folder, or None for what drsweep cannot have written."""
    if path.is_dir():
        files = _files_in(path)
        return digest({str(f.relative_to(path)): _content_digest(f) for f in files}) if files else None
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    return file_checksum(path)


def _files_in(folder: Path) -> list[Path] | None:
    """List a folder's files, or return None if it has a link or too many entries to be drsweep's."""
    files = []
    for count, path in enumerate(folder.rglob("*")):
        if count == _MAX_FOLDER_ENTRIES:
            return None
        if path.is_symlink():  # drsweep makes none, and must not follow one out of the folder
            return None
        if not path.is_dir() and _LEFT_BY_OTHER_PROGRAMS.isdisjoint(path.relative_to(folder).parts):
            files.append(path)
    return files


@contextmanager
def _staged(target: Path) -> Iterator[BinaryIO]:
    with replacing(target) as file:
        if target.exists():  # its owner may have closed it to others, as it can hold patient ids
            shutil.copymode(target, file.name)
        yield file


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or a file that the shell has opened for us, as with `>> log`."""
    return str(path).startswith(_DESCRIPTORS) or path.is_fifo() or path.is_char_device()


def _target(path: Path) -> Path:
    """Return what a path leads to, so that a link stays a link when its file is replaced."""
    return Path(os.path.realpath(expanded(path)))


def _check_writable(path: Path, folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        cause = "is read-only" if nearest.is_dir() else "is already there, and is not a folder"
        raise InputError(f"{path}: cannot be written: {nearest} {cause}. Choose another path.")
