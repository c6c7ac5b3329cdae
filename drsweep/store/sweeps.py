"""A sweep's revisions and their trials."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Literal

from pydantic import Field

from drsweep.errors import InputError, suggest
from drsweep.options import Json
from drsweep.store.base import PLAIN_NAME, Store
from drsweep.store.hubs import HubSummary
from drsweep.store.records import Part, Record, Scores

Status = Literal["running", "completed", "pruned", "diverged", "infeasible", "failed"]


class Trial(Record):
    """One config that a sweep asked for. Stored before it starts, and again as it goes on."""

    number: int
    config: Json
    """Resolved, with the hub's name under `hub`."""
    hub: str
    seeds: tuple[int, ...]
    runs: tuple[str, ...]
    """Finished or not: one for each seed, or under cross-validation each seed's folds in turn."""
    status: Status = "running"
    reason: str | None = None
    """Why it diverged, is infeasible or failed: one line, then any traceback."""
    confirms: int | None = None
    """The trial of the search that this one trains again on fresh seeds."""
    drawn: Json = Field(default_factory=dict)
    """The strategy's own notes on how it came to this config."""
    curve: tuple[float | None, ...] = ()
    """The first run's objective after each epoch."""
    scores: Scores = Field(default_factory=dict)
    """Once completed: each objective's mean over the runs, and the costs."""

    @property
    def folds(self) -> int:
        return max(1, len(self.runs) // len(self.seeds))


class StudyRow(Part):
    label: str
    trial: int


class Study(Part):
    """Trials that answer one question, and so make one table. A trial may be in several."""

    kind: Literal["ladder", "ablation", "confirmation"]
    title: str
    rows: tuple[StudyRow, ...]
    reference: int | None
    """The trial that the others are compared with. Without one it is the leader on validation."""
    pick: int | None = None
    """The trial that a ladder carried on with."""
    pinned: bool = False


class SweepHub(Part):
    summary: HubSummary
    majority_val: Scores
    """What always answering the most common training class scores."""
    majority_test: Scores


class SweepRecord(Record):
    """What makes a revision. It never changes."""

    name: str
    revision: int
    digest: str
    strategy: str
    objectives: tuple[str, ...]
    """The first picks the best epoch and ranks."""
    hubs: dict[str, SweepHub]
    """By fingerprint."""
    plugins: dict[str, str] = Field(default_factory=dict)
    """Their digests, by the name of the file or folder."""


class SweepState(Record):
    """The revision's last launch."""

    launched: datetime
    command: str
    """Repeats the launch. It holds no paths."""
    file: Json
    """The sweep file after --set, without paths."""
    planned_trials: int
    phase: Literal["running", "finished", "stopped", "out of time"]
    """A launcher that was killed leaves `running`. `out of time` is a search that `max_time` cut short."""
    seconds: float = 0
    """Spent on the revision by all its launches."""
    studies: tuple[Study, ...] = ()


@dataclass(frozen=True)
class Revision:
    store: Store
    record: SweepRecord

    def __str__(self) -> str:
        return f"{self.record.name}@{self.record.revision}"

    def key(self, name: str) -> str:
        return _key(self.record.name, self.record.revision, name)

    def state(self) -> SweepState | None:
        return SweepState.find(self.store, self.key("state.json"))

    def save_state(self, state: SweepState) -> None:
        state.write(self.store, self.key("state.json"))

    def trials(self) -> list[Trial]:
        """The trials whose records are sound, so their numbers may have gaps."""
        names = self.store.children(self.key("trials"))
        keys = [self.key(f"trials/{name}") for name in names if re.fullmatch(r"\d+\.json", name)]
        return [trial for trial in Trial.find_many(self.store, keys) if trial]

    def trial(self, number: int) -> Trial | None:
        return Trial.find(self.store, self._trial_key(number))

    def save_trial(self, trial: Trial) -> None:
        trial.write(self.store, self._trial_key(trial.number))

    def _trial_key(self, number: int) -> str:
        return self.key(f"trials/{number:06}.json")


def open_revision(store: Store, wanted: SweepRecord) -> Revision:
    """The revision with the digest of `wanted`, which is stored as the next one if it is new."""
    for number in count(1):
        key = _key(wanted.name, number, "sweep.json")
        if not store.exists(key):
            wanted.model_copy(update={"revision": number}).create(store, key)
        record = SweepRecord.read(store, key)  # ours, unless another launch took the number
        if record.digest == wanted.digest:
            break
    return Revision(store, record)


def sweep_names(store: Store) -> list[str]:
    return [name for name in store.children("sweeps") if PLAIN_NAME.fullmatch(name)]


def revisions_of(store: Store, name: str) -> list[Revision]:
    numbers = sorted(int(child) for child in store.children(f"sweeps/{name}") if child.isdecimal())
    records = [SweepRecord.find(store, _key(name, number, "sweep.json")) for number in numbers]
    return [Revision(store, record) for record in records if record]


def launched_last(revisions: list[Revision]) -> Revision:
    def launch_time(revision: Revision) -> float:
        state = revision.state()
        return state.launched.timestamp() if state else 0

    return max(revisions, key=launch_time)


def find_revision(store: Store, reference: str) -> Revision:
    """`cct@2` is that revision, and `cct` the one launched last."""
    name, _, number = reference.partition("@")
    revisions = revisions_of(store, name) if PLAIN_NAME.fullmatch(name) else []
    if not revisions:
        names = sweep_names(store)
        step = suggest(name, names) if names else "It holds no sweeps: check --store, or launch one."
        raise InputError(f'The store {store} has no sweep "{name}". {step}')
    if not number:
        return launched_last(revisions)
    for revision in revisions:
        if str(revision.record.revision) == number:
            return revision
    raise InputError(f'There is no revision "{reference}". Choose from: {", ".join(map(str, revisions))}.')


def _key(name: str, revision: int, file: str) -> str:
    return f"sweeps/{name}/{revision}/{file}"
