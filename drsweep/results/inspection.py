"""All that the store knows of one trial, whether it runs, has finished or has failed."""

from dataclasses import dataclass
from itertools import product, starmap

from drsweep.store import Store
from drsweep.store.runs import History, RunRecord, attempt_files, find_run, run_name
from drsweep.store.sweeps import Trial


@dataclass(frozen=True)
class RunView:
    id: str
    title: str
    record: RunRecord | None
    history: History | None
    log: str
    """Of all its attempts, in order."""


def runs_of(store: Store, trial: Trial) -> list[RunView]:
    names = starmap(run_name, product(trial.seeds, range(trial.folds) if trial.folds > 1 else [None]))
    return [_view(store, run, name) for run, name in zip(trial.runs, names, strict=False)]


def _view(store: Store, run: str, title: str) -> RunView:
    record = find_run(store, run)
    keys = [record.file("history.json")] if record else attempt_files(store, run, "history.json")
    # An attempt that has only just started has yet to take over its checkpoint's epochs.
    history = max(
        filter(None, History.find_many(store, keys)),
        key=lambda each: (bool(each.epochs), each.written),
        default=None,
    )
    log = b"".join(store.read_many(attempt_files(store, run, "log.txt"))).decode(errors="replace")
    return RunView(run, title, record, history, log)
