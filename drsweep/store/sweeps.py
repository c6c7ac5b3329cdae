"""A sweep's revisions and their trials.

Nothing else says what a row of a table means, so each of these records has a spare copy.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal, TypeVar

from pydantic import Field

from drsweep.errors import InputError, suggest
from drsweep.options import Json
from drsweep.store.base import PLAIN_NAME, Damaged, Store
from drsweep.store.hubs import HubSummary
from drsweep.store.keys import revision_key, sweep_folder
from drsweep.store.records import MENDED_BY_LAUNCH, Part, Record, Scores, StoredConfig

R = TypeVar("R", bound=Record)

Status = Literal["running", "completed", "pruned", "diverged", "infeasible", "failed"]


class Trial(Record):
    """One config that a sweep asked for. Stored before it starts, and again as it goes on."""

    number: int
    config: StoredConfig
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
    multiply_adds: int | None = None
    """Of one photo's forward pass, once the trial has been pruned. The pruner weighs costs by it."""
    drsweep: str = "0.1.0"
    """The version that proposed the trial, or that ended it."""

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
    rows: str | None = None
    """A digest of which variant or value has which run. Version 0.1.0 kept none."""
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
    trial_count: int | None = None
    """How many trials there were when this was written."""
    possible_trials: int | None = None
    """The size of a grid, ablation or ladder that `trials` cuts short."""
    phase: Literal["running", "finished", "stopped", "out of time"]
    """A launcher that was killed leaves `running`. `out of time` is a search that `max_time` cut short."""
    seconds: float = 0
    """Spent on the revision by all its launches."""
    studies: tuple[Study, ...] = ()
    expected_end: datetime | None = None
    """While it runs, when its launcher expects to be done."""


@dataclass(frozen=True)
class Revision:
    store: Store
    record: SweepRecord

    def __str__(self) -> str:
        return f"{self.record.name}@{self.record.revision}"

    def key(self, name: str) -> str:
        return revision_key(self.record.name, self.record.revision, name)

    def state(self) -> SweepState | None:
        return _find(SweepState, self.store, self.key(""), "state.json")

    def save_state(self, state: SweepState, with_spare: bool = False) -> None:
        self._save(state, "state.json", with_spare)

    def trials(self) -> list[Trial]:
        """The trials in order. Their numbers have a gap where a record and its spare are both lost."""
        listed = {
            name for folder in ("trials", "spare/trials") for name in self.store.children(self.key(folder))
        }
        names = sorted(f"trials/{name}" for name in listed if re.fullmatch(r"\d+\.json", name))
        return list(filter(None, self.store.map(partial(_find, Trial, self.store, self.key("")), names)))

    def trial(self, number: int) -> Trial | None:
        return _find(Trial, self.store, self.key(""), f"trials/{number:06}.json")

    def save_trial(self, trial: Trial, with_spare: bool = False) -> None:
        self._save(trial, f"trials/{trial.number:06}.json", with_spare)

    def mend(self) -> list[str]:
        """Restores lost records from their spares, and gives their keys. Spares are brought up to date."""
        sizes = {
            entry.key.removeprefix(self.key("")): entry.size for entry in self.store.entries(self.key(""))
        }
        kinds: dict[str, type[Record]] = {"sweep.json": SweepRecord, "state.json": SweepState}
        kinds |= {name.removeprefix("spare/"): Trial for name in sizes if "trials/" in name}
        restored = []
        for name, kind in kinds.items():
            if sizes.get(name) == sizes.get(f"spare/{name}"):
                continue
            if kind.find(self.store, self.key(name)):
                self.store.write(self.key(f"spare/{name}"), self.store.read(self.key(name)))
            elif record := kind.find(self.store, self.key(f"spare/{name}")):
                self._save(record, name, with_spare=True)
                restored.append(self.key(name))
        return restored

    def _save(self, record: Record, name: str, with_spare: bool) -> None:
        for copy in [name, f"spare/{name}"][: 1 + with_spare]:
            record.write(self.store, self.key(copy))


