"""Cutting a network into a fixed front, whose output can be stored, and the rest, which trains.

Each of timm's families has its own forward method, and none can start midway. So the front runs that method
until it reaches the first layer that trains. The rest runs it again on one blank photo, with every fixed
layer answering from memory, and hands that first layer the front's output. This is tried before it is used.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from drsweep.models.backbone import Backbone
from drsweep.models.base import Classifier


class Cut(NamedTuple):
    """`rest(front(photos))` is what the network gives. Both share their layers with it."""

    front: nn.Module
    rest: nn.Module


def cut(network: nn.Module) -> Cut | None:
    """The two parts of a network that is already on its device. None if it has no fixed front.

    With `frozen` they are the backbone and the head. It is None too where the layers that train need more of
    the front than one tensor, as in the middle of a DenseNet's block.
    """
    if not isinstance(network, Classifier):
        return None
    if network.frozen:
        return Cut(network.backbone, network.head)
    backbone = network.backbone
    if not (isinstance(backbone, Backbone) and backbone.fixed_layers):
        return None
    was_training = network.training
    try:
        with torch.no_grad():
            return _tried(backbone.eval(), network.head.eval())
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError, AssertionError):
        return None
    finally:
        network.train(was_training)


def _tried(backbone: Backbone, head: nn.Module) -> Cut | None:
    blank = backbone.blank_photo()
    outputs: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:
        for layer in (*backbone.fixed_layers, *backbone.open_layers):
            hooks.enter_context(layer.register_forward_hook(lambda at, _, out: outputs.update({at: out})))
        backbone(blank)
    first = next(layer for layer in outputs if layer in backbone.open_layers)
    remembered = {layer: outputs[layer] for layer in backbone.fixed_layers if layer in outputs}
    parts = Cut(Front(backbone, first), Rest(backbone, head, first, remembered))
    noise = torch.rand(2, *blank.shape[1:], generator=torch.Generator().manual_seed(0)).to(blank.device)
    features = parts.front(noise)
    if not (isinstance(features, Tensor) and len(features) == len(noise)):
        return None
    return parts if torch.equal(parts.rest.features(features), backbone(noise)) else None  # type: ignore[operator]


class _Reached(Exception):
    """Ends a forward pass, and carries the input of the layer that it reached."""


class Front(nn.Module):
    def __init__(self, backbone: Backbone, first_open: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(backbone.fixed_layers)
        self._run, self._before_first = backbone.__call__, first_open.register_forward_pre_hook
        self.eval()

    def forward(self, photos: Tensor) -> Any:
        def stop(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
            raise _Reached(inputs[0])

        try:
            with self._before_first(stop):
                self._run(photos)
        except _Reached as reached:
            return reached.args[0]


class Rest(nn.Module):
    def __init__(
        self, backbone: Backbone, head: nn.Module, first_open: nn.Module, remembered: Mapping[nn.Module, Any]
    ) -> None:
        super().__init__()
        self.layers, self.head = nn.ModuleList(backbone.open_layers), head
        self._run, self._before_first = (
            partial(backbone, backbone.blank_photo()),
            first_open.register_forward_pre_hook,
        )
        self._set_mode, self._remembered = backbone.train, remembered

    def train(self, mode: bool = True) -> "Rest":
        super().train(mode)
        self._set_mode(mode)  # the backbone knows which of its layers stay in eval mode
        return self

    def features(self, front: Tensor) -> Tensor:
        answers = {layer: partial(_answer, output) for layer, output in self._remembered.items()}
        with _forwards_replaced(answers), self._before_first(lambda _, inputs: (front, *inputs[1:])):
            features: Tensor = self._run()
        return features

    def forward(self, front: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(front))
        return logits


def _answer(output: Any, *_: Any, **__: Any) -> Any:
    return output


@contextmanager
def _forwards_replaced(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    own = {layer: vars(layer).get("forward") for layer in forwards}
    try:
        for layer, forward in forwards.items():
            layer.forward = forward
        yield
    finally:
        for layer, original in own.items():
            del layer.forward
            if original:
                layer.forward = original
