"""Faster dense layers on AMD's processors.

PyTorch gives matrix products to Intel's MKL, which leaves AVX-512 unused there. Convolutions go to oneDNN,
which uses it, and a dense layer is a 1×1 convolution. Elsewhere that detour is slower.
"""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

_BATCH = 16  # on one thread, PyTorch gives a 1×1 convolution to oneDNN only from this batch size
_FEWEST_ROWS = 512  # below this, reordering the weights costs what is gained


class ConvolvedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.shape[:-1].numel()
        if rows < _FEWEST_ROWS or rows % _BATCH:
            return super().forward(input)
        map_NCHW = input.reshape(_BATCH, -1, 1, self.in_features).permute(0, 3, 1, 2)
        result_NCHW = functional.conv2d(map_NCHW, self.weight[:, :, None, None], self.bias)
        return result_NCHW.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


def convolve_dense_layers(network: nn.Module) -> None:
    """The weights and their names stay as they are. The numbers change by rounding alone."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = ConvolvedLinear


@cache
def convolutions_are_faster() -> bool:
    processors = Path("/proc/cpuinfo")
    return (
        torch.backends.mkl.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and processors.exists()
        and "AuthenticAMD" in processors.read_text()
    )
