"""The pattern of a photo: the lowest frequencies of its vessels, which saving it again hardly changes."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drsweep.hub.imaging.pixels import Pixels, resized

SIDE = 24
FORMAT_1 = np.dtype([("pattern", np.int8, (SIDE, SIDE)), ("colour", np.uint8, 3)])
"""The whole signature in the ledgers of stores in format 1."""

_THUMBNAIL = 64

Patterns = NDArray[np.int8]
"""N × SIDE × SIDE."""


def pattern_of(detail: Any) -> NDArray[np.int8]:
    spectrum = cv2.dct(detail.astype(np.float32))[:SIDE, :SIDE]
    pattern = np.clip(np.rint(spectrum * 24 / max(float(spectrum.std()), 1e-2)), -127, 127)
    return np.asarray(pattern, np.int8)


def format_1_pattern(pixels: Pixels) -> NDArray[np.int8]:
    """Return the pattern as ledgers in format 1 hold it, for a black surround. It must not change."""
    retina, window = _retina(pixels), _window()
    green = np.log(retina[..., 1] + 16)
    # The rim, the lighting and the bright disc look alike in all photos, so each is played down.
    light = cv2.GaussianBlur(green * window, (0, 0), 1.5) / (cv2.GaussianBlur(window, (0, 0), 1.5) + 1e-6)
    typical = np.median(np.abs(green - light)[window > 0.5]) + 1e-3
    return pattern_of(np.tanh((green - light) / (3 * typical)) * window)


def correlation(first: Patterns, second: Patterns) -> NDArray[np.float64]:
    """Correlate the patterns row by row, taking the best of the eight flips and quarter turns."""
    # The sums are of small integers, so they are exact in float32 and the same on every machine.
    left, right = first.astype(np.float32), second.astype(np.float32)
    products = np.stack([left * right, left * right.transpose(0, 2, 1)], axis=1)
    flips = np.stack([np.ones(SIDE), (-1) ** np.arange(SIDE)]).astype(np.float32)  # odd frequencies negate
    best = (flips @ products @ flips.T).max(axis=(1, 2, 3))
    energy = (left * left).sum(axis=(1, 2)).astype(np.float64) * (right * right).sum(axis=(1, 2))
    return np.asarray(best / np.sqrt(np.maximum(energy, 1)))


def _retina(pixels: Pixels) -> Any:
    """Place the retina on a small square by its moments, as a small copy's box is off by a pixel."""
    frame = resized(pixels, 4 * _THUMBNAIL, 4 * _THUMBNAIL).astype(np.float32)
    light = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) @ np.ones(3, np.float32)
    usual = np.median(light[light >= 0.99 * light.mean()])
    moments = cv2.moments(np.clip((light / usual - 0.15) / 0.3, 0, 1))
    area = moments["m00"]
    centre = 2 * np.array([moments["m10"], moments["m01"]]) / area + 0.5
    radii = 4 * np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / area)  # a disc's radius is 2σ
    step = radii / _THUMBNAIL
    double = cv2.warpAffine(
        frame,
        np.column_stack([np.diag(step), centre - step * (_THUMBNAIL - 0.5)]),
        (2 * _THUMBNAIL, 2 * _THUMBNAIL),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(double, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)


@cache
def _window() -> Any:
    axis = np.linspace(-1, 1, _THUMBNAIL)
    return np.clip((0.92 - np.hypot(axis[:, None], axis)) / 0.12, 0, 1).astype(np.float32)
