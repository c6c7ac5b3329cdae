"""`drsweep leaderboard`."""

import sys
from collections.abc import Collection
from enum import StrEnum
from os.path import realpath
from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.output import ForceOption
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file
from drsweep.paths import expanded


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"
    markdown = "markdown"
    latex = "latex"
    xlsx = "xlsx"


_EXTENSIONS = {
    ".txt": Format.table,
    ".csv": Format.csv,
    ".json": Format.json,
    ".parquet": Format.parquet,
    ".md": Format.markdown,
    ".tex": Format.latex,
    ".xlsx": Format.xlsx,
}

SWEEP_HELP = "A name, NAME@REVISION or a sweep's file. Default: the sweep launched last."
TestOption = Annotated[
    bool, typer.Option("--test", help="Add test scores, p-values and verdicts. The order stays the same.")
]
TopOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Show each table's N best trials. No number changes.")
]


def leaderboard(
    sweeps: Annotated[list[str] | None, typer.Argument(metavar="SWEEP", help=SWEEP_HELP)] = None,
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, metavar="FORMAT", help=f"One of {', '.join(Format)}."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to a file. Its extension sets the format.")
    ] = None,
    test: TestOption = False,
    top: TopOption = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Also write each photo's prediction, with its id: .csv or .parquet."
        ),
    ] = None,
    force: ForceOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Rank and compare the trials of a sweep, or of several on one hub.

    Example: drsweep leaderboard cct_ablation --test --output tables.tex
    """
    from drsweep.results.exports import render
    from drsweep.results.exports.photos import write_predictions
    from drsweep.results.leaderboard import build_leaderboard
    from drsweep.results.lookup import find_sweep
    from drsweep.results.summary import damage_notes, limit_reached, progress_text
    from drsweep.results.terminal import print_leaderboard
    from drsweep.store import open_store

    format = _chosen_format(format, output)
    predictions_format = _format_of(predictions, (Format.csv, Format.parquet)) if predictions else None
    if output and predictions and realpath(expanded(output)) == realpath(expanded(predictions)):
        raise InputError(f"{output}: is given to both --output and --predictions. Name two files.")
    for path in filter(None, (output, predictions)):
        check_output(path, force)
    opened = open_store(store)
    revisions = [find_sweep(opened, sweep) for sweep in sweeps] if sweeps else [find_sweep(opened, None)]
    board = build_leaderboard(revisions, test=test, top=top)
    if output:
        with output_file(output, force) as file:
            file.write(render(board, format))
        typer.echo(f"Wrote {output}.", err=True)
    elif format is Format.table:
        print_leaderboard(board)
    else:
        typer.echo(render(board, format), nl=False)
    if output or format is not Format.table:  # plain data has no place for these
        cut_short = [progress_text(sweep) for sweep in board.sweeps if limit_reached(sweep)]
        for note in cut_short + damage_notes(board):
            typer.echo(note, err=True)
    if predictions and predictions_format:
        with output_file(predictions, force) as file:
            write_predictions(board, predictions_format, file)
        typer.echo(f"Wrote {predictions}. It holds photo and patient ids, so share it with care.", err=True)


def _chosen_format(format: Format | None, output: Path | None) -> Format:
    if output is None:
        if format in (Format.parquet, Format.xlsx) and sys.stdout.isatty():
            raise InputError(f"--format {format} is not text. Add --output results.{format}.")
        return format or Format.table
    if format is None:
        return _format_of(output, tuple(Format))
    if (implied := _EXTENSIONS.get(output.suffix.lower(), format)) not in (format, Format.table):
        raise InputError(f"{output}: the extension says {implied}, and --format says {format}. Change one.")
    return format


def _format_of(path: Path, allowed: Collection[Format]) -> Format:
    extensions = {extension: format for extension, format in _EXTENSIONS.items() if format in allowed}
    if path.suffix.lower() not in extensions:
        raise InputError(f"{path}: the extension names no format. Choose from: {', '.join(extensions)}.")
    return extensions[path.suffix.lower()]
