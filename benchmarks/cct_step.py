"""Training steps of the final CCT at 16 px, against the same model in default eager PyTorch.

    python -m benchmarks.cct_step [cuda]

drsweep's side is a whole epoch, with its feeding and the scoring of a few validation photos. The baseline
gets its batches as ready tensors.
"""

import sys
from functools import cache
from multiprocessing import get_context

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.timing import speedup
from drsweep.classes import DR_GRADES
from drsweep.models import Task
from drsweep.training.config import RunConfig
from drsweep.training.trainer import Data, Photos, Trainer

CONFIG, STEPS = RunConfig(), 10


def random_photos(count: int) -> Photos:
    images = np.random.default_rng(0).integers(256, size=(count, 16, 16, 3), dtype=np.uint8)
    return Photos(images, np.arange(count) % 5, np.arange(count).astype(str))


def in_the_usual_order(network: nn.Module) -> nn.Module:
    """The activation before the pooling, as anyone would write it. The function is the same."""
    layers = list(network.children())
    for place in [place for place, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]:
        layers[place : place + 2] = layers[place + 1], layers[place]
    return nn.Sequential(*layers)


@cache
def eager_model(device: torch.device) -> tuple[nn.Module, torch.optim.Optimizer, Tensor, Tensor]:
    torch.set_num_threads(1)
    network = in_the_usual_order(CONFIG.model.build(Task(outputs=5, image_size=16))).to(device)
    train = random_photos(STEPS * CONFIG.batch_size)
    photos = torch.from_numpy(train.images).permute(0, 3, 1, 2).contiguous().to(device) / 255
    return network, torch.optim.Adam(network.parameters()), photos, torch.from_numpy(train.labels).to(device)


def eager_epoch(device: torch.device) -> float:
    network, optimizer, photos, labels = eager_model(device)
    for batch, truth in zip(photos.chunk(STEPS), labels.chunk(STEPS), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(batch), truth)
        loss.backward()
        optimizer.step()
    return loss.item()


def main(device: torch.device) -> None:
    torch.set_num_threads(1)
    train, few = random_photos(STEPS * CONFIG.batch_size), random_photos(10)
    trainer = Trainer(CONFIG, Data(train, few, few, DR_GRADES), 0, "qwk", device)
    with get_context("spawn").Pool(1) as untouched:  # a Trainer tunes its process's allocator
        ratio = speedup(trainer.run_epoch, lambda: untouched.apply(eager_epoch, (device,)))
    print(f"{STEPS} steps of {CONFIG.batch_size} photos on {device}: {ratio}")


if __name__ == "__main__":
    main(torch.device(sys.argv[1] if sys.argv[1:] else "cpu"))
