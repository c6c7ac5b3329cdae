"""Where results go: the files that `--output` and its like ask for, or standard output."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rich.console import Console
from rich.table import Table

from drsweep.errors import InputError
from drsweep.paths import expanded
from drsweep.staging import replacing


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """An older file at `path` is replaced only once the new one is whole."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with path.open("wb") as file:
                yield file
            return
        target = expanded(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target, target.with_name(f".{target.name}.{os.getpid()}")) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another path.") from None


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Aligned columns that are never folded or cut, so that a line can be searched for and copied."""
    table = Table(*(rows[0] if rows else ()), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row.values())
    if rows:
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)
