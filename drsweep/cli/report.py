"""`drsweep report`."""

from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.leaderboard import SWEEP_HELP, TestOption, TopOption
from drsweep.cli.output import ForceOption
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file


def report(
    sweep: Annotated[str | None, typer.Argument(metavar="SWEEP", help=SWEEP_HELP)] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: NAME-report.html.")] = None,
    test: TestOption = False,
    top: TopOption = 50,
    force: ForceOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a sweep's findings, tables and figures as one HTML page that works offline.

    Example: drsweep report cct_ablation --test
    """
    from drsweep.results.lookup import find_sweep
    from drsweep.results.report.page import render_report
    from drsweep.store import open_store

    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"{output}: a report is HTML. End the name with .html, or use `drsweep leaderboard`."
        )
    revision = find_sweep(open_store(store), sweep)
    output = output or Path(f"{revision.record.name}-report.html")
    check_output(output, force)
    page = render_report(revision, test=test, top=top)
    with output_file(output, force) as file:
        file.write(page)
    typer.echo(output)
