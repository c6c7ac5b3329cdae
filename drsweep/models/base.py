"""What the training loop asks of a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from torch import Tensor, nn

from drsweep.options import Component


@dataclass(frozen=True)
class Task:
    """What a network is built for."""

    outputs: int
    """One for each class, or a single one for regression."""
    image_size: int
    pretrained: Path | None = None
    """The weights that `Model.pretrained_weights` asked for. None where saved weights will be loaded."""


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
    """The options of a family of networks."""

    only_loss: ClassVar[str | None] = None
    """The loss that makes the model what its name says, if there is one."""

    def build(self, task: Task) -> nn.Module:
        """A network from photos (N×3×H×W, RGB in 0 to 1) to N×outputs logits."""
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
    """A backbone under a head. A frozen backbone is a fixed function, so the loop may store its features."""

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
