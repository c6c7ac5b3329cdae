"""An RBF support vector machine that trains in the common loop: random Fourier features, a hinge loss."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from drsweep.models.base import Classifier, Model, Task
from drsweep.options import option, register

MOST_FREQUENCY_VALUES = 1 << 28


@register("rbf_svm")
@dataclass(frozen=True)
class RbfSvm(Model):
    """An approximate RBF SVM for any hub. It needs `loss: hinge`; `weight_decay` is 2/(C·photos)."""

    only_loss: ClassVar[str | None] = "hinge"

    gamma: float = option(10.0, "The kernel is exp(−gamma × mean squared pixel difference).", gt=0, le=1e6)
    features: int = option(4096, "Random Fourier features. More come closer to the kernel.", ge=1, le=1 << 20)

    def build(self, task: Task) -> nn.Module:
        values = 3 * task.image_size**2
        if values * self.features > MOST_FREQUENCY_VALUES:
            raise ValueError("its random frequencies would take over 1 GiB. Lower image_size or features.")
        head = nn.Linear(self.features, task.outputs)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        return Classifier(FourierFeatures(values, self.features, self.gamma), head, frozen=True)


class FourierFeatures(nn.Module):
    """The dot product of two photos' features approximates their kernel (Rahimi and Recht)."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, values: int, features: int, gamma: float) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(values, features) * math.sqrt(2 * gamma / values))
        self.register_buffer("phases", torch.rand(features) * math.tau)

    def forward(self, photos: Tensor) -> Tensor:
        with torch.autocast(photos.device.type, enabled=False):  # 16 bits are too few for a phase
            angles = torch.addmm(self.phases, photos.flatten(1), self.frequencies)
        return angles.cos() * math.sqrt(2 / len(self.phases))
