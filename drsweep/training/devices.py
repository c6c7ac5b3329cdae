"""Proving that a GPU can train, and saying why one cannot."""

import shutil
import subprocess
import warnings
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_TOLERANCE = 0.05  # TF32 is off by about 0.001, and the faulty pooling kernel of older torches by 0.3


class UnusableGpuError(RuntimeError):
    """Its message gives the cause and the fix."""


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


def default_device() -> torch.device:
    """The first GPU if it works, and otherwise the CPU."""
    if torch.cuda.is_available():
        try:
            prove_gpu(0)
        except UnusableGpuError as error:
            warnings.warn(f"The GPU cannot be used, so the CPU is. {error}", stacklevel=1)
        else:
            return torch.device("cuda")
    return torch.device("cpu")


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float(((found - expected).norm() / expected.norm().clamp(min=1e-12)).item())


@torch.enable_grad()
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
        if driver_version():
            return f"This {build} is for CPUs alone. Install a build for CUDA."
        return "drsweep uses GPUs through CUDA alone, so not those of Apple or Intel."
    if "no kernel image" in cause:
        cards = ", ".join(torch.cuda.get_arch_list())
        return f"This {build} has kernels for {cards}. Use a newer card, or {older}."
    if "driver" in cause.lower():
        return (
            f"The driver is {driver_version() or 'missing'}, and this {build} is for CUDA "
            f"{torch.version.cuda}. CUDA 13 needs driver 580 or later. Update the driver, or {older}."
        )
    return "Check it with nvidia-smi, and leave it out of CUDA_VISIBLE_DEVICES until it is repaired."


@cache
def driver_version() -> str | None:
    if tool := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError):
            query = [tool, "--query-gpu=driver_version", "--format=csv,noheader"]
            return next(iter(subprocess.check_output(query, text=True, timeout=20).split()), None)
    return None
