"""Online augmentation: whole batches at once, on the device, with its own draw for each photo."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from drsweep.options import Component, option

_FLIPS, _QUARTER_TURNS = (1, 2), (3, 5)
"""In an orientation, bit 1 flips the rows, bit 2 the columns, and bit 4 then swaps them. Any XOR of a pair's
members is again a flip, or again a turn."""


class Augmentation(Component, kind="augmentation"):
    """The base of an online augmentation of your own. A sweep lists it under `augment.extra`.

    Example:
        @register("noise")
        @dataclass(frozen=True)
        class Noise(Augmentation):
            sd: float = option(0.02, "The noise's standard deviation.", ge=0)

            def apply(self, photos):
                return (photos + self.sd * torch.randn_like(photos)).clamp(0, 1)
    """

    def apply(self, photos: Tensor) -> Tensor:
        """Return the changed photos. They are N×3×H×W in 0 to 1, on the run's device, and keep that shape.

        Draw from the global generators of PyTorch, NumPy or Python, which the run seeds and restores.
        """
        raise NotImplementedError(f'augmentation "{self.name}" has no apply method')


@dataclass(frozen=True)
class Augment:
    """Random changes to each training photo, drawn afresh every epoch. All are off by default."""

    flips: bool = option(False, "Flip horizontally and vertically, each half of the time.")
    quarter_turns: bool = option(False, "Turn by 0, 90, 180 or 270 degrees.")
    rotation: float = option(0.0, "Rotate by up to this many degrees either way.", ge=0, le=180)
    crop: float = option(0.0, "Cut off up to this share of the side, and enlarge the rest.", ge=0, le=0.9)
    jitter: float = option(0.0, "Scale brightness, contrast and saturation by 1 ± this.", ge=0, le=1)
    extra: tuple[Augmentation, ...] = option((), "Plug-in augmentations, applied in turn after those above.")
    mixup: float = option(
        0.0, "Blend each photo with another, by a share from Beta(α, α). This is α.", ge=0, le=100
    )
    cutmix: float = option(
        0.0, "Paste in a box of another photo, with an area from Beta(α, α).", ge=0, le=100
    )

    @property
    def active(self) -> bool:
        return self != Augment()

    @property
    def orientations(self) -> list[int] | None:
        """All the orientations that a photo may get, or None if it may also change in another way."""
        if replace(self, flips=False, quarter_turns=False).active:
            return None
        reached = {0}
        for move in self._moves:
            reached |= {orientation ^ move for orientation in reached}
        return sorted(reached)

    def draw_orientations(self, count: int) -> Tensor:
        """Draws on the host, where stored features can be picked without a wait for the GPU."""
        orientations = torch.zeros(count, dtype=torch.int64)
        for move in self._moves:
            orientations ^= move * (torch.empty(count).uniform_(-1, 1) > 0)
        return orientations

    @property
    def _moves(self) -> tuple[int, ...]:
        return _FLIPS * self.flips + _QUARTER_TURNS * self.quarter_turns

    def apply(self, photos: Tensor) -> Tensor:
        """Makes all changes but for mixing. The photos are N×3×H×W in 0 to 1, and so is the result."""
        if self._moves:
            drawn = self.draw_orientations(len(photos)).to(photos.device, non_blocking=True).view(-1, 1, 1, 1)
            for bit in (1, 2, 4) if self.quarter_turns else (1, 2):
                photos = torch.where(drawn & bit > 0, oriented(photos, bit), photos)
        if self.rotation or self.crop:
            photos = self._warped(photos)
        if self.jitter:
            photos = self._jittered(photos)
        for augmentation in self.extra:
            photos = augmentation.apply(photos)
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


def oriented(photos: Tensor, orientation: int) -> Tensor:
    """N×3×H×W photos in one of their eight orientations. 0 leaves them alone, and 1 to 3 are flips."""
    if sides := [side for bit, side in ((1, 2), (2, 3)) if orientation & bit]:
        photos = photos.flip(sides)
    return photos.transpose(2, 3) if orientation & 4 else photos


def _draw(photos: Tensor, *shape: int) -> Tensor:
    """For each photo, numbers between −1 and 1."""
    return photos.new_empty(len(photos), *shape).uniform_(-1, 1)
