"""Writing the files that `--output` and its like ask for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from drsweep.errors import InputError


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """An older file at `path` is replaced only once the new one is whole."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with path.open("wb") as file:
                yield file
            return
        target = path.expanduser().resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        staged = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with staged.open("wb") as file:
                yield file
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another path.") from None
