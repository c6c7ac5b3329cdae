"""`drsweep export` and `drsweep predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.output import ForceOption, print_table
from drsweep.errors import InputError
from drsweep.outputs import check_output, check_output_folder, output_file
from drsweep.store import open_store
from drsweep.text import one_line


def export(
    sweep: Annotated[str, typer.Argument(help="A name, NAME@REVISION or a sweep's file.")],
    trial: Annotated[int | None, typer.Option(metavar="N", help="This trial instead of the winner.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: SWEEP-model.")] = None,
    force: ForceOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write the winner's weights, config, preprocessing and model card to a folder.

    Example: drsweep export cct --output model
    """
    from drsweep.deploy.export import choose_entry, export_model
    from drsweep.results.lookup import find_sweep

    revision = find_sweep(open_store(store), sweep)
    folder = output or Path(f"{revision.record.name}-model")
    check_output_folder(folder, force)
    entry, cautions = choose_entry(revision, trial)
    manifest = export_model(entry, folder, force)
    for warning in cautions + list(manifest.warnings):
        typer.echo(one_line(warning), err=True)
    typer.echo(f"Wrote trial {entry.trial.number} of {revision} to {folder}.", err=True)


def predict(
    model: Annotated[Path, typer.Argument(help="A folder that `drsweep export` wrote.")],
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    plugin: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Run this code, which the model needs.")
    ] = None,
    format: Annotated[Literal["table", "csv"], typer.Option(help="For standard output.")] = "table",
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv file instead.")] = None,
    force: ForceOption = False,
) -> None:
    """Grade raw photos. For research only: this is not a medical device.

    Example: drsweep predict model new-photos/ --output predictions.csv
    """
    if output:
        if output.suffix.lower() != ".csv":
            raise InputError(f"{output}: grades are written as CSV. Name a .csv file.")
        check_output(output, force)

    from drsweep.cli.progress import TerminalProgress
    from drsweep.deploy.manifest import DISCLAIMER
    from drsweep.deploy.predict import Grader, answer_row, photos_in
    from drsweep.results.exports.data import csv_lines

    files = photos_in(photos)
    grader, rows = Grader(model, plugin or ()), []
    with TerminalProgress() as progress:
        for answer in grader.grade(files):
            rows.append(answer_row(answer, grader.manifest.classes))
            progress.stage("Grading", len(rows), len(files))
    table = csv_lines([list(rows[0]), *(list(row.values()) for row in rows)])
    if output:
        with output_file(output, force) as file:
            file.write(table)
    elif format == "csv":
        typer.echo(table, nl=False)
    else:
        print_table([{key: _cell(value) for key, value in row.items()} for row in rows])
    bad = sum(row["problem"] is not None for row in rows)
    notes = [f"{bad} of {len(rows)} files could not be graded: see `problem`."] if bad else []
    typer.echo("\n".join([*notes, *map(one_line, grader.manifest.warnings), DISCLAIMER]), err=True)
    if bad == len(rows):
        raise typer.Exit(2)


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
