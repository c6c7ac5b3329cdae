"""The papers' stock baselines: a library's network under a new linear classifier."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import nn

from drsweep.models.base import Classifier, Task
from drsweep.models.on_backbone import OnBackbone
from drsweep.options import option, register


@register("timm")
@dataclass(frozen=True)
class Timm(OnBackbone):
    """Any timm model, under a new linear classifier."""

    dropout: float = option(0.0, "Dropout before the classifier.", ge=0, lt=1)
    standardize: bool = option(
        False, "Give each feature mean 0 and variance 1, by batch norm, and start the classifier at zero."
    )

    def build(self, task: Task) -> nn.Module:
        backbone = self.build_backbone(task)
        head = nn.Sequential(nn.Dropout(self.dropout), linear := nn.Linear(backbone.width, task.outputs))
        if self.standardize:
            # Frozen features do not drift, so their statistics are those of all batches so far.
            head.insert(
                0, nn.BatchNorm1d(backbone.width, affine=False, momentum=None if self.frozen else 0.1)
            )
            nn.init.zeros_(linear.weight)
        return Classifier(backbone, head, self.frozen)


@register("torchvision")
@dataclass(frozen=True)
class Torchvision(Timm):
    """The two baselines that timm lacks, under a new linear classifier."""

    library: ClassVar[Literal["timm", "torchvision"]] = "torchvision"

    backbone: Literal["alexnet", "googlenet"] = option("googlenet", "The network.")
