"""A sweep's histories as TensorBoard event files, a folder for each run."""

from collections.abc import Iterable
from pathlib import Path

from drsweep.results.inspection import runs_of
from drsweep.store.sweeps import Revision, Trial


def write_events(revision: Revision, trials: Iterable[Trial], folder: Path) -> int:
    """How many runs were written. Writing again replaces their events."""
    from tensorboardX import SummaryWriter  # takes seconds, as it loads torch

    written = 0
    for trial in trials:
        for run in runs_of(revision.store, trial):
            if run.history is None or not run.history.epochs:
                continue
            target = folder.absolute() / str(revision) / f"trial-{trial.number}" / run.title.replace(" ", "-")
            for earlier in target.glob("events.out.tfevents.*.drsweep"):
                earlier.unlink()
            with SummaryWriter(str(target), filename_suffix=".drsweep") as writer:
                for epoch in run.history.epochs:
                    scalars = {
                        "train/loss": epoch.loss,
                        "train/learning_rate": epoch.learning_rate,
                        "train/gradient_norm": epoch.gradient_norm,
                        **{f"val/{name}": score for name, score in epoch.val.items()},
                        **{f"val_predicted/{label}": count for label, count in enumerate(epoch.predicted)},
                    }
                    for tag, value in scalars.items():
                        if value is not None:
                            writer.add_scalar(tag, value, epoch.number)
            written += 1
    return written
