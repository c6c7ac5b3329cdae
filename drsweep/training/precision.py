"""What `precision: mixed` means on each device. It goes by rule and never by timing, so a seed repeats."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from drsweep.models.base import Classifier
from drsweep.models.cost import counting_multiply_adds
from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig

# Below either, a processor spends more on converting than it gains on the products.
_FEWEST_PARAMETERS = 2_000_000
_FEWEST_MULTIPLY_ADDS = 100_000_000


def compute_dtype(config: RunConfig, device: torch.device) -> torch.dtype:
    """The precision that the device alone settles. On a CPU, `gains_from_bfloat16` has the last word."""
    if config.precision == "float32" or device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def processor_has_bfloat16() -> bool:
    abilities = torch.cpu.get_capabilities()
    return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


def gains_from_bfloat16(network: nn.Module, side: int) -> bool:
    """Whether a network on the CPU is large enough for bfloat16, and runs in it."""
    if sum(weight.numel() for weight in network.parameters()) < _FEWEST_PARAMETERS:
        return False
    try:
        with torch.autocast("cpu", torch.bfloat16), counting_multiply_adds() as counted:
            network.eval()(as_input(torch.zeros(1, side, side, 3, dtype=torch.uint8)))
    except (RuntimeError, TypeError):  # a plug-in may use an operation that has no such form
        return False
    return counted.total >= _FEWEST_MULTIPLY_ADDS


def keep_head_in_float32(network: nn.Module) -> None:
    """A head is too small to gain, and logits with 8 bits of precision would tie many photos."""
    if isinstance(network, Classifier):
        network.head.forward = partial(_in_float32, network.head.forward)


def _in_float32(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, (args, kwargs))
    with torch.autocast("cpu", enabled=False):
        return forward(*args, **kwargs)
