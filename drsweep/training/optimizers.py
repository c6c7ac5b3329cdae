"""The options of each optimizer, and the `torch.optim` optimizer that they build."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from inspect import unwrap
from typing import Any, ClassVar

from torch import Tensor, nn, no_grad, optim

from drsweep.errors import suggest
from drsweep.models.depth import layer_depths
from drsweep.options import Component, option, register

ParameterGroups = list[dict[str, Any]]


@cache
def _eager(stock: type[optim.Optimizer]) -> Callable[..., optim.Optimizer]:
    """The same optimizer without its decorators for torch's compiler, which would take seconds to import."""
    names = ("add_param_group", "zero_grad", "state_dict", "load_state_dict")
    methods = {name: unwrap(getattr(stock, name)) for name in names}
    return type(stock.__name__, (stock,), methods | {"step": no_grad()(unwrap(stock.step))})


@dataclass(frozen=True)
class Optimizer(Component, kind="optimizer"):
    """The base of every optimizer's options. The loop sets each group's `lr` before each step.

    Example:
        @register("adagrad")
        @dataclass(frozen=True)
        class Adagrad(Optimizer):
            def build(self, groups):
                return torch.optim.Adagrad(groups)
    """

    lr: float = option(1e-3, "Learning rate, which the schedule scales.", gt=0, le=1e30)
    weight_decay: float = option(0.0, "Weight decay. Biases and norms are exempt.", ge=0, le=100)
    layer_decay: float = option(
        1.0, "Each block's rate is this times that of the block after it.", gt=0, le=1
    )

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        """Return an optimizer for these groups, each of which has its `params`, `lr` and `weight_decay`."""
        raise NotImplementedError(f'optimizer "{self.name}" has no build method')


@dataclass(frozen=True)
class WithMoments(Optimizer):
    beta1: float = option(0.9, "Decay of the mean gradient.", ge=0, lt=1)
    beta2: float = option(0.999, "Decay of the gradient's scale.", ge=0, lt=1)

    @property
    def betas(self) -> tuple[float, float]:
        return float(self.beta1), float(self.beta2)


@register("adam")
@dataclass(frozen=True)
class Adam(WithMoments):
    """Adam. Its weight decay is an L2 term in the gradient."""

    decoupled: ClassVar[bool] = False

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        return _eager(optim.Adam)(groups, betas=self.betas, fused=True, decoupled_weight_decay=self.decoupled)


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

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        return _eager(optim.NAdam)(groups, betas=self.betas)


@register("adamax")
@dataclass(frozen=True)
class Adamax(WithMoments):
    """Adam with the largest recent gradient as the scale."""

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        return _eager(optim.Adamax)(groups, betas=self.betas)


@register("sgd")
@dataclass(frozen=True)
class SGD(Optimizer):
    """Stochastic gradient descent."""

    momentum: float = option(0.9, "Momentum.", ge=0, lt=1)
    nesterov: bool = option(False, "Use Nesterov's form of momentum.")

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0.")

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        return _eager(optim.SGD)(groups, momentum=self.momentum, nesterov=self.nesterov)


@register("rmsprop")
@dataclass(frozen=True)
class RMSprop(Optimizer):
    """RMSprop, without momentum."""

    alpha: float = option(0.9, "Decay of the mean squared gradient.", ge=0, lt=1)

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        return _eager(optim.RMSprop)(groups, alpha=self.alpha)


@register("timm")
@dataclass(frozen=True)
class TimmOptimizer(Optimizer):
    """Any of timm's optimizers that needs only gradients, such as Lion, LAMB, Adafactor or Muon."""

    kind: str = option("lion", "Its name in timm. The prefix `lookahead_` wraps it in Lookahead.")  # type: ignore[misc]
    momentum: float = option(0.9, "Momentum, where it has any.", ge=0, lt=1)
    betas: tuple[float, ...] | None = option(None, "Its betas, if not its own defaults.", max_length=3)

    def __post_init__(self) -> None:
        library: Any = import_module("timm.optim")  # it takes seconds to import
        name, names = self.kind.removeprefix("lookahead_"), [str(each) for each in library.list_optimizers()]
        if name not in names:
            raise ValueError(f'timm has no optimizer "{name}". {suggest(name, names)}')
        facts = library.get_optimizer_info(name)
        if facts.second_order:
            raise ValueError(
                f'"{name}" needs second derivatives, which drsweep does not take. Choose another.'
            )
        if isinstance(facts.opt_class, str) and not find_spec(package := facts.opt_class.partition(".")[0]):
            raise ValueError(f'"{name}" needs the package {package}. Install it, or choose another.')
        count = facts.num_betas if facts.has_betas else 0
        if self.betas is not None and not (len(self.betas) == count and all(0 <= b < 1 for b in self.betas)):
            raise ValueError(f'"{name}" takes {count} betas, each from 0 to below 1.')

    def build(self, groups: ParameterGroups) -> optim.Optimizer:
        create: Callable[..., optim.Optimizer] = import_module("timm.optim").create_optimizer_v2
        betas: dict[str, Any] = {"betas": self.betas} if self.betas else {}
        return create(groups, self.kind, self.lr, self.weight_decay, self.momentum, **betas)


def parameter_groups(options: Optimizer, network: nn.Module, head_lr: float | None) -> ParameterGroups:
    """The trainable weights, grouped by learning rate and weight decay."""
    head = set() if head_lr is None else set(network.get_submodule("head").parameters())
    depths = layer_depths(network) if options.layer_decay < 1 else {}
    groups: dict[tuple[float | None, float], list[Tensor]] = {}
    for weight in network.parameters():
        if weight.requires_grad:
            rate = head_lr if weight in head else options.lr * options.layer_decay ** depths.get(weight, 0)
            groups.setdefault((rate, options.weight_decay if weight.ndim > 1 else 0.0), []).append(weight)
    return [{"params": weights, "lr": lr, "weight_decay": decay} for (lr, decay), weights in groups.items()]
