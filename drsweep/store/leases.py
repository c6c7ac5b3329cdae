"""One launcher at a time for a sweep, on any number of machines, and asking it to stop.

A launcher creates the next numbered lease and rewrites it every few seconds. A lease that has gone
silent is passed over by creating the one after it, which tells its holder, if alive after all, to stop.
"""

import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from drsweep.errors import InputError
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import lease_folder, lease_key
from drsweep.store.records import Record, now

BEAT_SECONDS = 2.0
SILENCE_SECONDS = 45.0  # outlasts a 30 s outage of the store


class Lease(Record):
    host: str
    token: str
    beat: datetime
    released: bool = False

    @property
    def lock_file(self) -> Path:
        """Locked by the holder for as long as it lives, so that its own machine need not wait for silence."""
        return Path(tempfile.gettempdir()) / f"drsweep-{uuid.UUID(self.token).hex}.lock"

    def may_be_alive(self) -> bool:
        if self.released or (now() - self.beat).total_seconds() > SILENCE_SECONDS:
            return False
        if not self.lock_file.exists():
            return True
        try:
            with FileLock(self.lock_file, blocking=False):
                return False
        except (Timeout, PermissionError):
            return True


def live_lease(store: Store, name: str) -> Lease | None:
    _, lease = _latest(store, name)
    return lease if lease and lease.may_be_alive() else None


def stop_launcher(store: Store, name: str) -> None:
    """Returns when the launcher has let go of its workers, or is found dead."""
    number, lease = _latest(store, name)
    store.write(lease_key(name, number, "stop"), b"")
    while lease and lease.may_be_alive():
        time.sleep(BEAT_SECONDS / 4)
        lease = Lease.find(store, lease_key(name, number))


@contextmanager
def hold_lease(
    store: Store, name: str, on_stop: Callable[[str], None], note: Callable[[str], None]
) -> Iterator[None]:
    """`on_stop` is called from another thread, with the reason."""
    lease = Lease(host=socket.gethostname(), token=uuid.uuid4().hex, beat=now())
    done = threading.Event()

    def keep_beating(number: int) -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(StoreError):  # the sweep's own writes will report a store that stays away
                lease.model_copy(update={"beat": now()}).write(store, lease_key(name, number))
                if store.exists(lease_key(name, number, "stop")):
                    on_stop("drsweep stop")
                elif store.exists(lease_key(name, number + 1)):
                    on_stop("another launch of this sweep")

    try:
        with FileLock(lease.lock_file):
            number = _acquire(store, name, lease, note)
            heart = threading.Thread(target=keep_beating, args=[number], daemon=True)
            heart.start()
            try:
                yield
            finally:
                done.set()
                heart.join(BEAT_SECONDS)
                if not heart.is_alive():  # else the store is away, and the lease ends by silence
                    lease.model_copy(update={"released": True}).write(store, lease_key(name, number))
    finally:
        lease.lock_file.unlink(missing_ok=True)


def _acquire(store: Store, name: str, ours: Lease, note: Callable[[str], None]) -> int:
    while True:
        number, theirs = _latest(store, name)
        if theirs and _beats(store, lease_key(name, number), theirs, note):
            raise InputError(
                f'The sweep "{name}" is already running, on {theirs.host}. Watch it with `drsweep status`, '
                f"end it with `drsweep stop {name}`, or launch under another --name."
            )
        if ours.model_copy(update={"beat": now()}).create(store, lease_key(name, number + 1)):
            return number + 1


def _beats(store: Store, key: str, first_seen: Lease, note: Callable[[str], None]) -> bool:
    lease, started, told = first_seen, time.monotonic(), False
    # Our own clock bounds the wait, in case the holder's runs ahead.
    while lease.may_be_alive() and (waited := time.monotonic() - started) < SILENCE_SECONDS:
        if lease.beat != first_seen.beat:
            return True
        if waited > 2 * BEAT_SECONDS and not told:
            note(f"The last launch, on {lease.host}, is silent. Giving it up to {SILENCE_SECONDS:.0f} s.")
            told = True
        time.sleep(BEAT_SECONDS / 4)
        lease = Lease.find(store, key) or lease
    return False


def _latest(store: Store, name: str) -> tuple[int, Lease | None]:
    stems = [child.removesuffix(".json") for child in store.children(lease_folder(name))]
    number = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    return number, Lease.find(store, lease_key(name, number)) if number else None
