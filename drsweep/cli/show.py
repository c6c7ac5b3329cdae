"""The printer of `show`."""

import json
from collections.abc import Callable
from types import SimpleNamespace as Flags

import typer

from drsweep.cli.lines import print_table
from drsweep.commands.show import TrialView
from drsweep.results.inspection import RunView
from drsweep.results.tables.wording import duration_text, hub_text, score_text
from drsweep.store.records import MENDED_BY_LAUNCH, now
from drsweep.store.runs import History
from drsweep.text import one_line, printable


def show(call: Callable[[], object], flags: Flags) -> None:
    shown = call()
    if folder := flags.tensorboard:
        typer.echo(f"Wrote {shown} runs. View them with `tensorboard --logdir {folder}`.", err=True)
    elif isinstance(shown, TrialView):
        _print_trial(shown)


def _print_trial(view: TrialView) -> None:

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


def _print_run(run: RunView, is_finished: bool) -> None:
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


def _print_epochs(history: History, best: int | None) -> None:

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
