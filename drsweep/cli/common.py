"""The options that several commands take, and aligned text."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from drsweep.text import one_line

StoreOption = Annotated[
    str | None,
    typer.Option(
        help="The folder or s3:// prefix that holds results. Default: $DRSWEEP_STORE, or drsweep-store."
    ),
]
DataOption = Annotated[
    str | None,
    typer.Option(help="The folder or s3:// prefix that holds the datasets. Default: $DRSWEEP_DATA."),
]
AddressOption = Annotated[
    str | None,
    typer.Option(
        help="A Ray cluster (auto, HOST:PORT, or http://HEAD:8265 to submit a job), or inline for this "
        "process. Default: $DRSWEEP_ADDRESS, $RAY_ADDRESS, or a new Ray here."
    ),
]
SweepArgument = Annotated[str, typer.Argument(help="A name, NAME@REVISION or a sweep's file.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a dotted key of the file. May be repeated."),
]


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