def create_revision(store: Store, wanted: SweepRecord, number: int | None = None) -> Revision:
    """Stores the sweep's next revision, or writes again the lost record of revision `number`."""
    number = number or next_revision(store, wanted.name)
    while not (record := wanted.model_copy(update={"revision": number})).create(
        store, revision_key(wanted.name, number, "sweep.json")
    ):
        number += 1
    return Revision(store, record)


def next_revision(store: Store, name: str) -> int:
    stems = (child.removesuffix(".deleted") for child in store.children(sweep_folder(name)))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0) + 1


def sweep_names(store: Store) -> list[str]:
    return [name for name in store.children("sweeps") if PLAIN_NAME.fullmatch(name)]


def revisions_of(store: Store, name: str) -> list[Revision]:
    records = (
        _find(SweepRecord, store, revision_key(name, n, ""), "sweep.json") for n in _numbers(store, name)
    )
    return [Revision(store, record) for record in records if record]


def lost_revisions(store: Store, name: str, sound: list[Revision]) -> dict[int, SweepState]:
    """The last launch of each revision that cannot be read, as its `sweep.json` is lost."""
    numbers = set(_numbers(store, name)) - {revision.record.revision for revision in sound}
    states = {
        number: SweepState.find(store, revision_key(name, number, "state.json")) for number in sorted(numbers)
    }
    return {number: state for number, state in states.items() if state}


def by_launch(revisions: list[Revision]) -> list[Revision]:
    """The revisions, from the one launched last. One without a state follows those listed before it."""
    times: list[float] = []
    for revision in revisions:
        state = revision.state()
        times.append(state.launched.timestamp() if state else max(times, default=0))
    return [revisions[index] for index in sorted(range(len(times)), key=times.__getitem__)[::-1]]


def launched_last(revisions: list[Revision]) -> Revision:
    return by_launch(revisions)[0]


def find_revision(store: Store, reference: str) -> Revision:
    """`cct@2` is that revision, and `cct` the one launched last."""
    name, _, number = reference.partition("@")
    revisions = revisions_of(store, name) if PLAIN_NAME.fullmatch(name) else []
    named = [revision for revision in revisions if number in ("", str(revision.record.revision))]
    found = launched_last(named) if named else None
    for lost, state in lost_revisions(store, name, revisions).items() if PLAIN_NAME.fullmatch(name) else ():
        other = found.state() if found else None
        if number in ("", str(lost)) and (other is None or other.launched < state.launched):
            raise Damaged(f"{store}/{revision_key(name, lost, 'sweep.json')} is lost. {MENDED_BY_LAUNCH}")
    if found:
        return found
    if revisions:
        raise InputError(
            f'There is no revision "{reference}". Choose from: {", ".join(map(str, revisions))}.'
        )
    names = [each for each in sweep_names(store) if each != name and revisions_of(store, each)]
    step = suggest(name, names) if names else "It holds no sweeps: check --store, or launch one."
    raise InputError(f'The store {store} has no sweep "{name}". {step}')


def _numbers(store: Store, name: str) -> list[int]:
    children = store.children(sweep_folder(name))
    return sorted(
        int(child) for child in children if child.isdecimal() and f"{child}.deleted" not in children
    )


def _find(kind: type[R], store: Store, folder: str, name: str) -> R | None:
    return kind.find(store, folder + name) or kind.find(store, f"{folder}spare/{name}")


def find_trial(revision: Revision, number: int) -> Trial:
    trial = revision.trial(number)
    if trial is None:
        count = max((each.number + 1 for each in revision.trials()), default=0)
        if 0 <= number < count:
            raise InputError(f"{revision}: the record of trial {number} is lost. {MENDED_BY_LAUNCH}")
        known = f"Its trials are numbered 0 to {count - 1}." if count else "It has none yet."
        raise InputError(f"{revision} has no trial {number}. {known}")
    return trial
