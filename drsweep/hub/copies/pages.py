"""Recognising screenshots, charts and documents, which can differ by less than a signature shows."""

from typing import Any

import cv2
import numpy as np

from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.imaging.surround import Mask, brightness


def is_a_page(pixels: Pixels, mask: Mask, detail: Any) -> bool:
    """`mask` marks what was taken for the retina, and `detail` is the local contrast inside it."""
    x, y, width, height = cv2.boundingRect(mask)
    area = cv2.countNonZero(mask)
    if area < 0.35 * mask.size and _marks_outside(pixels, mask) >= 3:
        return True
    columns, rows = x + np.array([0.03, 0.97]) * width, y + np.array([0.03, 0.97]) * height
    is_round = not mask[np.ix_(rows.astype(int), columns.astype(int))].any()
    return not is_round and (_flat_share(pixels, mask) > 0.25 or _ruled_share(detail) > 0.25)


def _marks_outside(pixels: Pixels, mask: Mask) -> int:
    """How many small and sharp shapes, such as letters, lie around the mask."""
    edges = cv2.Canny(pixels, 200, 400) * (1 - cv2.dilate(mask, np.ones((15, 15), np.uint8)))
    sides = cv2.connectedComponentsWithStats(edges)[2][1:, 2:4].max(axis=1)
    return int(np.count_nonzero((sides >= 4) & (sides < max(mask.shape) / 6)))


def _flat_share(pixels: Pixels, mask: Mask) -> float:
    """The share of the mask that is filled with plain colours."""
    spread: Any = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return float(np.mean(brightness(spread)[mask > 0] == 0))


def _ruled_share(detail: Any) -> float:
    """How far the edges keep to two directions at right angles, as text and tables do and vessels do not."""
    doubled = (cv2.Scharr(detail, -1, 1, 0) + np.complex64(1j) * cv2.Scharr(detail, -1, 0, 1)) ** 2
    energy = np.abs(doubled) + 1e-6
    return float(abs(np.sum(doubled**2 / energy)) / energy.sum())
