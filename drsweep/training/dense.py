"""Layers that CPUs compute in another, equivalent way.

PyTorch gives matrix products to Intel's MKL, which leaves AVX-512 unused on AMD's processors. Convolutions go
to oneDNN, which uses it, and a dense layer is a 1×1 convolution. Elsewhere that detour is slower.
"""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

_BATCH = 16  # on one thread, PyTorch gives a 1×1 convolution to oneDNN only from this batch size
_FEWEST_ROWS = 512  # below this, reordering the weights costs what is gained
_FEWEST_WEIGHTS = 2**23  # VGG's dense layers have more, and hardly any other convolution


class ConvolvedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _convolved(input, self.weight, self.bias)


def fastest_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return (_convolved if convolutions_are_faster() else functional.linear)(input, weight, bias)


def _convolved(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = input.shape[:-1].numel()
    if rows < _FEWEST_ROWS or rows % _BATCH:
        return functional.linear(input, weight, bias)
    map_NCHW = input.reshape(_BATCH, -1, 1, input.shape[-1]).permute(0, 3, 1, 2)
    result_NCHW = functional.conv2d(map_NCHW, weight[:, :, None, None], bias)
    return result_NCHW.permute(0, 2, 3, 1).reshape(*input.shape[:-1], len(weight))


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


class SubsampledConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return functional.conv2d(input[..., :: self.stride[0], :: self.stride[1]], self.weight, self.bias)


def subsample_before_pointwise_convolutions(network: nn.Module) -> None:
    """Make strided 1×1 convolutions safe on CPUs where their channels are no multiple of 8.

    oneDNN's backward pass of one writes past its buffer on channels-last input, and the process dies.
    """
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.padding, layer.groups) == ((1, 1), (0, 0), 1)
            and layer.stride != (1, 1)
            and layer.in_channels % 8
        ):
            layer.__class__ = SubsampledConv2d


class WholeMapConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.shape[2:] != self.kernel_size:
            return super().forward(input)
        rows, weight = (each.permute(0, 2, 3, 1).flatten(1) for each in (input, self.weight))
        return functional.linear(rows, weight, self.bias)[:, :, None, None]


def multiply_whole_map_convolutions(network: nn.Module) -> None:
    """Compute a large convolution that covers its whole input as the dense layer that it is.

    timm's VGG has two. oneDNN would reorder their 120 million weights several times in each step.
    """
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.padding, layer.dilation, layer.groups) == ((0, 0), (1, 1), 1)
            and layer.weight.numel() >= _FEWEST_WEIGHTS
        ):
            layer.__class__ = WholeMapConv2d
