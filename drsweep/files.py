"""Paths as users type them, and writing a file so that nobody sees half of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO


def expanded(path: str | PathLike[str]) -> Path:
    """With `~` as a shell reads it: `~data`, where there is no such user, is just a name."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)


@contextmanager
def replacing(path: Path, staged: Path) -> Iterator[BinaryIO]:
    """Writes to `staged`, which no other writer may be using, and moves it to `path` once it is whole."""
    try:
        with staged.open("wb") as file:
            yield file
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
