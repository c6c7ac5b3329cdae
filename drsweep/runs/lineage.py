"""`init_from`: the run that another starts from, and the photos that it has met on its way."""

from collections.abc import Iterator
from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.hub.ledger import read_ledger
from drsweep.hub.overlap import overlapping_ids
from drsweep.store import Store
from drsweep.store.hubs import HubSummary, SplitName
from drsweep.store.keys import run_key
from drsweep.store.runs import RunRecord, damaged_file, require_weights
from drsweep.store.sweeps import find_revision, find_trial, revisions_of


@dataclass(frozen=True)
class SourceTrial:
    """The trial that `init_from` names."""

    name: str
    """With its revision, as in `eyepacs@2/3`."""
    model: str
    runs: list[RunRecord]

    def run_for(self, seed: int) -> RunRecord:
        return next((run for run in self.runs if run.seed == seed), self.runs[0])


def find_source(store: Store, reference: str, own_name: str) -> SourceTrial:
    sweep, _, number = reference.partition("/")
    if sweep == own_name:
        raise InputError(f'"{sweep}" will mean this very launch. Name a revision, as in {sweep}@1/{number}.')
    revision = find_revision(store, sweep)
    trial = find_trial(revision, int(number))
    if trial.status != "completed":
        raise InputError(f"that trial has no weights: its status is {trial.status}. Choose a completed one.")
    runs = list(filter(None, RunRecord.find_many(store, [run_key(run) for run in trial.runs])))
    if len(runs) < len(trial.runs) or any(damaged_file(store, run) for run in runs):
        raise InputError(f"a file of that trial is lost. Launch {revision} again, which makes it anew.")
    for run in runs:
        require_weights(store, run)
    return SourceTrial(f"{revision}/{trial.number}", trial.config["model"]["name"], runs)


def without_revision(reference: str) -> str:
    sweep, _, number = reference.partition("/")
    return f"{sweep.partition('@')[0]}/{int(number)}"


def name_of_run(store: Store, bare: str, run: str) -> str:
    """The spelling of `bare` with the first revision whose trial has that run."""
    sweep, _, number = bare.partition("/")
    for revision in revisions_of(store, sweep):
        if (trial := revision.trial(int(number))) and run in trial.runs:
            return f"{revision}/{number}"
    return f"run {run}"


def hubs_trained_on(store: Store, run: RunRecord) -> Iterator[str]:
    yield run.hub
    if run.init_from:
        yield from hubs_trained_on(store, RunRecord.read(store, run_key(run.init_from)))


def check_no_leak(store: Store, trained_on: str, hub: HubSummary) -> None:
    ledger = read_ledger(store, hub.fingerprint)
    scored = {line.id for line in ledger if {"val", "test"} & set(line.splits)}
    # Where every photo is tested, one that chose the earlier run's epoch is a test photo too.
    used: list[SplitName] = ["train", "val"] if hub.rotation else ["train"]
    if leaked := scored & overlapping_ids(ledger, read_ledger(store, trained_on), used):
        raise InputError(
            f"that run has trained {'or validated ' * bool(hub.rotation)}on {len(leaked):,} of the "
            f"{len(scored):,} validation and test photos of hub {hub.name}, or on their patients. Scores "
            "would be too high: pretrain on other photos."
        )
