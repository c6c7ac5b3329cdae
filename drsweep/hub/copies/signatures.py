"""A photo's signature: all that is needed to match it, in about 5 kB, when the photo is not at hand."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drsweep.hub.copies.keypoints import COUNT, KEYPOINT, find_keypoints
from drsweep.hub.copies.patterns import SIDE, format_1_pattern
from drsweep.hub.imaging.pixels import Box, Pixels, resized, shrunk
from drsweep.hub.imaging.surround import Mask, brightness, has_dark_corners, mask_inside_surrounds

DECODE_AT_LEAST = 256
THUMBNAIL = 64
SIGNATURE = np.dtype(
    [
        ("thumbnail", np.uint8, THUMBNAIL * THUMBNAIL // 2),  # four bits a pixel, and 0 off the retina
        ("placement", "<f4", (2, 3)),  # from the thumbnail's pixels to the keypoints'
        ("keypoints", KEYPOINT, COUNT),
        ("colour", np.uint8, 3),
        ("on_black", np.bool_),
        ("format_1_pattern", np.int8, (SIDE, SIDE)),
    ]
)

_MIN_SIDE = 48
_MIN_KEYPOINTS = 6
_WORKING_SIDE = 160
_MIN_CONTRAST = 0.9  # grey levels
_LEVELS = 7  # on each side of zero


def signature(pixels: Pixels) -> bytes:
    """Compute a photo's signature. A tiny or featureless photo, or a page of text, has an empty one."""
    if min(pixels.shape[:2]) < _MIN_SIDE:
        return b""
    small = shrunk(pixels, 2 * _WORKING_SIDE)
    whole_mask = mask_inside_surrounds(small)
    if whole_mask is None:
        whole_mask = np.ones(small.shape[:2], np.uint8)
    retina, mask = _cut_to_working_size(small, whole_mask)
    side = max(mask.shape)
    rim_distance = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, 3), side / 6)
    window = np.clip((rim_distance - max(3, 0.025 * side)) / (0.03 * side), 0, 1)
    inside = (window == 1).astype(np.uint8)
    if min(mask.shape) < _MIN_SIDE // 2 or not inside.any():
        return b""
    detail = _detail(retina, window, rim_distance)
    if detail is None or _is_a_page(small, whole_mask, detail):
        return b""
    keypoints = find_keypoints(detail, inside)
    if np.count_nonzero(keypoints["size"]) < _MIN_KEYPOINTS:
        return b""
    placement = _placement(mask)
    colour = np.rint(cv2.mean(retina, inside)[:3])
    thumbnail = _thumbnail(detail, window, placement)
    fields = thumbnail, placement, keypoints, colour, has_dark_corners(pixels), format_1_pattern(pixels)
    return np.array(fields, SIGNATURE).tobytes()


def thumbnail_of(record: np.void) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Unpack the retina's local contrast, from -1 to 1, and the mask of where the retina is in it."""
    packed = record["thumbnail"]
    levels = np.concatenate([packed >> 4, packed & 15]).reshape(THUMBNAIL, THUMBNAIL)
    inside = levels > 0
    return np.asarray((levels.astype(np.float32) - (_LEVELS + 1)) * inside / _LEVELS, np.float32), inside


def _cut_to_working_size(pixels: Pixels, mask: Mask) -> tuple[Pixels, Mask]:
    x, y, width, height = cv2.boundingRect(mask)
    box = Box(x, y, x + width, y + height)
    retina = shrunk(box.cut(pixels), _WORKING_SIDE)
    return retina, (resized(255 * box.cut(mask), retina.shape[1], retina.shape[0]) > 127).astype(np.uint8)


