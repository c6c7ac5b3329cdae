"""All that the store knows of one trial, whether it runs, has finished or has failed."""

from dataclasses import dataclass
from itertools import product, starmap

from drsweep.errors import InputError
from drsweep.store import Store
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import History, RunRecord, attempt_files, find_run, run_name
from drsweep.store.sweeps import Revision, Trial


@dataclass(frozen=True)
class RunView:
    id: str
    title: str
    record: RunRecord | None
    history: History | None
    log: str
    """Of all its attempts, in order."""


def find_trial(revision: Revision, number: int) -> Trial:
    trial = revision.trial(number)
    if trial is None:
        count = max((each.number + 1 for each in revision.trials()), default=0)
        if 0 <= number < count:
            raise InputError(f"{revision}: the record of trial {number} is lost. {MENDED_BY_LAUNCH}")
        known = f"Its trials are numbered 0 to {count - 1}." if count else "It has none yet."
        raise InputError(f"{revision} has no trial {number}. {known}")
    return trial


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
