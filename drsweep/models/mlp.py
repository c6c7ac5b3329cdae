"""A multilayer perceptron, a baseline of the hybrid attention paper."""

import math
from dataclasses import dataclass

from torch import nn

from drsweep.models.base import Model, Task
from drsweep.models.layers import ACTIVATIONS, Activation, Normalize
from drsweep.options import option, register

# These undo each activation's slope. Without that, six sigmoid layers give all photos the same output.
GAINS = {"sigmoid": 4.0, "tanh": 1.0, "softsign": 1.0}


@register("mlp")
@dataclass(frozen=True)
class MLP(Model):
    """A multilayer perceptron on the pixels."""

    depth: int = option(6, "Hidden layers.", ge=1, le=64)
    width: int = option(256, "Units in each.", ge=1, le=16_384)
    activation: Activation = option("sigmoid", "Their activation.")

    def build(self, task: Task) -> nn.Module:
        layers: list[nn.Module] = [Normalize(), nn.Flatten()]
        for inputs in [3 * task.image_size**2] + [self.width] * (self.depth - 1):
            hidden = nn.Linear(inputs, self.width)
            nn.init.xavier_uniform_(hidden.weight, GAINS.get(self.activation, math.sqrt(2)))
            nn.init.zeros_(hidden.bias)
            layers += [hidden, ACTIVATIONS[self.activation]()]
        return nn.Sequential(*layers, nn.Linear(self.width, task.outputs))
