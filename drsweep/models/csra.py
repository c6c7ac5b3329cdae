"""Class-specific residual attention on any backbone, and the plain heads that it is compared with."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Classifier, Task
from drsweep.models.on_backbone import OnBackbone
from drsweep.options import option, register

TEMPERATURES = {1: (1,), 2: (1, math.inf), 4: (1, 2, 4, math.inf), 6: (1, 2, 3, 4, 5, math.inf)}
MLP_WIDTH = 512


@register("csra")
@dataclass(frozen=True)
class CSRA(OnBackbone):
    """A timm backbone, convolutional or ViT, under a class-specific residual attention head."""

    pools: ClassVar[bool] = False

    backbone: str = option("vit_base_patch16_224", "A timm model. `NAME.TAG` also picks among its weights.")
    head: Literal["csra", "mlp", "linear"] = option("csra", "`mlp` and `linear` read the mean of the map.")
    heads: Literal[1, 2, 4, 6] = option(2, "Attention heads of the `csra` head, each with its temperature.")
    lam: float = option(0.3, "λ, the weight of the attention term in the `csra` head.", ge=0, le=100)

    def build(self, task: Task) -> nn.Module:
        backbone = self.build_backbone(task, pooled=False)
        return Classifier(backbone, self._head(backbone.width, task.outputs), self.frozen)

    def _head(self, width: int, outputs: int) -> nn.Module:
        if self.head == "csra":
            return ResidualAttention(width, outputs, TEMPERATURES[self.heads], self.lam)
        pool = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
        if self.head == "linear":
            return nn.Sequential(*pool, nn.Linear(width, outputs))
        return nn.Sequential(*pool, nn.Linear(width, MLP_WIDTH), nn.ReLU(), nn.Linear(MLP_WIDTH, outputs))


class ResidualAttention(nn.Module):
    """Each head scores every position for every class, and adds λ × its attended score to its mean score."""

    def __init__(self, width: int, outputs: int, temperatures: tuple[float, ...], lam: float) -> None:
        super().__init__()
        self.temperatures, self.lam = temperatures, lam
        self.directions = nn.Parameter(torch.randn(len(temperatures) * outputs, width) / math.sqrt(width))

    def forward(self, features_NCHW: Tensor) -> Tensor:
        # A product for each photo, as a dense layer would first copy the whole map into another order.
        directions = functional.normalize(self.directions, dim=1).expand(len(features_NCHW), -1, -1)
        scores_NKP = torch.bmm(directions, features_NCHW.flatten(2))
        heads = zip(scores_NKP.chunk(len(self.temperatures), dim=1), self.temperatures, strict=True)
        return torch.stack([head.mean(2) + self.lam * _attended(head, t) for head, t in heads]).sum(0)


def _attended(scores_NKP: Tensor, temperature: float) -> Tensor:
    if temperature == math.inf:
        return scores_NKP.amax(2)
    return ((temperature * scores_NKP).softmax(2) * scores_NKP).sum(2)