def _detail(retina: Pixels, window: Any, rim_distance: Any) -> NDArray[np.float32] | None:
    """Return the local contrast in green from -1 to 1, or None if rounding and JPEG explain it all.

    The lighting, the rim and the bright disc look alike in all eyes, so each is played down.
    """
    level = retina[..., 1] + np.float32(16)
    green, sigma = np.log(level), max(window.shape) / 45
    light = cv2.GaussianBlur(green * window, (0, 0), sigma) / (cv2.GaussianBlur(window, (0, 0), sigma) + 1e-6)
    contrast = green - light
    rings = rim_distance.astype(int)  # Graham's filter leaves a bright ring inside the rim
    ring_means = np.bincount(rings.ravel(), contrast.ravel()) / np.maximum(np.bincount(rings.ravel()), 1)
    contrast -= ring_means[rings]
    inside = window == 1
    if np.std((contrast * level)[inside]) < _MIN_CONTRAST:
        return None
    typical = np.abs(contrast[inside]).mean()
    return np.asarray(np.tanh(contrast / (3 * typical)) * window, np.float32)


def _placement(mask: Mask) -> NDArray[np.float64]:
    """Fit the thumbnail to the retina's moments, so that a squeezed copy gives the same thumbnail."""
    moments = cv2.moments(mask)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    radii = 1.9 * np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / moments["m00"])  # a disc's is 2σ
    step = 2 * radii / THUMBNAIL
    return np.column_stack([np.diag(step), centre - step * (THUMBNAIL - 1) / 2])


def _thumbnail(detail: Any, window: Any, placement: Any) -> NDArray[np.uint8]:
    sigma_x, sigma_y = (0.5 * placement.diagonal()).tolist()
    smooth = cv2.GaussianBlur(detail, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    small, weight = (
        cv2.warpAffine(image, placement, (THUMBNAIL,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for image in (smooth, window)
    )
    inside = weight > 0.7
    scale = 2.5 * np.sqrt(np.sum(small**2) / max(1, inside.sum())) + 1e-3
    levels = (np.rint(_LEVELS * np.clip(small / scale, -1, 1)) + _LEVELS + 1) * inside
    upper, lower = levels.astype(np.uint8).reshape(2, -1)
    return np.asarray(upper << 4 | lower, np.uint8)


def _is_a_page(pixels: Pixels, mask: Mask, detail: Any) -> bool:
    """Recognise a screenshot, a chart or a document, where one word can be all that differs.

    `mask` marks what was taken for the retina, and `detail` is the local contrast inside it.
    """
    x, y, width, height = cv2.boundingRect(mask)
    area = cv2.countNonZero(mask)
    if area < 0.35 * mask.size and _marks_outside(pixels, mask) >= 3:
        return True
    columns, rows = x + np.array([0.03, 0.97]) * width, y + np.array([0.03, 0.97]) * height
    is_round = not mask[np.ix_(rows.astype(int), columns.astype(int))].any()
    return not is_round and (_flat_share(pixels, mask) > 0.25 or _ruled_share(detail) > 0.25)


def _marks_outside(pixels: Pixels, mask: Mask) -> int:
    """Return how many small and sharp shapes, such as letters, lie around the mask."""
    edges = cv2.Canny(pixels, 200, 400) * (1 - cv2.dilate(mask, np.ones((15, 15), np.uint8)))
    sides = cv2.connectedComponentsWithStats(edges)[2][1:, 2:4].max(axis=1)
    return int(np.count_nonzero((sides >= 4) & (sides < max(mask.shape) / 6)))


def _flat_share(pixels: Pixels, mask: Mask) -> float:
    """Return the share of the mask that is filled with plain colours."""
    spread: Any = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return float(np.mean(brightness(spread)[mask > 0] == 0))


def _ruled_share(detail: Any) -> float:
    """Measure how far the edges keep to two directions at right angles, as those of text do."""
    doubled = (cv2.Scharr(detail, -1, 1, 0) + np.complex64(1j) * cv2.Scharr(detail, -1, 0, 1)) ** 2
    energy = np.abs(doubled) + 1e-6
    return float(abs(np.sum(doubled**2 / energy)) / energy.sum())
