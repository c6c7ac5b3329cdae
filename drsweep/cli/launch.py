"""`drsweep launch`."""

import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from drsweep.cli.common import DEFAULT_STORE, AddressOption, DataOption, ProbeOption, SetOption, StoreOption
from drsweep.errors import DrsweepError, InputError

_ROWS_SHOWN = 20


def launch(
    sweep_file: Annotated[
        str, typer.Argument(metavar="SWEEP", help="A sweep file, or a bundled one's name.")
    ],
    hub: Annotated[
        str | None,
        typer.Option(
            help="Train on this hub instead: a hub file, a bundled name, a folder of photos or a fingerprint."
        ),
    ] = None,
    data: DataOption = None,
    store_url: StoreOption = DEFAULT_STORE,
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
    submitted_as: Annotated[str | None, typer.Option(hidden=True)] = None,
    probe: ProbeOption = None,
) -> None:
    """Build the hub if it is missing, run the sweep, and print its leaderboard. Launch again to resume.

    Example: drsweep launch cct --hub retinamnist --set search.trials=12 --set base.epochs=10
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.config.sweep import Request, load_sweep
    from drsweep.execution.cluster import is_job_address
    from drsweep.execution.debug import debug_trial
    from drsweep.execution.dispatch import run_sweep, store_for, submit_sweep
    from drsweep.execution.dry_run import describe_launch
    from drsweep.execution.submit import check_probe
    from drsweep.results.leaderboard import build_leaderboard
    from drsweep.results.terminal import print_leaderboard

    if debug != (trial is not None):
        raise InputError("--debug and --trial N go together: they run that one trial in this process.")
    sweep = load_sweep(Request(sweep_file, tuple(overrides or ()), hub, name, smoke, submitted_as, store_url))
    store = store_for(sweep, store_url)
    check_probe(store, probe)
    for text in () if submitted_as else sweep.inferred_hub_files:
        typer.echo(text, err=True)
    if dry_run:
        _print_plan(describe_launch(sweep, store, data, TerminalProgress()))
    elif trial is not None:
        with _post_mortem():
            debug_trial(sweep, trial, store, data, TerminalProgress())
    elif detach:
        if not is_job_address(address):
            raise InputError("--detach needs a cluster to run the job. Add --address http://HEAD:8265.")
        submit_sweep(sweep, store, data, address, TerminalProgress(), detach=True)
        typer.echo(f"The job goes on. Watch it with `drsweep status --store {store}`.", err=True)
    else:
        with TerminalProgress() as progress:
            launched = run_sweep(sweep, store, data, address, progress)
        if not submitted_as:  # else the submitter prints it, to its own standard output
            is_long = len(launched.board.entries) > _ROWS_SHOWN
            board = build_leaderboard([launched.revision], top=_ROWS_SHOWN) if is_long else launched.board
            print_leaderboard(board)
        launched.raise_if_unfinished()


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
