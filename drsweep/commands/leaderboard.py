"""`leaderboard`: rank and compare trials, and write the tables and predictions."""

from collections.abc import Collection, Sequence
from os.path import realpath
from pathlib import Path

from drsweep.answering import Method
from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.commands.predicting import tta_predictor
from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.outputs import check_output, output_file
from drsweep.results.exports import FORMATS, render
from drsweep.results.exports.photos import write_predictions
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.options import BoardOptions


def leaderboard(
    *sweeps: Place,
    format: str | None = None,
    output: Place | None = None,
    test: bool = False,
    top: int | None = None,
    predictions: Place | None = None,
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
) -> Leaderboard:
    """Rank and compare the trials of a sweep, or of several on one hub.

    Args:
        sweeps: Names, NAME@REVISION or sweeps' files. By default the sweep launched last.
        format: The format of the tables. By default the extension of `output` says.
        output: Write the tables to this file.
        test: Add test scores, p-values and verdicts. The order stays the same.
        top: Keep each table's best trials. No number changes.
        predictions: Write each photo's prediction, with its id, to this .csv or .parquet file.
        metrics: The columns, as in `qwk,ece`, with intervals and differences. The first gets verdicts.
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
        drsweep.leaderboard("cct_ablation", test=True, output="tables.tex")
    """
    tables, photos = (Path(path) if path else None for path in (output, predictions))
    tables_format = _format_of(tables, FORMATS, format) if tables else ""
    photos_format = _format_of(photos, ("csv", "parquet")) if photos else ""
    if tables and photos and realpath(expanded(tables)) == realpath(expanded(photos)):
        raise InputError(f"{output}: is given to both --output and --predictions. Name two files.")
    for path in filter(None, (tables, photos)):
        check_output(path, force)
    opened = store_of(store)
    revisions = [find_sweep(opened, each) for each in sweeps or (None,)]
    options = BoardOptions.of(metrics, by, reference, margin, Method(ensemble, tta, both_eyes))
    board = build_leaderboard(
        revisions, test=test, top=top, options=options, predict_tta=tta_predictor(opened, address)
    )
    if tables:
        with output_file(tables, force) as file:
            file.write(render(board, tables_format))
    if photos:
        with output_file(photos, force) as file:
            write_predictions(board, photos_format, file)
    return board


def _format_of(path: Path, allowed: Collection[str], stated: str | None = None) -> str:
    implied = next((name for name, each in FORMATS.items() if each.extension == path.suffix.lower()), None)
    if stated and stated not in allowed:
        raise InputError(f'There is no format "{stated}". Choose from: {", ".join(allowed)}.')
    if stated and implied not in (None, stated, "table"):
        raise InputError(f"{path}: the extension says {implied}, and --format says {stated}. Change one.")
    if not (format := stated or implied) or format not in allowed:
        extensions = [FORMATS[name].extension for name in allowed]
        raise InputError(f"{path}: the extension names no format. Choose from: {', '.join(extensions)}.")
    return format
