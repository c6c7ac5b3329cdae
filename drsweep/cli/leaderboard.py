"""`drsweep leaderboard`, `report` and `evaluate`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import AddressOption, DataOption, ForceOption, SetOption, StoreOption, SweepArgument
from drsweep.errors import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"
    markdown = "markdown"
    latex = "latex"
    xlsx = "xlsx"


SWEEP_HELP = "A name, NAME@REVISION or a sweep's file. Default: the sweep launched last."
TestOption = Annotated[
    bool, typer.Option("--test", help="Add test scores, p-values and verdicts. The order stays the same.")
]
TopOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Show each table's N best trials. No number changes.")
]

MetricsOption = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="These columns, with intervals and differences. The first gets verdicts."
    ),
]
ByOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Also score each subgroup: source, eye or an attribute of the hub."),
]
ReferenceOption = Annotated[
    str | None, typer.Option(metavar="ROW", help="Compare with this row: a trial's number or its label.")
]
MarginOption = Annotated[
    float | None, typer.Option(metavar="GAP", help="Call a row equivalent if it differs by less than this.")
]
EnsembleOption = Annotated[bool, typer.Option("--ensemble", help="Average a trial's seeds and folds.")]
TtaOption = Annotated[
    bool,
    typer.Option("--tta", help="Average over flips and quarter turns. The first time, it runs the models."),
]
BothEyesOption = Annotated[
    bool, typer.Option("--both-eyes", help="Blend each photo's answer with its patient's other photos.")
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
    metrics: MetricsOption = None,
    by: ByOption = None,
    reference: ReferenceOption = None,
    margin: MarginOption = None,
    ensemble: EnsembleOption = False,
    tta: TtaOption = False,
    both_eyes: BothEyesOption = False,
    force: ForceOption = False,
    store: StoreOption = None,
    address: AddressOption = None,
) -> None:
    """Rank and compare the trials of a sweep, or of several on one hub.

    Example: drsweep leaderboard cct_ablation --test --output tables.tex
    """
    from drsweep.commands.leaderboard import leaderboard
    from drsweep.results.exports import render
    from drsweep.results.tables.summary import damage_notes, limit_reached, progress_text
    from drsweep.results.tables.terminal import print_leaderboard

    if not output and format in (Format.parquet, Format.xlsx) and sys.stdout.isatty():
        raise InputError(f"--format {format} is not text. Add --output results.{format}.")
    board = leaderboard(
        *sweeps or (),
        format=format,
        output=output,
        test=test,
        top=top,
        predictions=predictions,
        metrics=metrics,
        by=by,
        reference=reference,
        margin=margin,
        ensemble=ensemble,
        tta=tta,
        both_eyes=both_eyes,
        force=force,
        store=store,
        address=address,
    )
    if output or format not in (None, Format.table):
        if output:
            typer.echo(f"Wrote {output}.", err=True)
        else:
            typer.echo(render(board, str(format)), nl=False)
        cut_short = [progress_text(sweep) for sweep in board.sweeps if limit_reached(sweep)]
        for note in cut_short + damage_notes(board):  # plain data has no place for these
            typer.echo(note, err=True)
    else:
        print_leaderboard(board)
    if predictions:
        typer.echo(f"Wrote {predictions}. It holds photo and patient ids, so share it with care.", err=True)


def report(
    sweep: Annotated[str | None, typer.Argument(metavar="SWEEP", help=SWEEP_HELP)] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: NAME-report.html.")] = None,
    test: TestOption = False,
    top: TopOption = 50,
    metrics: MetricsOption = None,
    by: ByOption = None,
    reference: ReferenceOption = None,
    margin: MarginOption = None,
    ensemble: EnsembleOption = False,
    tta: TtaOption = False,
    both_eyes: BothEyesOption = False,
    force: ForceOption = False,
    store: StoreOption = None,
    address: AddressOption = None,
) -> None:
    """Write a sweep's findings, tables and figures as one HTML page that works offline.

    Example: drsweep report cct_ablation --test
    """
    from drsweep.commands.report import report

    path = report(
        sweep,
        output=output,
        test=test,
        top=top,
        metrics=metrics,
        by=by,
        reference=reference,
        margin=margin,
        ensemble=ensemble,
        tta=tta,
        both_eyes=both_eyes,
        force=force,
        store=store,
        address=address,
    )
    typer.echo(path)


def evaluate(
    sweep: SweepArgument,
    on: Annotated[
        str, typer.Option(metavar="HUB", help="The other dataset: a hub's file, name, folder or fingerprint.")
    ],
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only each table's N best trials.")
    ] = None,
    ensemble: EnsembleOption = False,
    tta: TtaOption = False,
    both_eyes: BothEyesOption = False,
    data: DataOption = None,
    store: StoreOption = None,
    address: AddressOption = None,
    overrides: SetOption = None,
) -> None:
    """Score a sweep's finished runs on another dataset, and add the scores to its leaderboard.

    Example: drsweep evaluate cct --on retinamnist
    """
    from drsweep.commands.evaluate import evaluate
    from drsweep.results.tables.terminal import print_leaderboard

    board = evaluate(
        sweep,
        on=on,
        top=top,
        ensemble=ensemble,
        tta=tta,
        both_eyes=both_eyes,
        data=data,
        store=store,
        address=address,
        set=overrides,
    )
    print_leaderboard(board)
