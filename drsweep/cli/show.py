"""`drsweep show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.output import ForceOption, print_table
from drsweep.errors import InputError
from drsweep.store import open_store
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.text import one_line, printable

if TYPE_CHECKING:
    from drsweep.results.inspection import RunView
    from drsweep.store.runs import History
    from drsweep.store.sweeps import Revision, Trial


def show(
    sweep: Annotated[str, typer.Argument(help="A name, NAME@REVISION or a sweep's file.")],
    trial: Annotated[int | None, typer.Argument(help="Its number in the leaderboard.")] = None,
    tensorboard: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the histories as event files. All, without TRIAL."),
    ] = None,
    force: ForceOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Look into one trial: its config, epochs, log and traceback. It needs the store alone.

    Example: drsweep show cct 7
    """
    from drsweep.results.inspection import find_trial
    from drsweep.results.lookup import find_sweep

    revision = find_sweep(open_store(store), sweep)
    if tensorboard:
        from drsweep.results.exports.tensorboard import write_events

        trials = revision.trials() if trial is None else [find_trial(revision, trial)]
        count = write_events(revision, trials, tensorboard, force)
        typer.echo(f"Wrote {count} runs. View them with `tensorboard --logdir {tensorboard}`.", err=True)
    elif trial is None:
        raise InputError(f"Which trial? `drsweep leaderboard {revision}` lists their numbers.")
    else:
        _print_trial(revision, find_trial(revision, trial))


def _print_trial(revision: "Revision", trial: "Trial") -> None:
    import json

    from drsweep.results.inspection import runs_of
    from drsweep.results.wording import hub_text

    hub = revision.record.hubs[trial.hub].summary
    typer.secho(f"{revision} trial {trial.number}: {trial.status}", bold=True)
    typer.echo(f"hub: {hub_text(hub)}")
    for key, value in trial.config.items():
        if key != "hub":
            typer.echo(one_line(f"{key}: {json.dumps(value, ensure_ascii=False).replace(chr(34), '')}"))
    for run in runs_of(revision.store, trial):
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
    # The table has the epochs, and the reason below has the last traceback.
    lines = [
        line for line in run.log.splitlines() if line[:1].isdigit() and not line[20:].startswith("epoch ")
    ]
    if lines:
        typer.echo(printable("\n".join(["log (UTC):", *lines])))


def _print_epochs(history: "History", best: int | None) -> None:
    from drsweep.results.wording import duration_text, score_text
    from drsweep.store.records import now

    written = history.written
    ago = duration_text(max(0, (now() - written).total_seconds()))
    typer.echo(f"node {history.node}, last sign of life {written.astimezone():%Y-%m-%d %H:%M:%S} ({ago} ago)")
    rows = [
        {
            "epoch": f"{epoch.number}{' best' if epoch.number == best else ''}",
            "loss": score_text(epoch.loss),
            **{name: score_text(score) for name, score in epoch.val.items()},
            "lr": f"{epoch.learning_rate:.3g}",
            "grad norm": "not finite" if epoch.gradient_norm is None else f"{epoch.gradient_norm:.3g}",
            "predicted grades": "/".join(map(str, epoch.predicted)),
        }
        for epoch in history.epochs
    ]
    print_table(rows)
