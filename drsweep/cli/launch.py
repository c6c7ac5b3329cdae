"""`drsweep launch`."""

from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from drsweep.cli.common import DEFAULT_STORE, AddressOption, DataOption, ProbeOption, SetOption, StoreOption
from drsweep.errors import DrsweepError, InputError
from drsweep.store import Store, open_store


def launch(
    sweep_file: Annotated[
        str, typer.Argument(metavar="SWEEP", help="A sweep file, or a bundled one's name.")
    ],
    hub: Annotated[str | None, typer.Option(help="Train on this hub instead of the file's.")] = None,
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
    submitted_as: Annotated[str | None, typer.Option(hidden=True)] = None,
    probe: ProbeOption = None,
) -> None:
    """Build the hub if it is missing, run the sweep, and print its leaderboard. Launch again to resume.

    Example: drsweep launch cct --hub retinamnist --set search.trials=12 --set base.epochs=10
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.config.sweep import Request, load_sweep
    from drsweep.execution import launch as launching
    from drsweep.execution.cluster import is_job_address
    from drsweep.execution.dry_run import describe_launch
    from drsweep.execution.remote_launch import check_probe, launch_as_job
    from drsweep.results.terminal import print_leaderboard

    sweep = load_sweep(Request(sweep_file, tuple(overrides or ()), hub, name, smoke, submitted_as))
    store = open_store(f"{store_url.rstrip('/')}/smoke" if smoke and not submitted_as else store_url)
    with TerminalProgress() as progress:
        if dry_run:
            _print_plan(describe_launch(sweep, store, data, progress))
            return
        if is_job_address(address):
            _report_job(launch_as_job(sweep, store, data, address, detach, progress), store, sweep.name)
            return
        if detach:
            raise InputError("--detach needs a cluster to run the job. Add --address http://HEAD:8265.")
        check_probe(store, probe)
        launched = launching.launch(sweep, store, data, address, progress)
    if not submitted_as:  # else the submitter prints it, to its own standard output
        print_leaderboard(launched.board)
    if launched.stopped_by:
        raise DrsweepError(f"Stopped by {launched.stopped_by}. Launch again to go on.")
    if failed := launched.failed:
        raise DrsweepError(
            f"{len(failed)} trials failed. `drsweep show {launched.revision} {failed[0].number}` gives "
            "the first one's traceback. Launch again to try them again."
        )


def _report_job(exit_code: int | None, store: Store, name: str) -> None:
    from drsweep.results.leaderboard import build_leaderboard
    from drsweep.results.terminal import print_leaderboard
    from drsweep.store.sweeps import find_revision

    if exit_code is None:
        typer.echo(f"The job goes on. Watch it with `drsweep status --store {store}`.", err=True)
    elif exit_code == 0:
        print_leaderboard(build_leaderboard([find_revision(store, name)]))
    else:
        raise typer.Exit(exit_code)  # its log has said why


def _print_plan(lines: list[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for line in lines:
        table.add_row(*line)
    Console(markup=False, highlight=False, emoji=False).print(table)
