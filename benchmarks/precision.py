"""Fine-tuning on one thread of a CPU under `precision: mixed`, against float32.

    python -m benchmarks.precision

It needs a processor with bfloat16. The two sides take turns, and each one's best epoch counts,
in processor time.
"""

import time

import numpy as np
import torch

from drsweep.classes import DR_GRADES
from drsweep.config.parse import parse
from drsweep.training.config import RunConfig
from drsweep.training.precision import processor_has_bfloat16
from drsweep.training.trainer import Data, Photos, Trainer

BACKBONES = {"resnet18": 128, "convnext_tiny": 64, "efficientnet_b0": 128, "vit_small_patch16_224": 112}
PHOTOS, EPOCHS = 64, 3


def random_photos(count: int, side: int) -> Photos:
    images = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    return Photos(images, np.arange(count) % 5, np.arange(count).astype(str))


def trainer(backbone: str, precision: str) -> Trainer:
    side, model = BACKBONES[backbone], {"name": "timm", "backbone": backbone, "pretrained": False}
    config = parse(RunConfig, {"model": model, "image_size": side, "batch_size": 32, "precision": precision})
    data = Data(random_photos(PHOTOS, side), random_photos(2, side), random_photos(0, side), DR_GRADES)
    return Trainer(config, data, 0, "qwk", torch.device("cpu"))


def epoch_seconds(run: Trainer) -> float:
    started = time.process_time()
    run.run_epoch()
    return time.process_time() - started


def main() -> None:
    if not processor_has_bfloat16():
        print("This processor has no bfloat16, so `precision: mixed` is float32 here. Nothing is timed.")
        return
    torch.set_num_threads(1)
    for backbone, side in BACKBONES.items():
        runs = [trainer(backbone, precision) for precision in ("float32", "mixed")]
        full, mixed = np.min([[epoch_seconds(run) for run in runs] for _ in range(EPOCHS)], axis=0)
        print(f"{backbone} at {side} px: {PHOTOS / mixed:.0f} photos a second, {full / mixed:.2f}× float32")


if __name__ == "__main__":
    main()
