"""What a run is waiting for, kept in the store, so that its launcher and anyone who follows it can tell."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from drsweep.progress import Stage, hearing_stages
from drsweep.store import leases
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import stage_key
from drsweep.store.records import Record


class StageRecord(Record):
    stage: Stage


@contextmanager
def publishing_stages(store: Store, run: str) -> Iterator[None]:
    """Store the stages that this process announces inside the block, if they last a second or more.

    Another thread does the writing, so that training never waits for it.
    """
    latest: Stage | None = None
    since, may_be_stored, has_beaten = 0.0, True, False  # a killed attempt may have left one

    def hear(stage: Stage) -> None:
        nonlocal latest, since
        since = since if latest and latest.name == stage.name else time.monotonic()
        latest = stage if stage.done < stage.total else None

    def publish() -> None:
        nonlocal may_be_stored, has_beaten
        has_beaten = True
        if (stage := latest) and time.monotonic() - since > leases.BEAT_SECONDS / 2:
            may_be_stored = True
            StageRecord(stage=stage).write(store, stage_key(run))
        elif may_be_stored:
            store.delete(stage_key(run))
            may_be_stored = False

    def withdraw() -> None:
        if has_beaten and may_be_stored:
            with suppress(StoreError):  # it must not hide how the run ended
                store.delete(stage_key(run))

    with hearing_stages(hear), leases.beating(publish, withdraw):
        yield


class StageReader:
    """Reads the stages of some runs, and asks the store no more often than they are written."""

    def __init__(self, store: Store) -> None:
        self._store, self._next_look = store, time.monotonic() + leases.BEAT_SECONDS
        self._stages: dict[str, Stage] = {}
        self._stale_until: dict[str, float] = {}

    def forget(self, run: str) -> None:
        """Say that the run has ended an epoch. Its stored stage is over, and takes two beats to get here."""
        self._stale_until[run] = time.monotonic() + 2 * leases.BEAT_SECONDS

    def of(self, runs: Iterable[str]) -> dict[str, Stage]:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + leases.BEAT_SECONDS
            with suppress(StoreError):  # the launch's own writes will report a store that stays away
                self._stages = find_stages(self._store, runs)
        now = time.monotonic()
        return {run: stage for run, stage in self._stages.items() if now > self._stale_until.get(run, 0)}


def find_stages(store: Store, runs: Iterable[str]) -> dict[str, Stage]:
    keys = {run: stage_key(run) for run in runs}
    records = StageRecord.find_many(store, list(keys.values()))
    return {run: record.stage for run, record in zip(keys, records, strict=True) if record}
