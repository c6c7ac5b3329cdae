"""Optimizers, on PyTorch's functional updates.

The classes in torch.optim import the compiler, which costs every worker seconds. The functions that they
call do not.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamax import adamax
from torch.optim.nadam import nadam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from drsweep.options import Component, option, register

Tensors = list[Tensor]
State = dict[str, Tensor]


@dataclass(frozen=True)
class Optimizer(Component, kind="optimizer"):
    lr: float = option(1e-3, "Learning rate, which the schedule scales.", gt=0, le=1e30)
    weight_decay: float = option(0.0, "Weight decay. Biases and norms are exempt.", ge=0, le=100)

    def initial_state(self, weight: Tensor) -> State:
        raise NotImplementedError

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        """`state` has a list for each entry of `initial_state`. `rates` are `lr` and `weight_decay`."""
        raise NotImplementedError


@dataclass(frozen=True)
class WithMoments(Optimizer):
    beta1: float = option(0.9, "Decay of the mean gradient.", ge=0, lt=1)
    beta2: float = option(0.999, "Decay of the gradient's scale.", ge=0, lt=1)

    def initial_state(self, weight: Tensor) -> State:
        return {"mean": torch.zeros_like(weight), "scale": torch.zeros_like(weight), "step": _count(0)}

    @property
    def _constants(self) -> dict[str, Any]:
        return {"beta1": self.beta1, "beta2": self.beta2, "eps": 1e-8, "maximize": False}


@register("adam")
@dataclass(frozen=True)
class Adam(WithMoments):
    """Adam. Its weight decay is an L2 term in the gradient."""

    decoupled: ClassVar[bool] = False

    def initial_state(self, weight: Tensor) -> State:
        return super().initial_state(weight) | {"step": weight.new_zeros(())}  # fused: counted on the device

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        means, scales, steps = state
        settings: dict[str, Any] = dict(self._constants, **rates, decoupled_weight_decay=self.decoupled)
        adam(weights, gradients, means, scales, [], steps, fused=True, amsgrad=False, **settings)


@register("adamw")
@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with weight decay applied to the weights directly."""

    decoupled: ClassVar[bool] = True
    weight_decay: float = option(0.01, "Weight decay. Biases and norms are exempt.", ge=0, le=100)


@register("nadam")
@dataclass(frozen=True)
class Nadam(WithMoments):
    """Adam with Nesterov momentum."""

    def initial_state(self, weight: Tensor) -> State:
        return super().initial_state(weight) | {"momentum_product": _count(1)}

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        means, scales, steps, products = state
        settings = self._constants | rates
        nadam(weights, gradients, means, scales, products, steps, momentum_decay=4e-3, **settings)


@register("adamax")
@dataclass(frozen=True)
class Adamax(WithMoments):
    """Adam with the largest recent gradient as the scale."""

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        means, scales, steps = state
        adamax(weights, gradients, means, scales, steps, **self._constants, **rates)


@register("sgd")
@dataclass(frozen=True)
class SGD(Optimizer):
    """Stochastic gradient descent."""

    momentum: float = option(0.9, "Momentum.", ge=0, lt=1)
    nesterov: bool = option(False, "Use Nesterov's form of momentum.")

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0.")

    def initial_state(self, weight: Tensor) -> State:
        return {"velocity": torch.zeros_like(weight)}

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        settings: dict[str, Any] = dict(rates, momentum=self.momentum, nesterov=self.nesterov, dampening=0.0)
        sgd(weights, gradients, [*state[0]], maximize=False, **settings)


@register("rmsprop")
@dataclass(frozen=True)
class RMSprop(Optimizer):
    """RMSprop, without momentum."""

    alpha: float = option(0.9, "Decay of the mean squared gradient.", ge=0, lt=1)

    def initial_state(self, weight: Tensor) -> State:
        return {"scale": torch.zeros_like(weight), "step": _count(0)}

    def update(self, weights: Tensors, gradients: Tensors, state: list[Tensors], **rates: Any) -> None:
        scales, steps = state
        settings: dict[str, Any] = dict(rates, alpha=self.alpha, eps=1e-8, momentum=0.0)
        rmsprop(weights, gradients, scales, [], [], steps, centered=False, **settings)


def _count(start: float) -> Tensor:
    """On the host, where the unfused updates read it without waiting for the device."""
    return torch.tensor(float(start))


class Descent:
    """An optimizer at work on a network. It has as much of torch.optim's interface as GradScaler uses."""

    def __init__(self, optimizer: Optimizer, network: nn.Module, head_lr: float | None = None) -> None:
        self._optimizer = optimizer
        head = set() if head_lr is None else set(network.get_submodule("head").parameters())
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._state = {weight: optimizer.initial_state(weight) for weight in self.weights}
        groups: dict[tuple[float | None, float], Tensors] = {}
        for weight in self.weights:
            decay = optimizer.weight_decay if weight.ndim > 1 else 0.0
            groups.setdefault((head_lr if weight in head else optimizer.lr, decay), []).append(weight)
        self.param_groups: list[dict[str, Any]] = [
            {"params": weights, "lr": lr, "weight_decay": decay} for (lr, decay), weights in groups.items()
        ]

    @torch.no_grad()
    def step(self, lr_factor: float) -> None:
        """Apply the gradients."""
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                gradients = [weight.grad for weight in weights]
                states = (self._state[weight].values() for weight in weights)
                state = [list(column) for column in zip(*states, strict=True)]
                rates = {"lr": group["lr"] * lr_factor, "weight_decay": group["weight_decay"]}
                self._optimizer.update(weights, gradients, state, **rates)

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(weight.grad for weight in self.weights if weight.grad is not None)

    def state_dict(self) -> list[State]:
        return list(self._state.values())

    def load_state_dict(self, saved: list[State]) -> None:
        for state, values in zip(self._state.values(), saved, strict=True):
            for name, tensor in state.items():
                tensor.copy_(values[name])
