"""The printers of `leaderboard` and `evaluate`."""

import sys
from collections.abc import Callable
from types import SimpleNamespace as Flags

import typer

from drsweep.errors import InputError
from drsweep.results.exports import FORMATS, render
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.summary import damage_notes, limit_reached, progress_text
from drsweep.results.tables.terminal import print_leaderboard


def leaderboard(call: Callable[[], Leaderboard], flags: Flags) -> None:
    if not flags.output and flags.format and not FORMATS[flags.format].is_text and sys.stdout.isatty():
        raise InputError(f"--format {flags.format} is not text. Add --output results.{flags.format}.")
    board = call()
    if flags.output or flags.format not in (None, "table"):
        if flags.output:
            typer.echo(f"Wrote {flags.output}.", err=True)
        else:
            typer.echo(render(board, flags.format), nl=False)
        cut_short = [progress_text(sweep) for sweep in board.sweeps if limit_reached(sweep)]
        for note in cut_short + damage_notes(board):  # plain data has no place for these
            typer.echo(note, err=True)
    else:
        print_leaderboard(board)
    if flags.predictions:
        typer.echo(
            f"Wrote {flags.predictions}. It holds photo and patient ids, so share it with care.", err=True
        )


def evaluate(call: Callable[[], Leaderboard], flags: Flags) -> None:
    print_leaderboard(call())
