"""The backend's interface on Ray. Ray is imported only once there is work, and a local one is prepared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from drsweep.backends.base import Backend, Node, T, pass_over
from drsweep.backends.ray.cluster import connect, need_dashboard
from drsweep.progress import Progress
from drsweep.runs.spec import Allocation, Site
from drsweep.store import Store
from drsweep.store.local import LocalStore

if TYPE_CHECKING:
    import torch

    from drsweep.backends.ray.capacity import NodeGroup
    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator


class RayBackend(Backend):
    def __init__(self, address: str | None, progress: Progress) -> None:
        super().__init__()
        self._address, self._progress = address, progress
        self._unusable: list[Site] = []

    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        if not tasks:
            return iter(())
        self._connect()
        from drsweep.backends.ray.capacity import usable_nodes
        from drsweep.backends.ray.data import run_tasks

        return run_tasks(name, tasks, int(use_gpu and any(node.gpus for node in usable_nodes())))

    def on_each_node(self, task: Callable[[Node], T]) -> dict[Node, T | Exception]:
        self._connect()
        from drsweep.backends.ray.capacity import possible_nodes
        from drsweep.backends.ray.nodes import on_each_node

        if grown := possible_nodes():
            self._progress.note(f"The cluster may grow to {sum(kind.count for kind in grown)} nodes.")
        return on_each_node(task)

    def on_two_workers(self, task: Callable[["torch.device"], T], use_gpu: bool) -> T | None:
        self._connect()
        from drsweep.backends.ray.train import run_on_a_free_pair

        need_dashboard()
        return run_on_a_free_pair(task, use_gpu)

    def check_shared(self, store: Store, data: str | None) -> None:
        self._connect()
        from drsweep.backends.ray.nodes import check_shared

        check_shared(store, data)

    def allocate(
        self, wanted: "Resources", store: Store, shrink: bool, runs_per_gpu: Callable[[], int] = lambda: 1
    ) -> Allocation:
        self._connect()
        from drsweep.backends.ray.capacity import allocate, present_nodes, workers_that_fit
        from drsweep.backends.ray.nodes import check_shared

        nodes = self._nodes_that_work(wanted, shrink)
        share = allocate(wanted, nodes, shrink, runs_per_gpu)
        able = sum(kind.count for kind in nodes if workers_that_fit([kind], share.cpus, share.gpus))
        share = replace(share, nodes=min(able, share.parallel * share.workers))
        must_grow = workers_that_fit(present_nodes(self._unusable), share.cpus, share.gpus) < share.workers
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

        if allocation.workers > 1:
            need_dashboard()
        run_on_tune(coordinator, allocation, self._unusable if allocation.gpus else [])

    def _nodes_that_work(self, wanted: "Resources", shrink: bool) -> list["NodeGroup"]:
        from drsweep.backends.ray.capacity import possible_nodes, present_nodes
        from drsweep.backends.ray.gpus import unusable_gpus

        problems = unusable_gpus() if wanted.gpus != 0 else {}
        self._unusable = list(problems)
        present, possible = present_nodes(problems), possible_nodes()
        if problems:
            # An autoscaler would add more such nodes, and train on their CPUs at a GPU's price.
            is_needed = bool(wanted.gpus or possible) and not shrink
            pass_over(problems, int(sum(node.gpus for node in present)), is_needed, self._progress)
        return possible or present

    def _connect(self) -> None:
        self.enter_context(connect(self._address, self._progress))
