"""`drsweep evaluate`."""

from typing import Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, AddressOption, DataOption, ProbeOption, SetOption, StoreOption
from drsweep.store import open_store


def evaluate(
    sweep: Annotated[str, typer.Argument(help="A name, NAME@REVISION or a sweep's file.")],
    on: Annotated[
        str, typer.Option(metavar="HUB", help="The other dataset: a hub's file, name, folder or fingerprint.")
    ],
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only each table's N best trials.")
    ] = None,
    data: DataOption = None,
    store_url: StoreOption = DEFAULT_STORE,
    address: AddressOption = None,
    overrides: SetOption = None,
    probe: ProbeOption = None,
) -> None:
    """Score a sweep's finished runs on another dataset, and add the scores to its leaderboard.

    Example: drsweep evaluate cct --on retinamnist
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.config.hub_file import open_hub
    from drsweep.execution.cluster import is_job_address
    from drsweep.execution.submit import check_probe, submit_for_hub
    from drsweep.results.leaderboard import build_leaderboard
    from drsweep.results.lookup import find_sweep
    from drsweep.results.terminal import print_leaderboard

    store = open_store(store_url)
    check_probe(store, probe)
    revision, other = find_sweep(store, sweep), open_hub(on, overrides=overrides or (), store=store)
    with TerminalProgress() as progress:
        if is_job_address(address):
            command = ["evaluate", str(revision), *([f"--top={top}"] if top else []), "--on"]
            submit_for_hub(command, on, overrides or (), store, data, address, progress)
            return  # the job's log ends with the leaderboard
        from drsweep.execution import evaluate as scoring

        for line in (other.inferred or "").splitlines():
            progress.note(line)
        scoring.evaluate(revision, other, top, data, address, progress)
    print_leaderboard(build_leaderboard([revision], top=top))
