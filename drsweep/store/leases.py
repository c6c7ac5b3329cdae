"""One launcher at a time for a sweep, on any number of machines, and asking it to stop.

A launcher creates the next numbered lease and rewrites it every few seconds. A lease that has gone
silent is passed over by creating the one after it, which tells its holder, if alive after all, to stop.
"""

import fcntl
import math
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from drsweep.errors import InputError
from drsweep.progress import Progress, Stage
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import lease_folder, lease_key
from drsweep.store.records import Record, now

BEAT_SECONDS = 2.0
SILENCE_SECONDS = 45.0  # outlasts a 30 s outage of the store
_BEATS_WATCHED = 3
_MOST_SKEW_SECONDS = 24 * 3600


class Lease(Record):
    host: str
    token: str
    beat: datetime
    released: bool = False
    since: datetime | None = None
    stage: Stage | None = None
    """What its holder is busy with, such as a step of building a hub."""

    @property
    def lock_file(self) -> Path:
        """Locked by the holder for as long as it lives, so that its own machine need not wait for silence."""
        return Path(tempfile.gettempdir()) / f"drsweep-{uuid.UUID(self.token).hex}.lock"

    @property
    def age(self) -> float:
        """Seconds since its last beat, if this machine's clock agrees with the holder's."""
        return (now() - self.beat).total_seconds()

    def has_ended(self) -> bool:
        """Whether its holder is known to be gone, whatever the clocks say."""
        if self.released:
            return True
        with suppress(OSError), self.lock_file.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        return False

    def is_alive(self, store: Store, key: str) -> bool:
        """A beat that seems old may come from a clock that is off, so the next one is waited for."""
        if self.has_ended() or self.age > _MOST_SKEW_SECONDS:
            return False
        return abs(self.age) < SILENCE_SECONDS or _beats_within(
            store, key, self, _BEATS_WATCHED * BEAT_SECONDS
        )


def live_lease(store: Store, name: str) -> Lease | None:
    number, lease = _latest(store, name)
    return lease if lease and lease.is_alive(store, lease_key(name, number)) else None


def stop_launcher(store: Store, name: str) -> None:
    """Returns when the launcher has let go of its workers, or is found dead."""
    number, lease = _latest(store, name)
    store.write(lease_key(name, number, "stop"), b"")
    while lease and _beats_within(store, lease_key(name, number), lease, _patience_with(lease)):
        lease = Lease.find(store, lease_key(name, number))


@contextmanager
def hold_lease(store: Store, name: str, on_stop: Callable[[str], None], progress: Progress) -> Iterator[None]:
    """Be the sweep's only launcher inside the block. Another thread calls `on_stop`, with the reason."""

    def beat() -> None:
        lease.model_copy(update={"beat": now(), "stage": progress.latest}).write(
            store, lease_key(name, number)
        )
        if store.exists(lease_key(name, number, "stop")):
            on_stop("drsweep stop")
        elif store.exists(lease_key(name, number + 1)):
            on_stop("another launch of this sweep")

    def release() -> None:
        lease.model_copy(update={"released": True}).write(store, lease_key(name, number))

    with new_lease() as lease:
        number = _acquire(store, name, lease, progress)
        with beating(beat, release):
            yield


@contextmanager
def new_lease() -> Iterator[Lease]:
    """Give a lease of this process, whose lock file is held inside the block."""
    lease = Lease(host=socket.gethostname(), token=uuid.uuid4().hex, beat=now(), since=now())
    with lease.lock_file.open("wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield lease
        finally:
            lease.lock_file.unlink(missing_ok=True)


@contextmanager
def beating(beat: Callable[[], None], release: Callable[[], None]) -> Iterator[None]:
    """Call `beat` every few seconds from another thread, and `release` after the block."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(StoreError):  # the holder's own writes will report a store that stays away
                beat()

    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join(BEAT_SECONDS)
        if not heart.is_alive():  # else the store is away, and the lease ends by silence
            release()


def _acquire(store: Store, name: str, ours: Lease, progress: Progress) -> int:
    while True:
        number, theirs = _latest(store, name)
        if theirs and _beats_within(store, lease_key(name, number), theirs, _patience_with(theirs), progress):
            raise InputError(
                f'The sweep "{name}" is already running, on {theirs.host}. Watch it with `drsweep show '
                f"{name} --follow`, end it with `drsweep stop {name}`, or launch under another --name."
            )
        if ours.model_copy(update={"beat": now()}).create(store, lease_key(name, number + 1)):
            return number + 1


def _patience_with(lease: Lease) -> float:
    """How long to wait for a beat: the rest of the silence, but a few beats whatever the clocks say."""
    return max(_BEATS_WATCHED * BEAT_SECONDS, SILENCE_SECONDS - max(0, lease.age))


def _beats_within(
    store: Store, key: str, first_seen: Lease, seconds: float, progress: Progress | None = None
) -> bool:
    lease, started = first_seen, time.monotonic()
    while not lease.has_ended() and (waited := time.monotonic() - started) < seconds:
        if lease.beat != first_seen.beat:
            return True
        if progress and waited > 2 * BEAT_SECONDS:
            name = f"Waiting for the silent launcher on {lease.host} (seconds)"
            progress.stage(name, int(waited), math.ceil(seconds))
        time.sleep(BEAT_SECONDS / 4)
        lease = Lease.find(store, key) or lease
    return False


def _latest(store: Store, name: str) -> tuple[int, Lease | None]:
    stems = [child.removesuffix(".json") for child in store.children(lease_folder(name))]
    number = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    return number, Lease.find(store, lease_key(name, number)) if number else None
