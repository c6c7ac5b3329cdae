"""Images a second of the paper's CCT at 16 px, against an eager loop with a DataLoader. It needs no Ray.

    python -m benchmarks.gpu [DEVICE] [PHOTOS]

The default is `cuda`, and as many random photos as the merged hub has.
"""

import sys

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.cct_step import random_photos
from benchmarks.timing import speedup
from drsweep.classes import DR_GRADES
from drsweep.models import Task
from drsweep.training.config import RunConfig
from drsweep.training.trainer import Data, Trainer


def main(device_name: str = "cuda", count: str = "150000") -> None:
    device, config = torch.device(device_name), RunConfig()
    train, few = random_photos(int(count)), random_photos(10)
    trainer = Trainer(config, Data(train, few, few, DR_GRADES), 0, "qwk", device)

    images = torch.from_numpy(np.ascontiguousarray(train.images.transpose(0, 3, 1, 2))) / 255
    on_gpu = device.type == "cuda"
    loader = DataLoader(
        TensorDataset(images, torch.from_numpy(train.labels)),
        config.batch_size,
        shuffle=True,
        num_workers=4 if on_gpu else 0,
        persistent_workers=on_gpu,
        pin_memory=on_gpu,
    )
    network = config.model.build(Task(len(DR_GRADES), config.image_size)).to(device)
    optimizer = torch.optim.Adam(network.parameters())

    def eager_epoch() -> float:
        for photos, labels in loader:
            optimizer.zero_grad()
            outputs = network(photos.to(device, non_blocking=True))
            loss = torch.nn.functional.cross_entropy(outputs, labels.to(device, non_blocking=True))
            loss.backward()
            optimizer.step()
        return loss.item()  # waits for the device

    card = torch.cuda.get_device_name(device) if on_gpu else "the CPU"
    print(
        f"An epoch of {int(count):,} photos on {card}: {speedup(trainer.run_epoch, eager_epoch, repeats=3)}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
