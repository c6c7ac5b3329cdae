"""A sweep's histories as TensorBoard event files, a folder for each run."""

from collections.abc import Iterable
from pathlib import Path

from drsweep.files import expanded
from drsweep.outputs import check_output, keep_receipt, writing_to
from drsweep.results.inspection import runs_of, scalars_of
from drsweep.store.runs import History
from drsweep.store.sweeps import Revision, Trial

_SUFFIX = ".drsweep"
_EVENT_FILES = f"events.out.tfevents.*{_SUFFIX}"


def write_events(revision: Revision, trials: Iterable[Trial], folder: Path, force: bool = False) -> int:
    """Write each run's events in place of its earlier ones, and return how many runs were written."""
    root = expanded(folder).absolute() / str(revision)
    histories = {
        root / f"trial-{trial.number}" / run.title.replace(" ", "-"): run.history
        for trial in trials
        for run in runs_of(revision.store, trial)
        if run.history and run.history.epochs
    }
    with writing_to(folder):
        earlier = [file for target in histories for file in target.glob(_EVENT_FILES)]
        for file in earlier:
            check_output(file, force)
        for file in earlier:
            file.unlink()
        for target, history in histories.items():
            _write_history(history, target)
    return len(histories)


def _write_history(history: History, folder: Path) -> None:
    from tensorboardX import SummaryWriter  # takes seconds, as it loads torch

    with SummaryWriter(str(folder), filename_suffix=_SUFFIX) as writer:
        for epoch in history.epochs:
            for tag, value in scalars_of(epoch).items():
                writer.add_scalar(tag, value, epoch.number)
    for file in folder.glob(_EVENT_FILES):
        keep_receipt(file)
