"""The test that confirms a match: laid over each other, two thumbnails must agree in their fine detail."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from drsweep.hub.copies.signatures import THUMBNAIL, thumbnail_of

Matrix = NDArray[np.float64]
"""3 × 3, from the first thumbnail's pixels to the second's."""

_TILES = 4
_MIN_OVERLAP = 0.22  # of the thumbnail
_REFINEMENT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 1e-3)


class Agreement(NamedTuple):
    overall: float = 0.0
    """The correlation of the fine detail, where the two overlap."""
    worst_tile: float = 0.0
    """The same in the part of the overlap where it is lowest."""
    middle: float = 0.0
    """The same in the middle. A rim that was taken for retina lies outside it, and all eyes share that."""
    drift: float = np.inf
    """How far the proposed alignment had to slide, or its rim to turn, in the thumbnail's pixels."""


def between_thumbnails(first: np.void, second: np.void, between_keypoints: Matrix) -> Matrix:
    before, after = (np.vstack([record["placement"], (0, 0, 1)]) for record in (first, second))
    return np.asarray(np.linalg.solve(after, between_keypoints @ before))


def best_flip_or_turn(first: np.void, second: np.void) -> Matrix:
    """Return the one of the eight flips and quarter turns under which the thumbnails correlate best."""
    still, moving = thumbnail_of(first)[0], thumbnail_of(second)[0]
    last = THUMBNAIL - 1
    options = [
        (np.vdot(still, image[::down, ::across]), swapped, across, down)
        for swapped, image in enumerate((moving, moving.T))
        for across in (1, -1)
        for down in (1, -1)
    ]
    _, swapped, across, down = max(options)
    rows = [(across, 0, last * (across < 0)), (0, down, last * (down < 0))]
    return np.array([*(rows[::-1] if swapped else rows), (0, 0, 1)], float)


def agreement(first: np.void, second: np.void, matrix: Matrix) -> Agreement:
    """Refine the proposed alignment by enhanced correlation (ECC), and compare what then overlaps."""
    magnification = abs(np.linalg.det(matrix))
    if not 1 / 9 < magnification < 9:
        return Agreement()
    if magnification < 1:  # compare on the coarser grid, as the other has detail that this one lacks
        first, second, matrix = second, first, np.asarray(np.linalg.inv(matrix), float)
    (still, still_inside), (moving, moving_inside) = thumbnail_of(first), thumbnail_of(second)
    moving_mask = moving_inside.astype(np.uint8)
    refined: Any = matrix[:2].astype(np.float32)
    try:
        cv2.findTransformECC(still, moving, refined, cv2.MOTION_AFFINE, _REFINEMENT, moving_mask, 3)
    except cv2.error:  # OpenCV's way to say that the two do not correlate
        return Agreement()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved, moved_inside = (
        cv2.warpAffine(x, refined, still.shape, flags=flags) for x in (moving, moving_mask)
    )
    overlap = cv2.erode(moved_inside.astype(np.uint8) & still_inside, np.ones((3, 3), np.uint8))
    if overlap.mean() < _MIN_OVERLAP:
        return Agreement()
    left, right = _fine(still) * overlap, _fine(moved) * overlap
    shared, both_left, both_right, covered = (
        cv2.resize(np.asarray(values, np.float32), (_TILES, _TILES), interpolation=cv2.INTER_AREA)
        for values in (left * right, left * left, right * right, overlap)
    )
    overall, middle = (
        float(shared[part].sum() / np.sqrt(both_left[part].sum() * both_right[part].sum() + 1e-12))
        for part in (np.s_[:, :], np.s_[1:-1, 1:-1])
    )
    # A tile with no vessels holds only noise, which need not agree.
    floor = 0.5 * covered * (both_left + both_right).sum() / covered.sum() + 1e-9
    tiles = (2 * shared + floor) / (both_left + both_right + floor)
    worst_tile = tiles[covered >= min(0.3, covered.max())].min()
    return Agreement(overall, float(worst_tile), middle, _drift(matrix, refined))


def _drift(proposed: Matrix, refined: Any) -> float:
    """Measure the refinement in pixels, but for its scale, as a small copy's rim is uncertain."""
    change = np.linalg.solve(proposed, np.vstack([refined, (0, 0, 1)])) - np.eye(3)
    radius = (THUMBNAIL - 1) / 2
    return float(
        max(np.hypot(*change[:2] @ (radius, radius, 1)), radius * abs(change[0, 1] - change[1, 0]) / 2)
    )


def _fine(thumbnail: Any) -> Any:
    """Keep the band of single vessels, as broader shapes are alike in different eyes."""
    return cv2.GaussianBlur(thumbnail, (0, 0), 0.6) - cv2.GaussianBlur(thumbnail, (0, 0), 1.2)
