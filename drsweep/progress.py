"""How long jobs tell the terminal, or a caller, where they are."""

from dataclasses import dataclass

from drsweep.store.sweeps import Trial


@dataclass(frozen=True)
class RunStatus:
    trial: Trial
    run: str
    epoch: int
    best: float | None


@dataclass(frozen=True)
class SweepStatus:
    title: str
    objective: str
    ended: int
    planned: int
    running: list[RunStatus]
    leader: Trial | None
    seconds_left: float | None
    axes: list[str]
    """The dotted keys that the sweep varies."""


class Progress:
    """Reports nothing. The command line passes a subclass that draws."""

    def note(self, text: str) -> None:
        """One line that the user should read."""

    def stage(self, name: str, done: int, total: int) -> None:
        """`done` of the `total` items of a stage are finished."""

    def sweep(self, status: SweepStatus) -> None:
        """Called several times a second while a sweep runs."""
