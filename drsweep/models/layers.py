"""Layers that several families share."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

Activation = Literal["relu", "leaky_relu", "elu", "tanh", "sigmoid", "softsign", "softplus"]

# All of these rise monotonically, which the CCT's tokenizer relies on.
ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softsign": nn.Softsign,
    "softplus": nn.Softplus,
}


class Normalize(nn.Module):
    """Part of the network, so that saved weights carry the normalisation that they were trained with."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] = (0.5,) * 3, std: Sequence[float] = (0.25,) * 3) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(3, 1, 1))

    def forward(self, photos: Tensor) -> Tensor:
        return (photos - self.mean) / self.std


class Residual(nn.Module):
    """Adds a branch to its input. Training skips it for the share of photos that `stochastic_depth` gives."""

    def __init__(self, *layers: nn.Module, stochastic_depth: float = 0.0) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)
        self.survival = 1 - stochastic_depth

    def forward(self, features: Tensor) -> Tensor:
        update: Tensor = self.branch(features)
        if not self.training or self.survival == 1:
            return features + update
        kept = features.new_empty(len(features), *[1] * (features.ndim - 1)).bernoulli_(self.survival)
        return torch.addcmul(features, update, kept, value=1 / self.survival)


def rising_rates(last: float, blocks: int) -> list[float]:
    """Stochastic depth for each block, in equal steps up to `last`."""
    return [last * (block + 1) / blocks for block in range(blocks)]


def bottleneck(channels: int, activation: nn.Module) -> nn.Module:
    """The small MLP that turns pooled channels into a weight for each."""
    hidden = max(channels // 16, 8)
    return nn.Sequential(nn.Linear(channels, hidden), activation, nn.Linear(hidden, channels))
