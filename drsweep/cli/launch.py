"""The printer of `launch`."""

import shlex
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace as Flags

import typer
from rich.console import Console
from rich.table import Table

from drsweep.commands.dry_run import Plan
from drsweep.commands.launch import Unfinished
from drsweep.errors import DrsweepError
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.build import cut
from drsweep.results.tables.terminal import print_leaderboard
from drsweep.text import one_line

_ROWS_SHOWN = 20


def launch(call: Callable[[], Leaderboard | Plan | None], flags: Flags) -> None:
    try:
        with _post_mortem() if flags.debug else nullcontext():
            result = call()
    except Unfinished as error:
        print_leaderboard(cut(error.board, _ROWS_SHOWN))
        raise
    if isinstance(result, list):
        _print_plan(result)
    elif result:
        print_leaderboard(cut(result, _ROWS_SHOWN))
        if result.exported:
            folder = one_line(str(result.exported))
            typer.echo(
                f"\nWrote the winner to {folder}, whose README.md says how it scores. To grade photos:\n"
                f"  drsweep predict {shlex.quote(folder)} PHOTOS",
                err=True,
            )


@contextmanager
def _post_mortem() -> Iterator[None]:
    try:
        yield
    except (DrsweepError, BdbQuit):
        raise
    except Exception as error:
        traceback.print_exc()
        if sys.stdin.isatty():
            import pdb

            pdb.post_mortem(error.__traceback__)
        raise typer.Exit(1) from None


def _print_plan(lines: list[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for line in lines:
        table.add_row(*line)
    Console(markup=False, highlight=False, emoji=False).print(table)
