"""Running everything in the calling process, one thing at a time, without Ray."""

import socket
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from drsweep.backends.base import Backend, Node, T, pass_over
from drsweep.backends.limits import usable_cores
from drsweep.progress import Progress
from drsweep.runs.failures import crash
from drsweep.runs.spec import Allocation, Curve, Site
from drsweep.runs.watchdog import watching_this_thread
from drsweep.store import Store

if TYPE_CHECKING:
    import torch

    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator


class InlineBackend(Backend):
    def __init__(self, progress: Progress | None = None) -> None:
        super().__init__()
        self._progress, self._site = progress or Progress(), Site(socket.gethostname())

    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        return ((index, task()) for index, task in enumerate(tasks))

    def on_each_node(self, task: Callable[[Node], T]) -> dict[Node, T | Exception]:
        node = Node(self._site.node, usable_cores())
        return {node: task(node)}

    def on_two_workers(self, task: Callable[["torch.device"], T], use_gpu: bool) -> T | None:
        import torch

        from drsweep.backends.pair import run_in_two_processes

        devices = torch.cuda.device_count() if use_gpu else usable_cores()
        return run_in_two_processes(task, use_gpu) if devices >= 2 else None

    def check_shared(self, store: Store, data: str | None) -> None:
        """There is no other node."""

    def allocate(
        self, wanted: "Resources", store: Store, shrink: bool, runs_per_gpu: Callable[[], int] = lambda: 1
    ) -> Allocation:
        """A run gets one worker, which gives the same run as several would, up to rounding."""
        has_gpu = wanted.gpus != 0 and self._choose_gpu(is_needed=bool(wanted.gpus) and not shrink)
        return Allocation(1, wanted.cpus, int(has_gpu), 1, wanted.hang_minutes * 60)

    def train(self, coordinator: "Coordinator", allocation: Allocation) -> None:
        from drsweep.runs.gpus import release_gpu_memory
        from drsweep.runs.worker import train_alone

        def report(run: str, curve: Curve) -> bool:
            goes_on = coordinator.on_epoch(run, curve)
            coordinator.show_status()
            return goes_on

        with suppress(KeyboardInterrupt), coordinator.halt.interrupting():
            while spec := coordinator.next_run():
                try:
                    with watching_this_thread(allocation.hang_seconds):
                        outcome = replace(train_alone(spec, allocation, report), site=self._site)
                except Exception:
                    outcome = crash(traceback.format_exc(), worker_died=False, site=self._site)
                release_gpu_memory()
                coordinator.on_end(spec.run, outcome)

    def _choose_gpu(self, is_needed: bool) -> bool:
        """Make the first GPU that works the current one, and return whether there is one."""
        import torch

        from drsweep.runs.gpus import examine_gpu, gpu_count

        problems = {}
        for index, gpu in enumerate(map(examine_gpu, range(gpu_count()))):
            site = replace(self._site, gpu=gpu.id)
            if gpu.problem is None:
                torch.cuda.set_device(index)
                self._site = site
                break
            problems[site] = gpu.problem
        pass_over(problems, self._site.gpu is not None, is_needed, self._progress)
        return self._site.gpu is not None
