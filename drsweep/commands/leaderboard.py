"""`leaderboard`: rank and compare trials, and write the tables and predictions."""

from collections.abc import Collection
from os.path import realpath
from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.outputs import check_output, output_file
from drsweep.results.exports import render
from drsweep.results.exports.photos import write_predictions
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.build import build_leaderboard

_FORMATS = {
    ".txt": "table",
    ".csv": "csv",
    ".json": "json",
    ".parquet": "parquet",
    ".md": "markdown",
    ".tex": "latex",
    ".xlsx": "xlsx",
}


def leaderboard(
    *sweeps: Place,
    format: str | None = None,
    output: Place | None = None,
    test: bool = False,
    top: int | None = None,
    predictions: Place | None = None,
    force: bool = False,
    store: Place | None = None,
) -> Leaderboard:
    """Rank and compare the trials of a sweep, or of several on one hub.

    Args:
        sweeps: Names, NAME@REVISION or sweeps' files. By default the sweep launched last.
        format: The format of `output`, where its extension does not say.
        output: Write the tables to this file.
        test: Add test scores, p-values and verdicts. The order stays the same.
        top: Keep each table's best trials. No number changes.
        predictions: Write each photo's prediction, with its id, to this .csv or .parquet file.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.leaderboard("cct_ablation", test=True, output="tables.tex")
    """
    tables, photos = (Path(path) if path else None for path in (output, predictions))
    tables_format = _format_of(tables, _FORMATS.values(), format) if tables else ""
    photos_format = _format_of(photos, ("csv", "parquet")) if photos else ""
    if tables and photos and realpath(expanded(tables)) == realpath(expanded(photos)):
        raise InputError(f"{output}: is given to both --output and --predictions. Name two files.")
    for path in filter(None, (tables, photos)):
        check_output(path, force)
    opened = store_of(store)
    board = build_leaderboard([find_sweep(opened, each) for each in sweeps or (None,)], test=test, top=top)
    if tables:
        with output_file(tables, force) as file:
            file.write(render(board, tables_format))
    if photos:
        with output_file(photos, force) as file:
            write_predictions(board, photos_format, file)
    return board


def _format_of(path: Path, allowed: Collection[str], stated: str | None = None) -> str:
    implied = _FORMATS.get(path.suffix.lower())
    if stated and stated not in allowed:
        raise InputError(f'There is no format "{stated}". Choose from: {", ".join(allowed)}.')
    if stated and implied not in (None, stated, "table"):
        raise InputError(f"{path}: the extension says {implied}, and --format says {stated}. Change one.")
    if not (format := stated or implied) or format not in allowed:
        extensions = [extension for extension, format in _FORMATS.items() if format in allowed]
        raise InputError(f"{path}: the extension names no format. Choose from: {', '.join(extensions)}.")
    return format
