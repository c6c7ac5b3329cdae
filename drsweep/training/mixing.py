"""Mixup (Zhang et al.) and CutMix (Yun et al.), drawn as timm draws them: once for a batch.

timm's own class mixes the photos of one pass, and gives soft labels. Here a photo's partner comes from the
whole batch, so that neither `micro_batch` nor the number of workers matters, and the two labels' losses are
mixed, which serves every loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from drsweep.training.augment import Augment


@dataclass(frozen=True)
class Mix:
    share: float
    """How much of a mixed photo is its own, and not its partner's. The papers call it λ."""
    box: tuple[slice, slice] | None = None
    """CutMix's rows and columns."""

    def of(self, photos: Tensor, partners: Tensor) -> Tensor:
        if self.box is None:
            return partners.lerp(photos, self.share)
        mixed = photos.clone()
        mixed[..., *self.box] = partners[..., *self.box]
        return mixed


def draw_mix(augment: Augment, side: int, key: Sequence[int]) -> Mix | None:
    """With both mixup and CutMix, each takes half of the batches. All workers draw the same from one key."""
    if not (augment.mixup or augment.cutmix):
        return None
    random = np.random.default_rng(key)
    if not augment.cutmix or (augment.mixup and random.random() < 0.5):
        return Mix(random.beta(augment.mixup, augment.mixup))
    half = int(side * math.sqrt(1 - random.beta(augment.cutmix, augment.cutmix))) // 2
    centre = random.integers(side, size=2).tolist()
    rows, columns = (slice(max(middle - half, 0), min(middle + half, side)) for middle in centre)
    return Mix(1 - (rows.stop - rows.start) * (columns.stop - columns.start) / side**2, (rows, columns))
