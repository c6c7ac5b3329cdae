"""What commands share to put out results: the `--force` option, and aligned text."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from drsweep.outputs import output_file as output_file
from drsweep.text import one_line

ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace a file that drsweep did not write, or that was edited.")
]


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Aligned columns that are never folded or cut, so that a line can be searched for and copied."""
    table = Table(*map(one_line, rows[0] if rows else ()), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(one_line, row.values()))
    if rows:
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)
