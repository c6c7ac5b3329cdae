"""All that the store knows of one trial, whether it runs, has finished or has failed."""

from dataclasses import dataclass
from itertools import product, starmap

from drsweep.store import Store
from drsweep.store.runs import EpochRecord, History, RunRecord, attempt_files, find_run, run_name
from drsweep.store.sweeps import Trial


@dataclass(frozen=True)
class RunView:
    id: str
    title: str
    record: RunRecord | None
    history: History | None
    log: str
    """Of all its attempts, in order."""


def runs_of(store: Store, trial: Trial, with_logs: bool = True) -> list[RunView]:
    names = starmap(run_name, product(trial.seeds, range(trial.folds) if trial.folds > 1 else [None]))
    return [_view(store, run, name, with_logs) for run, name in zip(trial.runs, names, strict=False)]


def _view(store: Store, run: str, title: str, with_log: bool) -> RunView:
    record = find_run(store, run)
    keys = [record.file("history.json")] if record else attempt_files(store, run, "history.json")
    # An attempt that has only just started has yet to take over its checkpoint's epochs.
    history = max(
        filter(None, History.find_many(store, keys)),
        key=lambda each: (bool(each.epochs), each.written),
        default=None,
    )
    logs = store.read_many(attempt_files(store, run, "log.txt")) if with_log else []
    return RunView(run, title, record, history, b"".join(logs).decode(errors="replace"))


def scalars_of(epoch: EpochRecord) -> dict[str, float]:
    """An epoch's numbers under the names that TensorBoard and the trackers show."""
    scalars = {
        "train/loss": epoch.loss,
        "train/learning_rate": epoch.learning_rate,
        "train/gradient_norm": epoch.gradient_norm,
        "val/loss": epoch.val_loss,
        **{f"val/{name}": score for name, score in epoch.val.items()},
        **{f"val_predicted/{label}": count for label, count in enumerate(epoch.predicted)},
    }
    return {name: value for name, value in scalars.items() if value is not None}
