"""`report`: write one page about a sweep."""

from collections.abc import Sequence
from pathlib import Path

from drsweep.answering import Method
from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.commands.predicting import tta_predictor
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.report.drawing import FIGURE_FORMATS
from drsweep.results.report.page import build_report


def report(
    sweep: Place | None = None,
    *,
    output: Place | None = None,
    figures: Place | None = None,
    test: bool = False,
    top: int | None = 50,
    metrics: str | Sequence[str] | None = None,
    by: str | None = None,
    reference: str | int | None = None,
    margin: float | None = None,
    ensemble: bool = False,
    tta: bool = False,
    both_eyes: bool = False,
    force: bool = False,
    store: Place | None = None,
    address: str | None = None,
) -> Path:
    """Write a sweep's findings, tables and figures as one HTML page that works offline.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file. By default the sweep launched last.
        output: The file. By default NAME-report.html.
        figures: Also write each figure into this folder, as PDF and as SVG.
        test: Add test scores, p-values and verdicts.
        top: Show each table's best trials. No number changes.
        metrics: The columns, each with its interval and difference. The first gets the verdicts.
        by: Also score each subgroup: `source`, `eye` or one of the hub's attributes.
        reference: Compare with this row: a trial's number or its label.
        margin: Call a row `equivalent` if its difference is within this margin.
        ensemble: Average the probabilities of each trial's seeds and folds.
        tta: Average over each photo's flips and quarter turns. The first time, this runs the models.
        both_eyes: Blend each photo's probabilities with those of its patient's other photos.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.
        address: Where `tta` runs the models: a Ray cluster, or `inline` for this process.

    Example:
        drsweep.report("cct_ablation", test=True, figures="figures")
    """
    if output and Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"{output}: a report is HTML. End the name with .html, or use `drsweep leaderboard`."
        )
    revision = find_sweep(store_of(store), sweep)
    path = Path(output or f"{revision.record.name}-report.html")
    check_output(path, force)
    if figures:
        check_output(Path(figures, "figure.pdf"), force=True)  # the files' names are not known yet
    options = BoardOptions.of(metrics, by, reference, margin, Method(ensemble, tta, both_eyes))
    built = build_report(
        revision, test=test, top=top, options=options, predict_tta=tta_predictor(revision.store, address)
    )
    drawn = [(name, format) for name in built.pictures for format in FIGURE_FORMATS] if figures else []
    paths = {Path(figures or "", f"{name}.{format}"): (name, format) for name, format in drawn}
    for each in paths:
        check_output(each, force)
    with output_file(path, force) as file:
        file.write(built.page)
    for each, (name, format) in paths.items():
        with output_file(each, force) as file:
            file.write(built.pictures[name].encoded(format))
    return path
