"""`show`: look into a sweep's trials."""

from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.errors import InputError
from drsweep.results.inspection import RunView, runs_of
from drsweep.store.sweeps import Revision, Trial, find_trial


@dataclass(frozen=True)
class TrialView:
    revision: Revision
    trial: Trial
    runs: list[RunView]


def show(
    sweep: Place,
    trial: int | None = None,
    *,
    tensorboard: Place | None = None,
    force: bool = False,
    store: Place | None = None,
) -> TrialView | int:
    """Return a trial with the record, history and log of each of its runs.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        trial: Its number in the leaderboard.
        tensorboard: Write the histories to this folder as event files instead, and return their number.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.show("cct", 7).runs[0].history.epochs
    """
    revision = find_sweep(store_of(store), sweep)
    found = None if trial is None else find_trial(revision, trial)
    if tensorboard:
        from drsweep.results.exports.tensorboard import write_events

        return write_events(revision, [found] if found else revision.trials(), Path(tensorboard), force)
    if found is None:
        raise InputError(f"Which trial? `drsweep leaderboard {revision}` lists their numbers.")
    return TrialView(revision, found, runs_of(revision.store, found))
