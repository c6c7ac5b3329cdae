"""Commands that are at work in a store, so that `clean` and `delete` leave alone what they may need.

Each side writes its hold first, and then looks for the other's. So either a cleaner sees the command and
spares it, or the command sees the cleaner and waits for it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from drsweep.progress import Progress
from drsweep.store import leases
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import HOLD, hold_key
from drsweep.store.leases import Lease, beating, new_lease
from drsweep.store.local import LocalStore
from drsweep.store.records import now

CLEANING = "clean"


class Hold(Lease):
    command: str
    revisions: tuple[str, ...] | None = None
    """The only ones that it works on. None while it may come to need anything in the store."""
    deleted: tuple[int, int] = (0, 1)
    """How many files a cleaner has deleted, and of how many."""


class Holder:
    """Keeps this process's hold up to date."""

    def __init__(self, store: Store, hold: Hold) -> None:
        self._store, self._hold, self._lock = store, hold, threading.Lock()
        self.key = hold_key(hold.token)

    def narrow_to(self, *revisions: str) -> None:
        """Say that the command needs no more than these revisions may, from now on."""
        self.write(revisions=revisions)

    def write(self, **changes: object) -> None:
        with self._lock:
            self._hold = self._hold.model_copy(update={"beat": now(), **changes})
            self._hold.write(self._store, self.key)


@contextmanager
def holding(store: Store, command: str) -> Iterator[Holder]:
    """Make it known inside the block that this command is at work."""
    with ExitStack() as stack:
        if isinstance(store, LocalStore) and not store.root.exists():
            stack.callback(store.remove_if_empty)
        holder = Holder(store, Hold(command=command, **dict(stack.enter_context(new_lease()))))
        holder.write()
        with beating(holder.write, lambda: store.delete(holder.key)):
            yield holder


@contextmanager
def working_in(store: Store, command: str, progress: Progress) -> Iterator[Holder | None]:
    """Hold the store once no cleaner is at work. Gives None in a store that cannot be written."""
    with ExitStack() as stack:
        holder = cleaner = None
        with suppress(StoreError):  # a command that must write will say so
            holder = stack.enter_context(holding(store, command))
            cleaner = _cleaner(store)
        if cleaner:
            progress.note(f"Waiting for `drsweep clean` or `drsweep delete`, on {cleaner.host}.")
            while cleaner := _cleaner(store):
                progress.stage("Files deleted", cleaner.deleted[0], cleaner.deleted[1])
                time.sleep(leases.BEAT_SECONDS / 4)
        yield holder


def find_holds(store: Store, command: str | None = None) -> dict[str, Hold | None]:
    """Each hold by its key, with None for one whose holder is dead, or is not that `command`."""

    def if_alive(key: str) -> Hold | None:
        hold = Hold.find(store, key)
        return hold if hold and command in (None, hold.command) and hold.is_alive(store, key) else None

    keys = [key for key in store.children() if HOLD.fullmatch(key)]
    return dict(zip(keys, store.map(if_alive, keys), strict=True))


def _cleaner(store: Store) -> Hold | None:
    return next(filter(None, find_holds(store, CLEANING).values()), None)
