"""Training in the calling process, one run at a time, without Ray."""

import traceback

import torch

from drsweep.config.sweep_file import Resources
from drsweep.errors import InputError
from drsweep.execution.coordinator import Coordinator
from drsweep.execution.job import Allocation, Curve, crash
from drsweep.execution.worker import train_alone


def allocate_here(wanted: Resources, shrink: bool) -> Allocation:
    """One worker, which gives the same run as several would, up to rounding."""
    has_gpu = torch.cuda.is_available()
    if wanted.gpus and not has_gpu and not shrink:
        raise InputError("resources: a run needs a GPU, and torch sees none. Add --set resources.gpus=0.")
    return Allocation(1, wanted.cpus, int(has_gpu and wanted.gpus != 0), 1)


def run_in_turn(coordinator: Coordinator, allocation: Allocation) -> None:
    def report(run: str, curve: Curve) -> bool:
        goes_on = coordinator.on_epoch(run, curve)
        coordinator.show_status()
        return goes_on

    while job := coordinator.next_job():
        try:
            outcome = train_alone(job, allocation, report)
        except Exception:
            outcome = crash(traceback.format_exc(), worker_died=False)
        coordinator.on_end(job.run, outcome)
