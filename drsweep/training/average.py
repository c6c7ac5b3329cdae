"""An exponential moving average (EMA) of a network's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from drsweep.training.batch_norm import batch_norm_layers


class MovingAverage:
    """Averages the weights that train, and batch norm's statistics.

    The classes of timm and PyTorch copy the whole network, frozen part and all. They also start from the
    first weights, which then outweigh all of a short run. This average is corrected for that, as Adam's are.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        statistics = (
            buffer for layer in batch_norm_layers(network) for buffer in layer.buffers(recurse=False)
        )
        self._live: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        self._live += [buffer for buffer in statistics if buffer.is_floating_point()]
        self._averages = [tensor.detach().clone() for tensor in self._live]
        self._decay, self._steps = decay, 0

    @torch.no_grad()
    def update(self) -> None:
        self._steps += 1
        torch._foreach_lerp_(self._averages, self._live, (1 - self._decay) / (1 - self._decay**self._steps))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Inside the block, the network has the averaged weights."""
        latest = [tensor.detach().clone() for tensor in self._live]
        _copy(self._averages, self._live)
        try:
            yield
        finally:
            _copy(latest, self._live)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "averages": self._averages}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]
        _copy(state["averages"], self._averages)


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
