"""`show`: look into a sweep's trials, follow it as it runs, or send it to a tracker."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of, sweep_named
from drsweep.console import TerminalProgress, headline
from drsweep.errors import InputError
from drsweep.progress import SweepStatus, announce
from drsweep.results.inspection import RunView, runs_of
from drsweep.results.live import Watcher
from drsweep.results.trackers.base import Tracker
from drsweep.results.trackers.mlflow import MlflowTracker
from drsweep.results.trackers.wandb import WandbTracker
from drsweep.store import Store, leases
from drsweep.store.base import PLAIN_NAME
from drsweep.store.leases import Lease
from drsweep.store.sweeps import (
    Revision,
    SweepState,
    Trial,
    find_trial,
    launched_last,
    revisions_of,
)
from drsweep.text import counted


@dataclass(frozen=True)
class TrialView:
    revision: Revision
    trial: Trial
    runs: list[RunView]


def show(
    sweep: Place,
    trial: int | None = None,
    *,
    follow: bool = False,
    tensorboard: Place | None = None,
    mlflow: str | None = None,
    wandb: str | None = None,
    force: bool = False,
    store: Place | None = None,
) -> TrialView | SweepStatus | int:
    """Look into one trial's config, epochs and log, or follow a sweep live. It needs the store alone.

    With `tensorboard`, `mlflow` or `wandb`, return how many runs were written or sent. With `follow` and no
    trial, return where the sweep stood at the end.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        trial: Its number in the leaderboard.
        follow: Show the live view until the sweep, or the trial, has ended.
        tensorboard: Write the histories to this folder as event files.
        mlflow: Send configs, curves and validation scores to the MLflow tracking store at this URI.
        wandb: Send them to this Weights & Biases project, which may be `ENTITY/PROJECT`.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.show("cct", 7).runs[0].history.epochs
    """
    opened, sent = store_of(store), set[str]()
    with TerminalProgress() as progress, ExitStack() as stack:
        if follow and "@" not in os.fspath(sweep):
            _wait_for_launch(opened, sweep_named(opened, sweep), progress)
        revision = find_sweep(opened, sweep)
        if trial is not None:
            find_trial(revision, trial)
        trackers: list[Tracker] = [MlflowTracker(mlflow)] if mlflow else []
        trackers += [WandbTracker(wandb)] if wandb else []
        for tracker in trackers:
            stack.callback(tracker.close)

        def chosen(trials: Sequence[Trial]) -> list[Trial]:
            return [each for each in trials if trial in (None, each.number)]

        def send(trials: Sequence[Trial]) -> None:
            for done, each in enumerate(wanted := chosen(trials) if trackers else [], 1):
                sent.update(*(tracker.send(revision, [each]) for tracker in trackers))
                announce("Sending trials", done, len(wanted))

        status = _follow(revision, trial, send, progress) if follow else None
        if trackers and not follow:
            send(revision.trials())
        if trackers:
            progress.note(f"Sent {counted(len(sent), 'run')}. Those that were there already were left alone.")
    if tensorboard:
        from drsweep.results.exports.tensorboard import write_events

        return write_events(revision, chosen(revision.trials()), Path(tensorboard), force)
    if trackers:
        return len(sent)
    if trial is not None:
        found = find_trial(revision, trial)
        return TrialView(revision, found, runs_of(opened, found))
    if status is None:
        raise InputError(
            f"Which trial? `drsweep leaderboard {revision}` lists their numbers, and --follow shows all live."
        )
    return status


def _wait_for_launch(store: Store, name: str, progress: TerminalProgress) -> None:
    """A launch builds its hubs before it knows its revision. Show that work until it trains."""
    started, told, shown = time.monotonic(), None, None
    while PLAIN_NAME.fullmatch(name) and (lease := leases.live_lease(store, name)):
        revisions = revisions_of(store, name)
        state = launched_last(revisions).state() if revisions else None
        if _is_running(state, lease):
            break
        if shown and not (lease.stage and lease.stage.name == shown.name):  # it ended between two looks
            progress.stage(shown.name, shown.total, shown.total)
        if shown := lease.stage:
            progress.stage(shown.name, shown.done, shown.total)
        elif told is None or time.monotonic() - told > 15:
            told = time.monotonic()
            progress.note(f"{name} is getting ready on {lease.host} ({told - started:.0f} s).")
        time.sleep(leases.BEAT_SECONDS / 2)
    progress.close_bars()


def _is_running(state: SweepState | None, lease: Lease | None) -> bool:
    """Whether the lease's holder is training. A state from before the lease is a killed launch's."""
    return bool(
        lease and state and state.phase == "running" and state.launched >= (lease.since or state.launched)
    )


def _follow(
    revision: Revision, only: int | None, send: Callable[[Sequence[Trial]], None], progress: TerminalProgress
) -> SweepStatus:
    watcher, is_first = Watcher(revision), True
    while True:
        # The trials are read last, so the look that finds the launch over has all that it wrote.
        lease, state = leases.live_lease(revision.store, revision.record.name), revision.state()
        is_running = _is_running(state, lease)
        changed = watcher.look()
        status = watcher.status(state, is_running, only)
        under_way = [
            each for each in watcher.trials.values() if each.status == "running" and each not in changed
        ]
        send([*changed, *under_way])
        if not is_running:
            phase = "not started" if not state else "interrupted" if state.phase == "running" else state.phase
            progress.note(f"{headline(status)}. It is {phase}.")
            return status
        if only in watcher.trials and watcher.trials[only].status != "running":
            return status
        if is_first and not progress.console.is_terminal:
            progress.note(headline(status, with_counts=True))
        is_first = False
        progress.sweep(status)
        time.sleep(leases.BEAT_SECONDS)
