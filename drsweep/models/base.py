"""What the training loop asks of a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from drsweep.options import Component


class Examples(NamedTuple):
    """A run's training photos, for a model that is fitted to them as it is built."""

    images: NDArray[np.uint8]
    """All of the split, N×H×W×3. It may be a memory map."""
    rows: NDArray[np.int64]
    """Those that this run may learn from."""
    labels: NDArray[np.int64]
    weights: NDArray[np.float64]
    """How much each of `rows` counts in an epoch, by `class_weights` and `oversample`."""


@dataclass(frozen=True)
class Task:
    """What a network is built for.

    Example:
        def build(self, task):
            return nn.Sequential(nn.Flatten(), nn.Linear(3 * task.image_size**2, task.outputs))
    """

    outputs: int
    """How many numbers the loss needs for a photo: usually one for each class."""
    image_size: int
    pretrained: Path | None = None
    """The weights that `Model.pretrained_weights` asked for. None where saved weights will be loaded."""
    examples: Examples | None = field(default=None, compare=False, repr=False)
    """Like `pretrained`, None where saved weights will be loaded."""


@dataclass(frozen=True)
class Pretrained:
    """The weights of a library's backbone: those it publishes, or those in the user's file."""

    library: Literal["timm", "torchvision"]
    backbone: str
    file: str | None = None
    """A path, or a model hub's repository as `hf-hub:OWNER/NAME`."""
    settled: frozenset[str] = frozenset()
    """Which of `mean`, `std` and `pool` the file need not give, as the model has or needs none."""


class Model(Component, kind="model"):
    """The options of a family of networks.

    Example:
        @register("linear")
        @dataclass(frozen=True)
        class Linear(Model):
            def build(self, task):
                return nn.Sequential(nn.Flatten(), nn.Linear(3 * task.image_size**2, task.outputs))
    """

    only_loss: ClassVar[str | None] = None
    """The loss that makes the model what its name says, if there is one."""
    holds_photos: ClassVar[bool] = False
    """Whether training photos can be read from its weights, which must then stay in the store."""

    def build(self, task: Task) -> nn.Module:
        """Return a network from photos (N×3×H×W, RGB in 0 to 1) to N×`task.outputs` logits.

        It may return a tuple of the logits and extra outputs, which reach the loss's `extra_loss`. Raise
        ValueError for options that cannot work, and the trial is recorded as infeasible.
        """
        raise NotImplementedError(f'model "{self.name}" has no build method')

    def pretrained_weights(self) -> Pretrained | None:
        return None

    def head_learning_rate(self) -> float | None:
        """A rate for the network's `head` module, where it differs from the optimizer's."""
        return None

    def miniature(self) -> Self:
        """The same model for a smoke test, which must fetch nothing."""
        return self


class Classifier(nn.Module):
    """A backbone under a head. A frozen backbone is a fixed function, so the loop may store its features.

    Args:
        backbone: A module from photos to features.
        head: A module from those features to the logits. `head_lr` applies to it.
        frozen: Train the head alone, and keep the backbone in eval mode.

    Example:
        Classifier(backbone, nn.Linear(backbone.width, task.outputs), self.frozen)
    """

    def __init__(self, backbone: nn.Module, head: nn.Module, frozen: bool = False) -> None:
        super().__init__()
        self.backbone, self.head, self.frozen = backbone, head, frozen
        if frozen:
            backbone.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            self.backbone.eval()
        return self

    def forward(self, photos: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(photos))
        return logits
