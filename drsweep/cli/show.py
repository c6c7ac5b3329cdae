"""`drsweep show`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import ForceOption, StoreOption, SweepArgument, print_table
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.text import one_line, printable

if TYPE_CHECKING:
    from drsweep.commands.show import TrialView
    from drsweep.results.inspection import RunView
    from drsweep.store.runs import History


def show(
    sweep: SweepArgument,
    trial: Annotated[int | None, typer.Argument(help="Its number in the leaderboard.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Show the live view until it has ended.")] = False,
    tensorboard: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the histories as event files. All, without TRIAL."),
    ] = None,
    mlflow: Annotated[
        str | None, typer.Option(metavar="URI", help="Send configs, curves and scores to MLflow.")
    ] = None,
    wandb: Annotated[
        str | None, typer.Option(metavar="PROJECT", help="Send them to Weights & Biases.")
    ] = None,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Look into one trial's config, epochs and log, or follow a sweep live. It needs the store alone.

    Example: drsweep show cct 7
    """
    from drsweep.commands.show import TrialView, show

    shown = show(
        sweep,
        trial,
        follow=follow,
        tensorboard=tensorboard,
        mlflow=mlflow,
        wandb=wandb,
        force=force,
        store=store,
    )
    if tensorboard:
        typer.echo(f"Wrote {shown} runs. View them with `tensorboard --logdir {tensorboard}`.", err=True)
    elif isinstance(shown, TrialView):
        _print_trial(shown)


def _print_trial(view: "TrialView") -> None:
    from drsweep.results.tables.wording import hub_text

    revision, trial = view.revision, view.trial
    hub = revision.record.hubs[trial.hub].summary
    typer.secho(f"{revision} trial {trial.number}: {trial.status}", bold=True)
    typer.echo(f"hub: {hub_text(hub)}")
    for key, value in trial.config.items():
        if key != "hub":
            typer.echo(one_line(f"{key}: {json.dumps(value, ensure_ascii=False).replace(chr(34), '')}"))
    for run in view.runs:
        _print_run(run, trial.status == "completed")
    if trial.reason:
        typer.secho(
            f"\nWhy it is {trial.status}" if trial.status == "infeasible" else f"\nWhy it {trial.status}",
            bold=True,
        )
        typer.echo(printable(trial.reason))


def _print_run(run: "RunView", is_finished: bool) -> None:
    is_finished |= run.record is not None
    standing = "finished" if is_finished else "unfinished" if run.history else "not started"
    typer.secho(f"\n{run.title}: run {run.id}, {standing}", bold=True)
    parts = {"record": run.record, "history": run.history, "log": run.log}
    if is_finished and (lost := [name for name, part in parts.items() if not part]):
        advice = "Its results do not depend on it." if lost == ["log"] else MENDED_BY_LAUNCH
        typer.echo(f"Missing or damaged: its {' and its '.join(lost)}. {advice}")
    if run.history:
        _print_epochs(run.history, run.record.best_epoch if run.record else None)
    if run.log:
        typer.echo(printable(f"log (UTC):\n{run.log.rstrip()}"))


def _print_epochs(history: "History", best: int | None) -> None:
    from drsweep.results.tables.wording import duration_text, score_text
    from drsweep.store.records import now

    written = history.written
    ago = duration_text(max(0, (now() - written).total_seconds()))
    typer.echo(f"node {history.node}, last sign of life {written.astimezone():%Y-%m-%d %H:%M:%S} ({ago} ago)")
    has_val_loss = any(epoch.val_loss is not None for epoch in history.epochs)
    rows = [
        {
            "epoch": f"{epoch.number}{' best' if epoch.number == best else ''}",
            "loss": score_text(epoch.loss),
            **({"val loss": score_text(epoch.val_loss)} if has_val_loss else {}),
            **{name: score_text(score) for name, score in epoch.val.items()},
            "lr": f"{epoch.learning_rate:.3g}",
            "grad norm": "not finite" if epoch.gradient_norm is None else f"{epoch.gradient_norm:.3g}",
            "predicted grades": "/".join(map(str, epoch.predicted)),
        }
        for epoch in history.epochs
    ]
    print_table(rows)
