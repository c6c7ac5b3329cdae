"""The base of every model, built in or a user's own, that stands on a library's backbone."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from drsweep.models.backbone import Backbone
from drsweep.models.base import Model, Pretrained, Task
from drsweep.models.features import Pool
from drsweep.models.libraries import check_timm_name, published_settings
from drsweep.options import option

Channels = float | tuple[float, float, float]

_LARGE_VIT = re.compile(r"vit_(base_patch14|large|huge|giant|gigantic|so400m)_")
_SMALL_VIT, _ITS_BLOCKS = "vit_tiny_patch16_224", 12


@dataclass(frozen=True)
class OnBackbone(Model):
    """The options of a backbone, and `build_backbone`, which a subclass puts under its head.

    Example:
        @register("two_layer_head")
        @dataclass(frozen=True)
        class TwoLayerHead(OnBackbone):
            def build(self, task):
                backbone = self.build_backbone(task)
                head = nn.Sequential(nn.Linear(backbone.width, 64), nn.GELU(), nn.Linear(64, task.outputs))
                return Classifier(backbone, head, self.frozen)
    """

    library: ClassVar[Literal["timm", "torchvision"]] = "timm"
    pools: ClassVar[bool] = True
    """False for a model that reads the backbone's map, and so has no use for `pool`."""

    backbone: str = option("resnet50", "A timm model. `resnet50.a1_in1k` also picks among its weights.")
    pretrained: bool = option(True, "Start from the backbone's published weights, or from `weights`.")
    weights: str | None = option(
        None,
        "Other weights: a file, relative to the sweep file, or a repository as `hf-hub:OWNER/NAME`.",
        in_identity=False,
    )
    mean: Channels | None = option(None, "Subtracted from pixels of 0 to 1, if not as the weights say.")
    std: Channels | None = option(None, "What pixels are then divided by, if not as the weights say.")
    pool: Pool | tuple[Pool, ...] | None = option(
        None, "How features are pooled, if not as the weights say. A list joins several ways."
    )
    levels: int | None = option(
        None, "Pool the features at this many evenly spaced depths, and join them.", ge=2, le=64
    )
    frozen: bool = option(False, "Train the head alone.")
    unfreeze: int | None = option(
        None, "Train only the head and this many of the last blocks.", ge=1, le=10_000
    )
    lora: int | None = option(
        None, "Train adapters of this rank in place of the backbone's weights.", ge=1, le=1024
    )
    drop_path: float | None = option(None, "Chance of skipping a branch of the last block.", ge=0, lt=1)
    head_lr: float | None = option(None, "The head's learning rate, if not the optimizer's.", gt=0, le=1e30)

    def __post_init__(self) -> None:
        if self.weights is not None and not self.pretrained:
            raise ValueError("weights are given, but pretrained is false. Remove one of the two.")
        for other in ("unfreeze", "lora", "drop_path"):
            if self.frozen and getattr(self, other):
                raise ValueError(
                    f"frozen fixes the whole backbone, so it cannot go with {other}. Remove one of the two."
                )
        if not all(0 <= value <= 1 for value in _each_channel(self.mean) or ()):
            raise ValueError("mean must lie between 0 and 1, as pixels do here. Divide it by 255.")
        if not all(1e-3 <= value <= 1 for value in _each_channel(self.std) or ()):
            raise ValueError("std must lie between 0.001 and 1, as pixels run from 0 to 1 here.")
        for other in ("pool", "levels"):
            if getattr(self, other) is not None and not self.pools:
                raise ValueError(f'model "{self.name}" reads the whole map of features. Remove {other}.')
        if isinstance(self.pool, tuple) and not 0 < len(self.pool) == len(set(self.pool)):
            raise ValueError("pool must name at least one of token, mean and max, and none twice.")
        if self.library == "timm":
            check_timm_name(self.backbone)

    def pretrained_weights(self) -> Pretrained | None:
        if not self.pretrained:
            return None
        settled = {*self._settings(), *([] if self.pools else ["pool"])} if self.weights else set()
        return Pretrained(self.library, self.backbone, self.weights, frozenset(settled))

    def restated_defaults(self) -> set[str]:
        published = published_settings(self.library, self.backbone) if self._settings() else {}
        return {
            name for name, value in self._settings().items() if value in (published[name], (published[name],))
        }

    def head_learning_rate(self) -> float | None:
        return self.head_lr

    def miniature(self) -> Self:
        small = replace(self, pretrained=False, weights=None)
        if not _LARGE_VIT.match(self.backbone):  # which would take minutes, or over 4 GB
            return small
        unfreeze, levels = (count and min(count, _ITS_BLOCKS) for count in (self.unfreeze, self.levels))
        return replace(small, backbone=_SMALL_VIT, unfreeze=unfreeze, levels=levels)

    def build_backbone(self, task: Task, pooled: bool = True) -> Backbone:
        """Return the backbone with its weights. It normalises the photos itself, and has a `width`.

        Args:
            task: What `build` was given.
            pooled: Whether it gives N×width features, or else an N×width×H×W map.
        """
        source = Pretrained(self.library, self.backbone)
        if self.levels and not pooled:
            raise ValueError(f'model "{self.name}" reads the last map of features. Remove levels.')
        backbone = Backbone(source, task, pooled, self.drop_path, levels=self.levels, **self._settings())
        if self.unfreeze or self.lora:
            backbone.train_only(self.unfreeze, self.lora)
        return backbone

    def _settings(self) -> dict[str, Any]:
        """Those of `mean`, `std` and `pool` that are given, each as a tuple."""
        pool = (self.pool,) if isinstance(self.pool, str) else self.pool
        settings = {"mean": _each_channel(self.mean), "std": _each_channel(self.std), "pool": pool}
        return {name: value for name, value in settings.items() if value is not None}


def _each_channel(value: Channels | None) -> tuple[float, ...] | None:
    return (value,) * 3 if isinstance(value, int | float) else value
