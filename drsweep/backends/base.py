"""What drsweep asks of a place that runs work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from drsweep.errors import InputError
from drsweep.progress import Progress
from drsweep.runs.spec import Allocation, Site
from drsweep.store import Store

if TYPE_CHECKING:  # they import torch, which building a hub does not need
    import torch

    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator

T = TypeVar("T")


class Node(NamedTuple):
    name: str
    cpus: float
    gpus: int | None = None
    """Those that the backend would hand out, or None for all that there are."""
    id: str = ""


class Backend(ExitStack, ABC):
    """A backend connects when it is first given work, and disconnects when its `with` block ends."""

    @abstractmethod
    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Run picklable tasks of one core each, and yield each one's index and result as it ends."""

    @abstractmethod
    def on_each_node(self, task: Callable[[Node], T]) -> dict[Node, T | Exception]:
        """Run a task once on every node."""

    @abstractmethod
    def on_two_workers(self, task: Callable[["torch.device"], T], use_gpu: bool) -> T | None:
        """Run a task in two processes that torch.distributed joins, and return the first one's result.

        Return None if two devices are not free. Raise RuntimeError if either process fails.
        """

    @abstractmethod
    def check_shared(self, store: Store, data: str | None) -> None:
        """Raise InputError unless every node sees this store and these datasets."""

    @abstractmethod
    def allocate(
        self, wanted: "Resources", store: Store, shrink: bool, runs_per_gpu: Callable[[], int] = lambda: 1
    ) -> Allocation:
        """Prove the GPUs, and decide what each run gets.

        With `shrink`, a run takes less instead of being refused. `runs_per_gpu` is asked only if it matters.
        """

    @abstractmethod
    def train(self, coordinator: "Coordinator", allocation: Allocation) -> None:
        """Train the coordinator's runs until it has no more, or is halted."""


def pass_over(problems: Mapping[Site, str], usable: int, needs_gpu: bool, progress: Progress) -> None:
    """Name the GPUs that cannot be used. Raise InputError if a run needs one, and none is left."""
    sites_by_problem: dict[str, list[str]] = {}
    for site, problem in problems.items():
        sites_by_problem.setdefault(problem, []).append(str(site))
    lines = [f"{', '.join(sites)} cannot be used. {problem}" for problem, sites in sites_by_problem.items()]
    if needs_gpu and not usable:
        cause = lines or ["There is none."]
        raise InputError(
            " ".join(
                ["resources: a run needs a GPU.", *cause, "To train on CPUs, add --set resources.gpus=0."]
            )
        )
    for line in lines:
        progress.note(f"{line} Training uses {'other GPUs' if usable else 'CPUs'} instead.")
