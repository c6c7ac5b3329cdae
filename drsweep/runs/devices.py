"""Proving that a GPU can train, and saying why one cannot."""

import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from drsweep.runs.spec import gpu_id

_TOLERANCE = 0.05  # TF32 is off by about 0.001, and the faulty pooling kernel of older torches by 0.3


class UnusableGpuError(RuntimeError):
    """Its message gives the cause and the fix."""


@dataclass(frozen=True)
class Gpu:
    id: str
    """As CUDA_VISIBLE_DEVICES names it."""
    description: str
    problem: str | None


def gpu_count() -> int:
    """The GPUs that torch counts, or 1 where NVIDIA's driver has one that torch is blind to."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return torch.cuda.device_count() or int(not is_hidden and _driver_version() is not None)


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


@cache
def prove_gpu(index: int) -> None:
    """Take a small training step on a GPU, and raise UnusableGpuError unless it agrees with the CPU's."""
    try:
        gradient = _small_step(torch.device("cuda", index))
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].partition(". ")[0].rstrip(".")
        if "out of memory" in cause or "busy or unavailable" in cause:
            raise
        raise UnusableGpuError(f"{cause}. {_remedy(cause)}") from error
    if not (off := relative_error(gradient, _small_step(torch.device("cpu")))) < _TOLERANCE:
        raise UnusableGpuError(
            f"Its gradients are {off:.0%} off the CPU's. Install the torch of constraints.txt, and if that "
            "does not help, leave the card out of CUDA_VISIBLE_DEVICES."
        )


def release_gpu_memory() -> None:
    """Hand back what torch's allocator has cached, which other runs on the same card cannot use."""
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # it must not hide the fault that ended the run
            torch.cuda.empty_cache()


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float(((found - expected).norm() / expected.norm().clamp(min=1e-12)).item())


def _small_step(device: torch.device) -> Tensor:
    """The gradient of a convolution under a padded average pooling and a matrix product, channels last."""
    random = torch.Generator().manual_seed(0)
    photos, kernel, dense = (
        torch.randn(shape, generator=random).to(device) for shape in [(4, 3, 8, 8), (8, 3, 3, 3), (128, 5)]
    )
    features = functional.conv2d(photos, kernel.requires_grad_(), padding=1)
    pooled = functional.avg_pool2d(features.contiguous(memory_format=torch.channels_last), 3, 2, padding=1)
    (gradient,) = torch.autograd.grad((pooled.flatten(1) @ dense).square().mean(), kernel)
    return gradient.cpu()


def _remedy(cause: str) -> str:
    build, older = f"torch {torch.__version__}", "install torch's cu126 build, which serves older machines"
    if not torch.backends.cuda.is_built():
        if _driver_version():
            return f"This {build} is for CPUs alone. Install a build for CUDA."
        return "drsweep uses GPUs through CUDA alone, so not those of Apple or Intel."
    if "no kernel image" in cause:
        cards = ", ".join(torch.cuda.get_arch_list())
        return f"This {build} has kernels for {cards}. Use a newer card, or {older}."
    if "driver" in cause.lower():
        return (
            f"The driver is {_driver_version() or 'missing'}, and this {build} is for CUDA "
            f"{torch.version.cuda}. CUDA 13 needs driver 580 or later. Update the driver, or {older}."
        )
    return "Check it with nvidia-smi, and leave it out of CUDA_VISIBLE_DEVICES until it is repaired."


def _describe(index: int) -> str:
    try:
        major, minor = torch.cuda.get_device_capability(index)
        name = torch.cuda.get_device_name(index)
    except Exception:  # the same that `prove_gpu` reports
        return "unknown model"
    return f"{name}, sm_{major}{minor}, driver {_driver_version() or 'unknown'}, CUDA {torch.version.cuda}"


@cache
def _driver_version() -> str | None:
    if tool := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError):
            query = [tool, "--query-gpu=driver_version", "--format=csv,noheader"]
            return next(iter(subprocess.check_output(query, text=True, timeout=20).split()), None)
    return None
