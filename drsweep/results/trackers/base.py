"""What a tracker is told about a run. It holds no photo id, path, host name or test score."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

from drsweep.digest import digest
from drsweep.dotted import flatten
from drsweep.errors import DrsweepError, InputError
from drsweep.options import Json
from drsweep.redact import config_without_paths
from drsweep.results.inspection import RunView, runs_of, scalars_of
from drsweep.store.sweeps import Revision, Trial


@dataclass(frozen=True)
class TrackedRun:
    key: str
    """The same whenever, and from wherever, this run of this trial is sent."""
    sweep: str
    revision: str
    name: str
    config: Json
    """By dotted keys."""
    epochs: dict[int, dict[str, float]]
    scores: dict[str, float]
    """Once it has finished: the best epoch's validation scores, and its cost."""
    status: str
    """`completed` once the run has finished, and until then its trial's."""


class Tracker(ABC):
    option: ClassVar[str]
    """The name of the command's option, of the extra to install, and of the library."""

    def send(self, revision: Revision, trials: Iterable[Trial]) -> set[str]:
        """Send what the tracker lacks of these trials, and return the keys of the runs that had news."""
        runs = (
            _tracked(revision, trial, run)
            for trial in trials
            for run in runs_of(revision.store, trial, with_logs=False)
            if run.record or (run.history and run.history.epochs)
        )
        with self.explaining():
            return {run.key for run in runs if self.send_run(run)}

    @abstractmethod
    def send_run(self, run: TrackedRun) -> bool:
        """Return whether there was anything new to send."""

    @abstractmethod
    def close(self) -> None:
        """Deliver what is still buffered."""

    def library(self) -> Any:
        try:
            return import_module(self.option)
        except ImportError:
            raise InputError(
                f"--{self.option} needs an extra: pip install 'drsweep[{self.option}]'"
            ) from None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except DrsweepError:
            raise
        except Exception as error:  # the trackers' clients raise many kinds
            cause = re.sub(r"//[^/@\s]+@", "//", str(error).strip().partition("\n")[0]).rstrip(
                "."
            )  # no password
            raise DrsweepError(
                f"--{self.option}: {cause}. Check its address and your login, and repeat the command."
            ) from None


def _tracked(revision: Revision, trial: Trial, run: RunView) -> TrackedRun:
    record, hub = run.record, revision.record.hubs[trial.hub].summary
    about = {"trial": trial.number, "run": run.id, "hub_fingerprint": hub.fingerprint}
    about |= {"synthetic_photos": hub.synthetic, "leaky_split": hub.leaky}
    scores: dict[str, float | None] = {}
    if record:
        scores = {f"best/val_{name}": score for name, score in record.val.items()}
        scores |= {"best/epoch": record.best_epoch, "cost/train_seconds": record.train_seconds}
        scores |= {f"cost/{name}": count for name, count in record.cost.model_dump().items()}
    return TrackedRun(
        key=digest([str(revision), revision.record.digest, trial.number, run.id]),
        sweep=revision.record.name,
        revision=str(revision),
        name=f"{revision} trial {trial.number} {run.title}",
        config=flatten(config_without_paths(trial.config)) | about,
        epochs={epoch.number: scalars_of(epoch) for epoch in (run.history.epochs if run.history else ())},
        scores={name: score for name, score in scores.items() if score is not None},
        status="completed" if record else trial.status,
    )
