"""Training a small model of every family on a device, to prove the device before a sweep depends on it."""

import copy
import hashlib
import math
from dataclasses import dataclass, replace
from typing import get_args, get_type_hints

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from drsweep.classes import DR_GRADES
from drsweep.config.parse import parse
from drsweep.models import Model, Task
from drsweep.models.base import Examples
from drsweep.options import Json
from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Photos
from drsweep.training.devices import relative_error
from drsweep.training.inference import Runtime
from drsweep.training.seeding import seeded
from drsweep.training.trainer import Trainer

IMAGE_SIZE = 32
_STEPS = 3  # in each of two epochs
# Between them, these have average and max pooling, batch norm, attention and the selective scan.
_SMALL: dict[str, Json] = {
    "cct": {"pooling": "average", "pool_kernel": 3},
    "csra": {"backbone": "vit_tiny_patch16_224"},
    "hybrid_attention": {"depth": 2, "width": 16},
    "timm": {"backbone": "resnet10t"},
    "vmamba": {"depths": [1, 1], "widths": [32, 64], "state_size": 8},
}
# Rounding moves a ReLU or a max pooling across its kink now and then, so even float32 is not exact.
_TOLERANCE = {"float32": 0.03, "float16": 0.3, "bfloat16": 0.3}


@dataclass(frozen=True)
class Exercise:
    """How one family fared on a device, in one precision."""

    family: str
    precision: str
    photos_per_second: float = 0.0
    error: float | None = None
    """The larger relative error, of the outputs or of the gradients, against plain float32 on the CPU."""
    problem: str | None = None


def families() -> list[str]:
    return [
        name for name, family in Model.registry.items() if family.__module__.startswith("drsweep.models.")
    ]


def exercise(device: torch.device, names: list[str] | None = None) -> list[Exercise]:
    """Train each family in each precision. Under torch.distributed, every rank makes this call."""
    results = []
    for name in names or families():
        configs = {Runtime(config, device).precision: config for config in _configs(name, device)}
        for precision, config in configs.items():
            try:
                error = None if dist.is_initialized() else _error_against_cpu(config, device)
                results.append(Exercise(name, precision, _train(config, device), error))
            except Exception as failure:
                if dist.is_initialized():
                    raise  # the other rank may be waiting for this one
                problem = (str(failure).strip() or type(failure).__name__).splitlines()[0]
                results.append(Exercise(name, precision, problem=problem))
    return results


def _configs(name: str, device: torch.device) -> list[RunConfig]:
    keys = {"model": {"name": name, **_SMALL.get(name, {})}, "image_size": IMAGE_SIZE, "epochs": 2}
    if loss := Model.registry[name].only_loss:
        keys["loss"] = loss
    config = parse(RunConfig, keys)
    config = replace(config, model=config.model.miniature(), batch_size=8 if device.type == "cpu" else 128)
    return [replace(config, precision=each) for each in get_args(get_type_hints(RunConfig)["precision"])]


def _train(config: RunConfig, device: torch.device) -> float:
    """Train two epochs, and the second again from a checkpoint. Return the photos a second."""
    train, few = _random_photos(_STEPS * config.batch_size), _random_photos(5)
    first, resumed = (Trainer(config, Data(train, few, few, DR_GRADES), 0, "qwk", device) for _ in range(2))
    first.run_epoch()
    checkpoint = [first.checkpoint()]
    if dist.is_initialized():
        dist.broadcast_object_list(checkpoint)
    resumed.restore(checkpoint[0])
    straight, again = first.run_epoch(), resumed.run_epoch()
    # Some of a GPU's kernels add in no fixed order.
    if not math.isclose(straight.loss, again.loss, rel_tol=0 if device.type == "cpu" else 0.05):
        raise RuntimeError(
            f"From a checkpoint its loss is {again.loss:.6g}, and without {straight.loss:.6g}."
        )
    result = resumed.result()
    resumed.verify(result)
    if dist.is_initialized():
        digests = [""] * dist.get_world_size()
        dist.all_gather_object(digests, hashlib.sha256(result.weights).hexdigest())
        if len(set(digests)) > 1:
            raise RuntimeError(f"The workers ended with different weights of {config.model.name}.")
    return len(train.labels) / min(straight.seconds, again.seconds)


def _error_against_cpu(config: RunConfig, device: torch.device) -> float:
    """Return the largest error against the CPU. Raises RuntimeError if rounding cannot explain it."""
    runtime, few = Runtime(config, device), _random_photos(8)
    photos, rows = torch.from_numpy(few.images), np.arange(len(few.labels))
    # An SVM that is not solved outputs zeros, which leaves nothing to compare.
    examples = Examples(few.images, rows, few.labels, np.ones(len(rows)))
    task = Task(len(DR_GRADES), config.image_size, examples=examples)
    with seeded([0], device):
        plain = config.model.build(task).eval()  # without dropout
    placed = copy.deepcopy(plain)
    runtime.place(placed)
    with runtime.autocast():
        outputs = placed(as_input(photos.to(device))).float()
    expected = plain(as_input(photos).contiguous())
    gradients, expected_gradients = _gradients(placed, outputs), _gradients(plain, expected)
    # Layer by layer, as one wrong layer would be lost in the whole. The floor excuses those that are near 0.
    floor = 0.1 * max(gradient.norm().item() for gradient in expected_gradients.values())
    errors = {"outputs": relative_error(outputs.cpu(), expected)} | {
        f"gradients of {name}": (gradients[name] - gradient).norm().item()
        / max(gradient.norm().item(), floor)
        for name, gradient in expected_gradients.items()
    }
    for what, error in errors.items():
        if not error < _TOLERANCE[runtime.precision]:
            raise RuntimeError(f"Its {what} are {error:.0%} off those of plain float32 on the CPU.")
    return max(errors.values())


def _gradients(network: nn.Module, outputs: Tensor) -> dict[str, Tensor]:
    nn.functional.cross_entropy(outputs, outputs.new_zeros(len(outputs), dtype=torch.long)).backward()
    return {name: each.grad.cpu() for name, each in network.named_parameters() if each.grad is not None}


def _random_photos(count: int) -> Photos:
    images = np.random.default_rng(0).integers(256, size=(count, IMAGE_SIZE, IMAGE_SIZE, 3), dtype=np.uint8)
    return Photos(images, np.arange(count) % len(DR_GRADES), np.arange(count).astype(np.str_))
