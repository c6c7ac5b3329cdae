"""Small photos, models and runs that the tests of models and training share."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from drsweep.classes import DR_GRADES
from drsweep.config.parse import parse
from drsweep.models import Model
from drsweep.training.config import RunConfig
from drsweep.training.sections import FeatureCache
from drsweep.training.trainer import Data, Photos, Trainer

torch.set_num_threads(1)  # on tensors this small, threads only wait for each other

CPU = torch.device("cpu")
SIDE = 16
TINY_VIT = {"backbone": "test_vit", "pretrained": False}
TINY_RESNET = {"backbone": "test_resnet", "pretrained": False}

# Nothing in these is random once they are built.
FAMILIES = {
    "cct": {"name": "cct", "dropout": 0, "stochastic_depth": 0},
    "csra": {"name": "csra", **TINY_VIT},
    "hybrid_attention": {"name": "hybrid_attention", "depth": 2, "width": 8},
    "vmamba": {"name": "vmamba", "depths": [1, 1], "widths": [8, 16], "state_size": 2, "stochastic_depth": 0},
    "timm": {"name": "timm", **TINY_RESNET},
    "torchvision": {"name": "torchvision", "pretrained": False},
    "lenet": {"name": "lenet"},
    "mlp": {"name": "mlp", "width": 32},
    "rbf_svm": {"name": "rbf_svm", "features": 256},
}
RECIPE = {
    "grad_clip": 0.5,
    "ema": 0.8,
    "optimizer": {"name": "timm", "kind": "lars", "lr": 0.05, "layer_decay": 0.7},
    "augment": {"mixup": 1, "cutmix": 1},
    "class_weights": [1, 2, 3, 4, 5],
}


def photos(count, seed, side=SIDE):
    """Noise that brightens with the grade."""
    labels = np.arange(count) % 5
    noise = np.random.default_rng(seed).integers(0, 170, (count, side, side, 3))
    images = (noise + 20 * labels[:, None, None, None]).astype(np.uint8)
    images.flags.writeable = False
    return Photos(images, labels, np.array([f"{seed}-{row}" for row in range(count)]))


def toy_data(train=25, val=11, test=7, side=SIDE, cache=None):
    splits = photos(train, 0, side), photos(val, 1, side), photos(test, 2, side)
    return Data(*splits, DR_GRADES, cache and FeatureCache(cache, splits))


def configured(**options):
    return parse(RunConfig, {"model": "lenet", "image_size": SIDE, "epochs": 2, "batch_size": 8} | options)


def family_options(family):
    loss = "hinge" if family == "rbf_svm" else "cross_entropy"
    return {"model": FAMILIES[family], "loss": loss, "image_size": 32}


def trainer(data=None, seed=0, objective="qwk", pretrained=None, **options):
    config = configured(**options)
    return Trainer(config, data or toy_data(side=config.image_size), seed, objective, CPU, pretrained)


@dataclass(frozen=True)
class Unregistered(Model):
    name, version = "mine", "digest"

    def build(self, task):
        return self.make(task)


class DeeplySupervised(torch.nn.Module):
    def __init__(self, task):
        super().__init__()
        self.main, self.side = (
            torch.nn.Linear(3 * task.image_size**2, task.outputs),
            torch.nn.Linear(3, task.outputs),
        )

    def forward(self, photos):
        return self.main(photos.flatten(1)), self.side(photos.mean((2, 3)))


def own_trainer(make, seed=0, **options):
    """A run of the network that `make(task)` builds."""
    model = type("Own", (Unregistered,), {"make": staticmethod(make)})()
    return Trainer(replace(configured(**options), model=model), toy_data(), seed, "qwk", CPU)


def finish(run):
    while not run.finished:
        run.run_epoch()
    return run


def trained(*arguments, **options):
    return finish(trainer(*arguments, **options))


def losses(run):
    return [epoch.loss for epoch in run.history]
