"""`report`: write one page about a sweep."""

from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file
from drsweep.results.report.page import render_report


def report(
    sweep: Place | None = None,
    *,
    output: Place | None = None,
    test: bool = False,
    top: int | None = 50,
    force: bool = False,
    store: Place | None = None,
) -> Path:
    """Write a sweep's findings, tables and figures as one HTML page that works offline, and return its path.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file. By default the sweep launched last.
        output: The file. By default NAME-report.html.
        test: Add test scores, p-values and verdicts.
        top: Show each table's best trials. No number changes.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.report("cct_ablation", test=True)
    """
    if output and Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"{output}: a report is HTML. End the name with .html, or use `drsweep leaderboard`."
        )
    revision = find_sweep(store_of(store), sweep)
    path = Path(output or f"{revision.record.name}-report.html")
    check_output(path, force)
    page = render_report(revision, test=test, top=top)
    with output_file(path, force) as file:
        file.write(page)
    return path
