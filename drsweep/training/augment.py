"""Online augmentation: whole batches at once, on the device, with its own draw for each photo."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from drsweep.options import option


@dataclass(frozen=True)
class Augment:
    """Random changes to each training photo, drawn afresh every epoch. All are off by default."""

    flips: bool = option(False, "Flip horizontally and vertically, each half of the time.")
    rotation: float = option(0.0, "Rotate by up to this many degrees either way.", ge=0, le=180)
    crop: float = option(0.0, "Cut off up to this share of the side, and enlarge the rest.", ge=0, le=0.9)
    jitter: float = option(0.0, "Scale brightness, contrast and saturation by 1 ± this.", ge=0, le=1)

    @property
    def active(self) -> bool:
        return self != Augment()

    def apply(self, photos: Tensor) -> Tensor:
        """N×3×H×W in 0 to 1, and so is the result."""
        if self.flips:
            for side in (2, 3):
                photos = torch.where(_draw(photos, 1, 1, 1) > 0, photos.flip(side), photos)
        if self.rotation or self.crop:
            photos = self._warped(photos)
        if self.jitter:
            photos = self._jittered(photos)
        return photos.contiguous(memory_format=torch.channels_last)

    def _warped(self, photos: Tensor) -> Tensor:
        angle, size, x, y = _draw(photos, 4).unbind(1)
        angle, side = angle * math.radians(self.rotation), 1 - self.crop * size.abs()
        cos, sin = side * angle.cos(), side * angle.sin()
        matrices = torch.stack([cos, -sin, x * (1 - side), sin, cos, y * (1 - side)], 1).view(-1, 2, 3)
        grid = functional.affine_grid(matrices, list(photos.shape), align_corners=False)
        # The corners take the border's colour, which is black under some recipes and grey under others.
        return functional.grid_sample(photos, grid, padding_mode="border", align_corners=False)

    def _jittered(self, photos: Tensor) -> Tensor:
        brightness, contrast, saturation = (1 + self.jitter * _draw(photos, 3, 1, 1)).chunk(3, 1)
        red, green, blue = photos.chunk(3, 1)
        grey = 0.299 * red + 0.587 * green + 0.114 * blue
        photos = grey.lerp(photos, saturation)
        photos = grey.mean((2, 3), keepdim=True).lerp(photos, contrast)
        return (photos * brightness).clamp_(0, 1)


def _draw(photos: Tensor, *shape: int) -> Tensor:
    """For each photo, numbers between −1 and 1."""
    return photos.new_empty(len(photos), *shape).uniform_(-1, 1)
