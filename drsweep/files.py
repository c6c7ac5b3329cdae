"""Paths as users type them, checksums, and writing a file so that nobody sees half of it."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO


def expanded(path: str | PathLike[str]) -> Path:
    """Expand `~` as a shell does: `~data`, where there is no such user, is just a name."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)


def file_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


UNFINISHED = ".unfinished-"
"""How the name of a file begins while it is being written."""


@contextmanager
def replacing(path: Path, exclusive: bool = False) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once it is whole.

    With `exclusive`, raise FileExistsError instead of replacing one that is there.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        with staged.open("wb") as file:
            yield file
        # Unlike an exclusive open, a link makes the file appear with its whole content.
        path.hardlink_to(staged) if exclusive else staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
