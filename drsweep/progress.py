"""How long work tells the terminal, or a caller, where it stands."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class RunStatus:
    trial: int
    run: str
    epoch: int
    epochs: int
    best: float | None
    settings: str
    """The trial's values of the sweep's axes."""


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

    def note(self, text: str) -> None:
        """Report one line that the user should read."""

    def stage(self, name: str, done: int, total: int) -> None:
        """Report that `done` of the `total` items of a stage are finished."""

    def sweep(self, status: SweepStatus) -> None:
        """Report where a running sweep stands. It is called several times a second."""

    def accepted(self) -> None:
        """Report that all checks have passed, so that the work can no longer be refused."""


class TaskRunner(Protocol):
    """Runs independent tasks, and yields each one's index and result as it ends."""

    def __call__(self, name: str, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]: ...
