"""LeNet-5, a baseline of the hybrid attention paper."""

from dataclasses import dataclass

from torch import nn

from drsweep.models.base import Model, Task
from drsweep.models.layers import ACTIVATIONS, Activation, Normalize
from drsweep.options import option, register


@register("lenet")
@dataclass(frozen=True)
class LeNet(Model):
    """LeNet-5 for colour photos of 16 px or more. Its first dense layer grows with the photo."""

    activation: Activation = option("relu", "The activation throughout.")

    def build(self, task: Task) -> nn.Module:
        activation = ACTIVATIONS[self.activation]
        side = ((task.image_size - 4) // 2 - 4) // 2
        if side < 1:
            raise ValueError("it needs an image_size of 16 or more.")
        return nn.Sequential(
            Normalize(),
            *(nn.Conv2d(3, 6, 5), activation(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), activation(), nn.MaxPool2d(2)),
            nn.Flatten(),
            *(nn.Linear(16 * side * side, 120), activation()),
            *(nn.Linear(120, 84), activation()),
            nn.Linear(84, task.outputs),
        )
