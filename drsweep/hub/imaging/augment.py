"""The stored variants of a training photo."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, get_args

import numpy as np

from drsweep.digest import digest
from drsweep.hub.imaging.pixels import Pixels, resized, squared

Variant = Literal[
    "zoom_1.2",
    "zoom_1.5",
    "flip_vertical",
    "flip_both",
    "rotate_left",
    "rotate_right",
    "brightness",
    "sharpness",
    "contrast",
    "colour",
    "colour_jitter",
    "gamma",
]
CCTNET12: tuple[Variant, ...] = get_args(Variant)
ORIGINAL = "original"


def variants_of(pixels: Pixels, names: Sequence[str], size: int, seed: str) -> Iterator[Pixels]:
    """Yield a `size`×`size` image for each name. What is random depends on `seed` and the name alone."""
    # Up to twice the size, so that a zoomed variant is as sharp as the original.
    larger = squared(pixels, min(2 * size, max(size, *pixels.shape[:2])))
    for name in names:
        if name == ORIGINAL:
            yield squared(pixels, size)
        else:
            transform = _transforms()[name]
            transform.set_random_seed(int(digest([seed, name]), 16))
            yield resized(np.ascontiguousarray(transform(image=larger)["image"]), size, size)


@cache
def _transforms() -> dict[str, Any]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or the import asks the internet for a newer version
    import albumentations as A  # takes seconds, as it loads torch

    def jitter(**ranges: tuple[float, float]) -> Any:
        unchanged = {"brightness": (1, 1), "contrast": (1, 1), "saturation": (1, 1), "hue": (0, 0)}
        return A.ColorJitter(**(unchanged | ranges), p=1)

    mild = (0.8, 1.2)
    return {
        "zoom_1.2": A.Affine(scale=(1.2, 1.2), p=1),
        "zoom_1.5": A.Affine(scale=(1.5, 1.5), p=1),
        "flip_vertical": A.VerticalFlip(p=1),
        "flip_both": A.Compose([A.VerticalFlip(p=1), A.HorizontalFlip(p=1)]),
        "rotate_left": A.Compose([A.Transpose(p=1), A.VerticalFlip(p=1)]),
        "rotate_right": A.Compose([A.Transpose(p=1), A.HorizontalFlip(p=1)]),
        "brightness": jitter(brightness=(1.15, 1.4)),
        "sharpness": A.Sharpen(alpha=(0.3, 0.6), lightness=(1, 1), p=1),
        "contrast": jitter(contrast=(1.15, 1.4)),
        "colour": jitter(saturation=(0.5, 0.8)),
        "colour_jitter": jitter(brightness=mild, contrast=mild, saturation=mild, hue=(-0.03, 0.03)),
        "gamma": A.RandomGamma(gamma_limit=(115, 150), p=1),
    }
