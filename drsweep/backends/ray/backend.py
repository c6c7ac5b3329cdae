"""The backend's interface on Ray. Ray is imported only once there is work, and a local one is prepared."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from drsweep.backends.base import Backend, Node, T
from drsweep.backends.ray.cluster import connect
from drsweep.progress import Progress
from drsweep.runs.spec import Allocation
from drsweep.store import Store
from drsweep.store.local import LocalStore

if TYPE_CHECKING:
    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator


class RayBackend(Backend):
    def __init__(self, address: str | None, progress: Progress) -> None:
        super().__init__()
        self._address, self._progress = address, progress

    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        if not tasks:
            return iter(())
        self._connect()
        from drsweep.backends.ray.capacity import usable_nodes
        from drsweep.backends.ray.data import run_tasks

        return run_tasks(name, tasks, int(use_gpu and any(node.gpus for node in usable_nodes())))

    def on_each_node(self, task: Callable[[], T]) -> dict[Node, T | Exception]:
        self._connect()
        from drsweep.backends.ray.capacity import possible_nodes
        from drsweep.backends.ray.nodes import on_each_node

        if grown := possible_nodes():
            self._progress.note(f"The cluster may grow to {sum(kind.count for kind in grown)} nodes.")
        return on_each_node(task)

    def check_shared(self, store: Store, data: str | None) -> None:
        self._connect()
        from drsweep.backends.ray.nodes import check_shared

        check_shared(store, data)

    def allocate(self, wanted: "Resources", store: Store, shrink: bool) -> Allocation:
        self._connect()
        from drsweep.backends.ray.capacity import allocate, present_nodes, usable_nodes, workers_that_fit
        from drsweep.backends.ray.nodes import check_shared

        share = allocate(wanted, usable_nodes(), shrink)
        must_grow = workers_that_fit(present_nodes(), share.cpus, share.gpus) < share.workers
        each = f"{share.workers} × ({share.cpus} CPU, {share.gpus:g} GPU)"
        if must_grow:
            self._progress.note(f"Waiting for the autoscaler to add nodes: a run needs {each}.")
        worker = {"num_cpus": share.cpus, "num_gpus": share.gpus}
        check_shared(store, None, worker if must_grow and isinstance(store, LocalStore) else None)
        self._progress.note(
            f"The cluster can run this sweep: up to {share.parallel} at once, each on {each}."
        )
        return share

    def train(self, coordinator: "Coordinator", allocation: Allocation) -> None:
        from drsweep.backends.ray.tune import run_on_tune

        run_on_tune(coordinator, allocation)

    def _connect(self) -> None:
        self.enter_context(connect(self._address, self._progress))
