"""Batch norm over the photos of all workers, on any device.

PyTorch's SyncBatchNorm needs GPUs, and replaces layers, which breaks those that add to batch norm, as timm's
do. Here each layer keeps its own code, and only its call of `functional.batch_norm` is taken over.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def batch_norm_layers(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


class SharedStatistics(TorchFunctionMode):
    """Makes layers in training mode normalise by the statistics of every worker's inputs together."""

    def __init__(self) -> None:
        super().__init__()
        self.idle = False
        """Whether this worker only keeps the others company in this pass, so that its inputs do not count."""

    def take_over(self, layer: nn.Module) -> None:
        layer.forward = partial(self._forward, layer, layer.forward)

    def _forward(self, layer: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not layer.training:
            return forward(*args, **kwargs)
        with self:
            return forward(*args, **kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        shared = func is functional.batch_norm and kwargs["training"]
        return (self._batch_norm if shared else func)(*args, **(kwargs or {}))

    def _batch_norm(
        self, inputs: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **options: Any
    ) -> Tensor:
        with torch.no_grad():
            variance, mean = torch.var_mean(inputs.float(), _all_but_channels(inputs), correction=0)
            mean, variance = mean.double(), variance.double()  # float32 would lose a small variance below
            count = torch.full_like(mean, 0 if self.idle else inputs.numel() // len(mean))
            sums = torch.stack([count, count * mean, count * (variance + mean**2)])
            distributed.all_reduce(sums)
            count, mean = sums[0], sums[1] / sums[0]
            variance = (sums[2] / count - mean**2).clamp(min=0)
            if running_mean is not None and running_var is not None:
                running_mean.lerp_(mean.to(running_mean), options["momentum"])
                running_var.lerp_((variance * count / (count - 1)).to(running_var), options["momentum"])
            share = (not self.idle) / count
        statistics = (mean.float(), variance.float(), share.float())
        normalised: Tensor = _Normalise.apply(
            inputs, options["weight"], options["bias"], *statistics, options["eps"]
        )
        return normalised


class _Normalise(torch.autograd.Function):
    """`share` is how much each of this worker's values counts in the mean and the variance."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        mean: Tensor,
        variance: Tensor,
        share: Tensor,
        eps: float,
    ) -> Tensor:
        ctx.save_for_backward(inputs, weight, mean, (variance + eps).rsqrt(), share)
        return functional.batch_norm(inputs, mean, variance, weight, bias, training=False, eps=eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, mean, inverse_sd, share = ctx.saved_tensors
        others, by_channel = _all_but_channels(inputs), (-1, *[1] * (inputs.ndim - 2))
        standardised = (inputs - mean.view(by_channel)).mul_(inverse_sd.view(by_channel))
        d_weight, d_bias = (d_outputs * standardised).sum(others), d_outputs.sum(others, dtype=torch.float32)
        sums = torch.stack([d_weight, d_bias])  # DDP itself adds up the gradients of the weight and the bias
        distributed.all_reduce(sums)
        through_variance, through_mean = (sums * share).view(2, *by_channel)
        scale = inverse_sd if weight is None else inverse_sd * weight
        d_inputs = standardised.mul_(through_variance).add_(through_mean).sub_(d_outputs)
        d_inputs = d_inputs.mul_(-scale.view(by_channel)).to(inputs.dtype)
        gradients = zip((d_inputs, d_weight, d_bias), ctx.needs_input_grad, strict=False)
        return *(gradient if needed else None for gradient, needed in gradients), None, None, None, None


def _all_but_channels(inputs: Tensor) -> list[int]:
    return [0, *range(2, inputs.ndim)]
