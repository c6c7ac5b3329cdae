"""Keypoints of a photo, and the turn, flip and zoom that carry one photo's keypoints onto another's."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

COUNT = 112
KEYPOINT = np.dtype(
    [
        ("code", "<u8", 2),  # the signs of the 128 lowest frequencies of the patch around it
        ("place", np.uint8, 2),
        ("size", np.uint8),  # in sixteenths of a pixel, and 0 where a photo has fewer than COUNT
        ("angle", np.uint8),  # in 256ths of a turn
        ("mirrored", np.bool_),
    ]
)
SAME_PATCH = 34
"""The most bits in which two codes of one patch differ. Unrelated patches differ in about 64."""

_PATCH = 20
_PATCH_RADIUS = 4  # in keypoint sizes
_MAX_SIZE = 12
_TOLERANCE = 2.0  # pixels

Keypoints = NDArray[np.void]


class Fit(NamedTuple):
    matrix: NDArray[np.float64]
    """3 × 3, from the first photo's pixels to the second's."""
    inliers: int


def find_keypoints(detail: NDArray[np.float32], allowed: NDArray[np.uint8]) -> Keypoints:
    """Find the strongest SIFT keypoints of an image from -1 to 1, with codes that no turn changes."""
    detector = cv2.SIFT.create(contrastThreshold=0.02, edgeThreshold=12, enable_precise_upscale=True)
    found = detector.detect(np.rint(127.5 + 127 * detail).astype(np.uint8), allowed)
    # SIFT repeats a keypoint for each of its angles, which are not used here.
    rows = sorted({(*point.pt, point.size, point.response) for point in found if point.size <= _MAX_SIZE})
    keypoints = np.zeros(COUNT, KEYPOINT)
    if not rows:
        return keypoints
    x, y, size, response = np.array(rows).T
    height, width = detail.shape
    # The middle counts for more, as a zoomed copy keeps nothing else.
    off_centre = np.hypot(x - width / 2, y - height / 2) / (max(width, height) / 2)
    strongest = np.argsort(-response * np.sqrt(size) * (1 - 0.6 * off_centre**2), kind="stable")[:COUNT]
    x, y, size = x[strongest], y[strongest], size[strongest]
    smooth = cv2.GaussianBlur(detail, (0, 0), 0.8)
    angle = _main_directions(_patches(smooth, x + 1j * y, 0.7 * size))
    _, window, cosines = _patch_geometry()
    spectra = cosines @ (_patches(smooth, x + 1j * y, size * np.exp(1j * angle)) * window) @ cosines.T
    # Each patch is flipped along each axis so that its first wave there is positive.
    backwards, upside_down = spectra[:, 0, 1] < 0, spectra[:, 1, 0] < 0
    spectra[backwards, :, 1::2] *= -1
    spectra[upside_down, 1::2] *= -1
    kept = keypoints[: len(strongest)]
    signs = np.ascontiguousarray(spectra.reshape(len(kept), -1)[:, _lowest_frequencies()] > 0)
    kept["code"] = np.packbits(signs, axis=1).view("<u8")
    kept["place"] = np.rint(np.column_stack([x, y]))
    kept["size"] = np.rint(16 * size)
    kept["angle"] = np.rint(angle * 128 / np.pi + 128 * backwards) % 256
    kept["mirrored"] = backwards != upside_down
    return keypoints


def differing_bits(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> Any:
    return np.bitwise_count(first[..., 0] ^ second[..., 0]) + np.bitwise_count(first[..., 1] ^ second[..., 1])


def agree(first: Keypoints, second: Keypoints, other_first: Keypoints, other_second: Keypoints) -> Any:
    """Return whether the motion that one pair of keypoints implies also fits another, distant pair."""
    mirrored = first["mirrored"] != second["mirrored"]
    alike = mirrored == (other_first["mirrored"] != other_second["mirrored"])
    factor, other_factor = (
        _axes(after) / _mirror(_axes(before), mirrored)
        for before, after in ((first, second), (other_first, other_second))
    )
    step = _places(other_second) - _places(second)
    expected = factor * _mirror(_places(other_first) - _places(first), mirrored)
    fits = np.abs(expected - step) < _TOLERANCE + 0.25 * np.abs(step)
    return alike & fits & (np.abs(other_factor / factor - 1) < 0.35) & (np.abs(step) > 3 * _TOLERANCE)


def fit_keypoints(first: Keypoints, second: Keypoints) -> Fit | None:
    """Fit a similarity transform, mirrored or not, to the keypoints with matching codes, by RANSAC."""
    first, second = first[first["size"] > 0], second[second["size"] > 0]
    distances = differing_bits(first["code"][:, None], second["code"])
    close = distances.min(axis=1) <= SAME_PATCH
    first, second = first[close], second[distances.argmin(axis=1)[close]]
    flips = first["mirrored"] != second["mirrored"]
    mirrored = 2 * flips.sum() > len(flips)
    before, after = (points["place"][flips == mirrored].astype(np.float32) for points in (first, second))
    if len(before) < 3:
        return None
    mirror = np.array([1, -1 if mirrored else 1, 1], np.float32)
    matrix, inliers = cv2.estimateAffinePartial2D(
        before * mirror[:2], after, ransacReprojThreshold=_TOLERANCE, maxIters=200
    )
    if matrix is None:
        return None
    return Fit(np.vstack([matrix * mirror, (0, 0, 1)]), len(set(map(bytes, after[inliers[:, 0] > 0]))))


def _places(keypoints: Keypoints) -> Any:
    return keypoints["place"][:, 0] + np.complex64(1j) * keypoints["place"][:, 1]


def _axes(keypoints: Keypoints) -> Any:
    return keypoints["size"] * np.exp(np.complex64(1j * np.pi / 128) * keypoints["angle"])


def _mirror(points: Any, mirrored: Any) -> Any:
    return np.where(mirrored, points.conj(), points)


def _patches(image: Any, places: Any, axes: Any) -> Any:
    """Return the patch around each keypoint, taken along its own axis and at its own size."""
    steps = (_PATCH_RADIUS * axes).astype(np.complex64)[:, None, None]
    points = places.astype(np.complex64)[:, None, None] + steps * _patch_geometry()[0]
    none: Any = None
    patches = cv2.remap(image, points.view(np.float32).reshape(-1, _PATCH, 2), none, cv2.INTER_LINEAR)
    return patches.reshape(-1, _PATCH, _PATCH)


def _main_directions(patches: Any) -> Any:
    """Return the angle of each patch's structure tensor, which is steadier on vessels than SIFT's."""
    gradients = np.gradient(patches, axis=2) + np.complex64(1j) * np.gradient(patches, axis=1)
    weights = np.clip(1 - np.abs(_patch_geometry()[0]) ** 2, 0, 1)
    return np.angle((gradients**2 * weights).sum(axis=(1, 2))) / 2


@cache
def _patch_geometry() -> tuple[Any, Any, Any]:
    axis = (np.arange(_PATCH) + 0.5) / _PATCH
    grid = (2 * axis - 1) + 1j * (2 * axis[:, None] - 1)
    window = np.clip((1.15 - np.abs(grid)) / 0.4, 0, 1)
    # The keypoint's own blob is much the same in every patch.
    window *= np.clip(np.abs(grid) / 0.3, 0.2, 1)
    return (
        grid.astype(np.complex64),
        window.astype(np.float32),
        np.cos(np.pi * np.arange(_PATCH)[:, None] * axis, dtype=np.float32),
    )


@cache
def _lowest_frequencies() -> Any:
    """Return where the 128 lowest lie in a flat spectrum, without the three whose sign says nothing."""
    waves = np.arange(_PATCH)
    return np.argsort(np.hypot(waves[:, None], waves).ravel(), kind="stable")[3:131]
