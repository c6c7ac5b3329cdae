"""The base of every model, built in or a user's own, that stands on a library's backbone."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Model, Pretrained, Task
from drsweep.models.depth import Depths, backbone_depths, layers_within
from drsweep.models.libraries import Headless, check_timm_name
from drsweep.options import option

SMALLEST_PHOTO = {"alexnet": 63, "inception_v3": 75}
"""These papers' baselines have unpadded layers that run out of pixels. Smaller photos are enlarged."""


@dataclass(frozen=True)
class OnBackbone(Model):
    library: ClassVar[Literal["timm", "torchvision"]] = "timm"

    backbone: str = option("resnet50", "A timm model. `resnet50.a1_in1k` also picks among its weights.")
    pretrained: bool = option(True, "Start from the backbone's published weights, or from `weights`.")
    weights: str | None = option(
        None, "A file of weights to use instead, relative to the sweep file.", in_identity=False
    )
    frozen: bool = option(False, "Train the head alone.")
    unfreeze: int | None = option(
        None, "Train only the head and this many of the last blocks.", ge=1, le=10_000
    )
    head_lr: float | None = option(None, "The head's learning rate, if not the optimizer's.", gt=0, le=1e30)

    def __post_init__(self) -> None:
        if self.weights is not None and not self.pretrained:
            raise ValueError("weights are given, but pretrained is false. Remove one of the two.")
        if self.frozen and self.unfreeze:
            raise ValueError(
                "frozen trains the head alone, so it cannot go with unfreeze. Remove one of the two."
            )
        if self.library == "timm":
            check_timm_name(self.backbone)

    def pretrained_weights(self) -> Pretrained | None:
        return Pretrained(self.library, self.backbone, self.weights) if self.pretrained else None

    def head_learning_rate(self) -> float | None:
        return self.head_lr

    def miniature(self) -> Self:
        return replace(self, pretrained=False, weights=None)

    def build_backbone(self, task: Task, pooled: bool = True) -> "Backbone":
        """Photos to N×width features or, unpooled, to an N×width×H×W map. It normalises the photos itself."""
        backbone = Backbone(Pretrained(self.library, self.backbone), task, pooled)
        if self.unfreeze:
            backbone.fix_all_but(self.unfreeze)
        return backbone


class Backbone(Headless):
    def __init__(self, source: Pretrained, task: Task, pooled: bool) -> None:
        side = max(task.image_size, SMALLEST_PHOTO.get(source.backbone.partition(".")[0], 0))
        super().__init__(source, side)
        self._side, self._pooled = side, pooled
        self.fixed_layers: list[nn.Module] = []
        self.open_layers: list[nn.Module] = []
        if task.pretrained:
            self.load_stored(safetensors.torch.load_file(task.pretrained))
        self.width = self._measure_and_trim()

    def forward(self, photos: Tensor) -> Tensor:
        if photos.shape[-1] < self._side:
            photos = functional.interpolate(photos, self._side, mode="bilinear")
        network: Any = self.network
        features: Tensor = (network if self._pooled else network.forward_features)(self.normalize(photos))
        if self._pooled:
            return features
        if features.ndim == 3:  # a ViT's tokens, led by its class token
            patches = features[:, getattr(network, "num_prefix_tokens", 0) :]
            return torch.unflatten(patches, 1, (math.isqrt(patches.shape[1]), -1)).permute(0, 3, 1, 2)
        return features.permute(0, 3, 1, 2) if getattr(network, "output_fmt", "") == "NHWC" else features

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.fixed_layers:
            layer.eval()
        return self

    def blank_photo(self) -> Tensor:
        return self.normalize.mean.new_zeros(1, 3, self._side, self._side)

    def depths(self) -> Depths:
        """Each weight's depth: 1 in the last block, 2 in the one before, and 0 after the blocks."""
        was_training = self.training
        depths = backbone_depths(self.network, lambda: self.eval()(self.blank_photo()))
        self.train(was_training)
        return depths

    def fix_all_but(self, blocks: int) -> None:
        """Makes all that comes before the last blocks a fixed function, batch norm's statistics included."""
        depths = self.depths()
        fixed = {weight for weight, depth in depths.items() if depth > blocks}
        if not fixed:
            count = max(depths.values()) - 1
            raise ValueError(f"unfreeze is {blocks}, and the backbone has {count} blocks after its stem.")
        for weight in fixed:
            weight.requires_grad_(False)
        self.fixed_layers = list(layers_within(self.network, fixed))
        self.open_layers = list(layers_within(self.network, depths.keys() - fixed))
        self.train()

    def _measure_and_trim(self) -> int:
        """The width of the features. Layers that they skip go, as DDP needs a gradient for each weight."""
        with torch.set_grad_enabled(not self._pooled):
            features = self.eval()(torch.zeros(1, 3, self._side, self._side))
        if not self._pooled:
            weights = list(self.network.parameters())
            gradients = torch.autograd.grad(features, weights, torch.ones_like(features), allow_unused=True)
            unused = {weight for weight, gradient in zip(weights, gradients, strict=True) if gradient is None}
            for name, layer in list(self.network.named_children()):
                if (own := set(layer.parameters())) and own <= unused:
                    self.network.set_submodule(name, nn.Identity())
        self.train()
        return int(features.shape[1])
