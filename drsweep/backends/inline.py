"""Running everything in the calling process, one thing at a time, without Ray."""

import socket
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from drsweep.backends.base import Backend, Node, T
from drsweep.errors import InputError
from drsweep.runs.spec import Allocation, Curve, crash
from drsweep.store import Store

if TYPE_CHECKING:
    from drsweep.config.sweep_file import Resources
    from drsweep.scheduling.coordinator import Coordinator


class InlineBackend(Backend):
    def run_tasks(
        self, name: str, tasks: Sequence[Callable[[], T]], use_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        return ((index, task()) for index, task in enumerate(tasks))

    def on_each_node(self, task: Callable[[], T]) -> dict[Node, T | Exception]:
        return {Node(socket.gethostname(), psutil.cpu_count() or 1): task()}

    def check_shared(self, store: Store, data: str | None) -> None:
        """There is no other node."""

    def allocate(self, wanted: "Resources", store: Store, shrink: bool) -> Allocation:
        """A run gets one worker, which gives the same run as several would, up to rounding."""
        import torch

        has_gpu = torch.cuda.is_available()
        if wanted.gpus and not has_gpu and not shrink:
            raise InputError("resources: a run needs a GPU, and torch sees none. Add --set resources.gpus=0.")
        return Allocation(1, wanted.cpus, int(has_gpu and wanted.gpus != 0), 1)

    def train(self, coordinator: "Coordinator", allocation: Allocation) -> None:
        from drsweep.runs.worker import train_alone

        def report(run: str, curve: Curve) -> bool:
            goes_on = coordinator.on_epoch(run, curve)
            coordinator.show_status()
            return goes_on

        with suppress(KeyboardInterrupt), coordinator.halt.interrupting():
            while spec := coordinator.next_run():
                try:
                    outcome = train_alone(spec, allocation, report)
                except Exception:
                    outcome = crash(traceback.format_exc(), worker_died=False)
                coordinator.on_end(spec.run, outcome)
