"""`init_from`: the run that another starts from, and the photos that it has met on its way."""

from collections.abc import Iterator

from drsweep.errors import InputError
from drsweep.hub.ledger import read_ledger
from drsweep.hub.overlap import met_before
from drsweep.results.inspection import find_trial
from drsweep.store import Store
from drsweep.store.hubs import HubSummary
from drsweep.store.runs import RunRecord, run_key
from drsweep.store.sweeps import find_revision


def source_runs(store: Store, reference: str, model: str, own_name: str) -> list[RunRecord]:
    sweep, _, number = reference.partition("/")
    if sweep == own_name:
        raise InputError(f'"{sweep}" will mean this very launch. Name a revision, as in {sweep}@1/{number}.')
    trial = find_trial(find_revision(store, sweep), int(number))
    if trial.status != "completed":
        raise InputError(f"that trial has no weights: its status is {trial.status}. Choose a completed one.")
    if (theirs := trial.config["model"]["name"]) != model:
        raise InputError(
            f'that trial\'s model is "{theirs}", and this one is "{model}". They must be the same.'
        )
    return RunRecord.read_many(store, [run_key(run) for run in trial.runs])


def hubs_trained_on(store: Store, run: RunRecord) -> Iterator[str]:
    yield run.hub
    if run.init_from:
        yield from hubs_trained_on(store, RunRecord.read(store, run_key(run.init_from)))


def check_no_leak(store: Store, trained_on: str, hub: HubSummary) -> None:
    ledger = read_ledger(store, hub.fingerprint)
    scored = {line.id for line in ledger if {"val", "test"} & set(line.splits)}
    if leaked := scored & met_before(ledger, read_ledger(store, trained_on), ["train"]):
        raise InputError(
            f"that run has trained on {len(leaked):,} of the {len(scored):,} validation and test photos of "
            f"hub {hub.name}, or on their patients. Scores would be too high: pretrain on other photos."
        )
