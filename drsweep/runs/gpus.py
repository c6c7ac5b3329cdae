"""The GPUs of this machine: which there are, which of them work, and handing their memory back."""

import os
from contextlib import suppress
from dataclasses import dataclass

import torch

from drsweep.runs.spec import gpu_id
from drsweep.training.devices import UnusableGpuError, driver_version, prove_gpu


@dataclass(frozen=True)
class Gpu:
    id: str
    """As CUDA_VISIBLE_DEVICES names it."""
    description: str
    problem: str | None


def gpu_count() -> int:
    """The GPUs that torch counts, or 1 where NVIDIA's driver has one that torch is blind to."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return torch.cuda.device_count() or int(not is_hidden and driver_version() is not None)


def examine_gpu(index: int) -> Gpu:
    try:
        prove_gpu(index)
    except UnusableGpuError as error:
        return Gpu(gpu_id(index), _describe(index), str(error))
    except (RuntimeError, MemoryError):  # it is full of others' work, which says nothing against it
        pass
    return Gpu(gpu_id(index), _describe(index), None)


def examine_gpus(count: int) -> list[Gpu]:
    return [examine_gpu(index) for index in range(count)]


def release_gpu_memory() -> None:
    """Hand back what torch's allocator has cached, which other runs on the same card cannot use."""
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # it must not hide the fault that ended the run
            torch.cuda.empty_cache()


def _describe(index: int) -> str:
    try:
        major, minor = torch.cuda.get_device_capability(index)
        name = torch.cuda.get_device_name(index)
    except Exception:  # the same that `prove_gpu` reports
        return "unknown model"
    return f"{name}, sm_{major}{minor}, driver {driver_version() or 'unknown'}, CUDA {torch.version.cuda}"
