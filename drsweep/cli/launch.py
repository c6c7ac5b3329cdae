"""`drsweep launch`."""

import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from drsweep.cli.common import AddressOption, DataOption, SetOption, StoreOption
from drsweep.errors import DrsweepError

_ROWS_SHOWN = 20


def launch(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep file, or a bundled one's name.")],
    hub: Annotated[
        str | None,
        typer.Option(
            help="Train on this hub instead: a hub file, a bundled name, a folder of photos or a fingerprint."
        ),
    ] = None,
    data: DataOption = None,
    store: StoreOption = None,
    address: AddressOption = None,
    name: Annotated[str | None, typer.Option(help="Store the sweep under this name.")] = None,
    overrides: SetOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file and print the plan.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Run a miniature on synthetic photos.")] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Leave once the cluster has accepted the job.")
    ] = False,
    trial: Annotated[int | None, typer.Option(min=0, metavar="N", help="The trial for --debug.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Run one trial here, without Ray, for pdb.")] = False,
) -> None:
    """Build the hub if it is missing, run the sweep, and print its leaderboard. Launch again to resume.

    Example: drsweep launch cct --hub retinamnist --set search.trials=12 --set base.epochs=10
    """
    from drsweep.commands import launch as command
    from drsweep.results.leaderboard.build import cut
    from drsweep.results.tables.terminal import print_leaderboard

    try:
        with _post_mortem() if debug else nullcontext():
            result = command.launch(
                sweep,
                hub=hub,
                data=data,
                store=store,
                address=address,
                name=name,
                set=overrides,
                dry_run=dry_run,
                smoke=smoke,
                detach=detach,
                trial=trial,
                debug=debug,
            )
    except command.Unfinished as error:
        print_leaderboard(cut(error.board, _ROWS_SHOWN))
        raise
    if isinstance(result, list):
        _print_plan(result)
    elif result:
        print_leaderboard(cut(result, _ROWS_SHOWN))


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
