"""How long work tells the terminal, or a caller, where it stands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from drsweep.heartbeat import beat

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    """What some long work is doing, and how far it has come."""

    name: str
    done: int
    total: int

    def __str__(self) -> str:
        return f"{self.name}: {self.done:,} of {self.total:,}"


_listeners: list[Callable[[Stage], None]] = []


def announce(name: str, done: int, total: int) -> None:
    """Report a stage from code that has no `Progress` at hand, such as a worker's."""
    beat()
    for listener in _listeners:
        listener(Stage(name, done, total))


@contextmanager
def hearing_stages(listener: Callable[[Stage], None]) -> Iterator[None]:
    """Call `listener` with each stage that this process announces inside the block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@dataclass(frozen=True)
class RunStatus:
    trial: int
    run: str
    epoch: int
    epochs: int
    best: float | None
    settings: str
    """The trial's values of the sweep's axes."""
    curve: Sequence[float | None] = ()
    stage: Stage | None = None
    """What it has been at for some seconds, such as loading photos or a long epoch."""
    seconds: float | None = None
    """Since it was given to a worker."""


@dataclass(frozen=True)
class SweepStatus:
    title: str
    objective: str
    ended: int
    planned: int
    running: list[RunStatus]
    leader: tuple[int, float | None] | None
    """The best trial so far, and its score."""
    seconds_left: float | None


class Progress:
    """Receives reports and drops them. `drsweep.console.TerminalProgress` draws them."""

    latest: Stage | None = None
    """The stage that is under way, if the subclass keeps track of it."""

    def note(self, text: str) -> None:
        """Report one line that the user should read."""

    def note_on_split(self, text: str) -> None:
        """Report a line about a hub's split, which matters only to those who train on that hub."""
        self.note(text)

    def stage(self, name: str, done: int, total: int) -> None:
        """Report that `done` of the `total` items of a stage are finished."""

    def sweep(self, status: SweepStatus) -> None:
        """Report where a running sweep stands. It is called several times a second."""

    def accepted(self) -> None:
        """Report that all checks have passed, so that the work can no longer be refused."""


class TaskRunner(Protocol):
    """Runs independent tasks, and yields each one's index and result as it ends."""

    def __call__(self, name: str, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]: ...
