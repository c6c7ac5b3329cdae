"""`drsweep export` and `drsweep predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from drsweep.cli.common import AddressOption, ForceOption, StoreOption, SweepArgument, print_table
from drsweep.cli.leaderboard import BothEyesOption, EnsembleOption, TtaOption
from drsweep.text import one_line


def export(
    sweep: SweepArgument,
    trial: Annotated[int | None, typer.Option(metavar="N", help="This trial instead of the winner.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="This seed instead of the first.")] = None,
    fold: Annotated[int | None, typer.Option(metavar="N", help="This fold instead of the first.")] = None,
    ensemble: EnsembleOption = False,
    tta: TtaOption = False,
    both_eyes: BothEyesOption = False,
    operating_point: Annotated[
        str | None,
        typer.Option(
            metavar="RATE=N", help="When to refer: sensitivity=90 (default), specificity=N or grade."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: SWEEP-model.")] = None,
    force: ForceOption = False,
    store: StoreOption = None,
    address: AddressOption = None,
) -> None:
    """Write the winner's weights, config, preprocessing and model card to a folder.

    Example: drsweep export cct --output model
    """
    from drsweep.commands.export import export

    exported = export(
        sweep,
        trial=trial,
        seed=seed,
        fold=fold,
        ensemble=ensemble,
        tta=tta,
        both_eyes=both_eyes,
        operating_point=operating_point,
        output=output,
        force=force,
        store=store,
        address=address,
    )
    for warning in exported.warnings:
        typer.echo(one_line(warning), err=True)
    typer.echo(f"Wrote trial {exported.trial} of {exported.revision} to {exported.folder}.", err=True)


def predict(
    model: Annotated[Path, typer.Argument(help="A folder that `drsweep export` wrote.")],
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    plugin: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Run this code, which the model needs.")
    ] = None,
    patients: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For both eyes: a CSV with photo and patient columns.")
    ] = None,
    patient_pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="For both eyes: its first group finds a path's patient."),
    ] = None,
    format: Annotated[Literal["table", "csv"], typer.Option(help="For standard output.")] = "table",
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv file instead.")] = None,
    force: ForceOption = False,
) -> None:
    """Grade raw photos. For research only: this is not a medical device.

    Example: drsweep predict model new-photos/ --output predictions.csv
    """
    from drsweep.commands.predict import predict

    grades = predict(
        model,
        *photos,
        plugin=plugin or (),
        patients=patients,
        patient_pattern=patient_pattern,
        output=output,
        force=force,
    )
    if not output and format == "csv":
        typer.echo(grades.as_csv(), nl=False)
    elif not output:
        print_table([{key: _cell(value) for key, value in row.items()} for row in grades.rows])
    typer.echo("\n".join(map(one_line, grades.notes)), err=True)
    if all(row["problem"] for row in grades.rows):
        raise typer.Exit(2)


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
