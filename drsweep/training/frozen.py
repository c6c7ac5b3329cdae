"""Whether a frozen backbone's features can be computed once, and which runs may share them."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from drsweep.digest import digest
from drsweep.models.base import Classifier, Model, Task
from drsweep.options import resolved
from drsweep.training.batches import as_input
from drsweep.training.config import TRAINING_VERSION
from drsweep.training.inference import Runtime
from drsweep.training.seeding import generator_states


def features_key(network: nn.Module, model: Model, task: Task, runtime: Runtime) -> str | None:
    """A digest of all that the frozen backbone's features depend on, apart from the photos.

    It is None unless the network is just a head on a fixed function of the photo. A plug-in may have changed
    the backbone in any way, so this looks at the network as it was built, and tries it.
    """
    if not (isinstance(network, Classifier) and _only_the_head_trains(network)):
        return None
    backbone, side = network.backbone, task.image_size
    noise = torch.randint(256, (1, side, side, 3), generator=torch.Generator().manual_seed(0))
    before = generator_states(runtime.device), _checksum(backbone.buffers())
    with torch.no_grad(), runtime.autocast():
        first, second = (backbone(as_input(noise.to(runtime.device, torch.uint8))) for _ in range(2))
    if before != (generator_states(runtime.device), _checksum(backbone.buffers())):
        return None
    if not (isinstance(first, Tensor) and first.is_floating_point() and torch.equal(first, second)):
        return None
    # A built-in model's other options concern its head. A plug-in's version is the digest of its code.
    built_in = type(model).__module__.startswith("drsweep.models.")
    options = getattr(model, "backbone", None) if built_in else [resolved(model), task.outputs]
    content = _checksum([*backbone.parameters(), *backbone.buffers(), first])
    return digest([TRAINING_VERSION, model.name, model.version, options, content, runtime.precision])


def _only_the_head_trains(network: Classifier) -> bool:
    """Whether to train the head on the backbone's features is the same as to train the whole network."""
    forward = getattr(network.forward, "__func__", None)
    plain = forward is Classifier.forward and not (network._forward_hooks or network._forward_pre_hooks)
    trainable = {weight for weight in network.parameters() if weight.requires_grad}
    return (
        network.frozen
        and plain
        and trainable <= set(network.head.parameters()) - set(network.backbone.parameters())
        and not any(layer.training for layer in network.train().backbone.modules())
    )


def _checksum(tensors: Iterable[Tensor]) -> str:
    checksum = hashlib.sha256()
    for tensor in tensors:
        checksum.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        checksum.update(tensor.detach().flatten().contiguous().cpu().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
