"""Whether the output of a network's frozen front can be computed once, and which runs may share it."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from drsweep.digest import digest
from drsweep.models.base import Model, Task
from drsweep.models.cut import Cut, cut
from drsweep.options import resolved
from drsweep.training.batches import as_input
from drsweep.training.config import TRAINING_VERSION
from drsweep.training.description import description_of
from drsweep.training.inference import Runtime, ends_in_its_head
from drsweep.training.seeding import generator_states


class FixedFront(NamedTuple):
    front: nn.Module
    rest: nn.Module
    shape: tuple[int, ...]
    """Of one photo's features."""
    key: str
    """A digest of all that the features depend on, apart from the photos."""


def fixed_front(network: nn.Module, model: Model, task: Task, runtime: Runtime) -> FixedFront | None:
    """The network's two parts, if to train the second on the first one's features is to train the whole.

    A plug-in may have changed the backbone in any way, so this looks at the network as it was built, and
    tries it.
    """
    parts = cut(network) if ends_in_its_head(network) else None
    if parts is None or not _only_the_rest_trains(network, parts):
        return None
    front, side = parts.front, task.image_size
    tensors = [*front.parameters(), *front.buffers()]
    description = description_of(front, tensors)
    noise = torch.randint(256, (1, side, side, 3), generator=torch.Generator().manual_seed(0))
    before = generator_states(runtime.device), _checksum(front.buffers())
    with torch.no_grad(), runtime.autocast():
        first = front(as_input(noise.to(runtime.device, torch.uint8)))
        # Only code from outside the libraries may keep state elsewhere than in buffers.
        second = first if description else front(as_input(noise.to(runtime.device, torch.uint8)))
    if before != (generator_states(runtime.device), _checksum(front.buffers())):
        return None
    if not (isinstance(first, Tensor) and first.is_floating_point() and torch.equal(first, second)):
        return None
    # What a built-in model's other options do to the front shows in its output. A plug-in's version is the
    # digest of its code, and its options count unless the front can be described in full.
    if is_built_in(model):
        options = getattr(model, "backbone", None)
    else:
        options = description or [resolved(model), task.outputs]
    content = _checksum([*tensors, first])
    key = digest([TRAINING_VERSION, model.name, model.version, options, content, runtime.precision])
    return FixedFront(*parts, tuple(first.shape[1:]), key)


def is_built_in(model: Model) -> bool:
    return type(model).__module__.startswith("drsweep.models.")


def _only_the_rest_trains(network: nn.Module, parts: Cut) -> bool:
    trainable = {weight for weight in network.train().parameters() if weight.requires_grad}
    outside_the_front = set(parts.rest.parameters()) - set(parts.front.parameters())
    return trainable <= outside_the_front and not any(layer.training for layer in parts.front.modules())


def _checksum(tensors: Iterable[Tensor]) -> str:
    checksum = hashlib.sha256()
    for tensor in tensors:
        checksum.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        checksum.update(tensor.detach().flatten().contiguous().cpu().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
