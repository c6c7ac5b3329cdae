"""What drsweep asks of a place that runs work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from drsweep.runs.spec import Allocation
from drsweep.store import Store

if TYPE_CHECKING:  # they import torch, which building a hub does not need
    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator

T = TypeVar("T")


class Node(NamedTuple):
    name: str
    cpus: float


class Backend(ExitStack, ABC):
    """A backend connects when it is first given work, and disconnects when its `with` block ends."""

    @abstractmethod
    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Run picklable tasks of one core each, and yield each one's index and result as it ends."""

    @abstractmethod
    def on_each_node(self, task: Callable[[], T]) -> dict[Node, T | Exception]:
        """Run a task once on every node."""

    @abstractmethod
    def check_shared(self, store: Store, data: str | None) -> None:
        """Raise InputError unless every node sees this store and these datasets."""

    @abstractmethod
    def allocate(self, wanted: "Resources", store: Store, shrink: bool) -> Allocation:
        """Decide what each run gets. With `shrink`, a run takes less instead of being refused."""

    @abstractmethod
    def train(self, coordinator: "Coordinator", allocation: Allocation) -> None:
        """Train the coordinator's runs until it has no more, or is halted."""
