"""Telling the retina from what lies around it: black, Graham's grey, a white page, or one inside another."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]
"""H × W: 1 on the retina, and 0 around it."""

_DARK = 48  # a sensor's glow stays below this
_LIGHT = 180  # white stays above this when a copy is recoloured
_MAX_LAYERS = 3  # as in a turned copy: black corners, a white margin, a black frame


def brightness(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return each pixel's brightest channel."""
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def has_dark_corners(pixels: NDArray[np.uint8]) -> bool:
    return _corner_level(brightness(pixels)) <= _DARK


def mask_on_black(pixels: NDArray[np.uint8]) -> Mask:
    """Return the convex hull of the largest lit region.

    Otsu's threshold parts the bright and the dim half of an unevenly lit retina. This one sits just above
    the black surround, and is taken on the brightest channel.
    """
    light = brightness(pixels)
    surround = min(_corner_level(light), 30)  # brighter corners are retina: there is no surround
    hull = _largest_hull(_lit(light, surround, light[::4, ::4]))
    return np.ones_like(light) if _is_a_glint(hull) else hull


def mask_inside_surrounds(pixels: NDArray[np.uint8]) -> Mask | None:
    """Return what is left when each flat colour is peeled off the edge in turn, or None if there is none."""
    region: Mask = np.ones(pixels.shape[:2], np.uint8)
    peeled: list[Any] = []
    for _ in range(_MAX_LAYERS):
        # Two layers blend where they meet, so the next one is looked for a little further in.
        inner: Any = cv2.erode(region, np.ones((7, 7), np.uint8)) if peeled else region
        colour = _edge_colour(pixels, inner, peeled[-1] if peeled else None)
        if colour is None or _is_a_glint(hull := _inside(pixels, inner, colour)):
            break
        if not peeled or hull.sum() < 0.97 * inner.sum():  # or else that colour was the retina's own rim
            region = hull
        peeled.append(colour)
    return region if peeled else None


def _edge_colour(pixels: Any, region: Any, outer_colour: Any) -> Any:
    """Return the flat colour along the region's edge, if it has one that differs from the layer around it."""
    core = cv2.erode(region, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    edge = pixels[region > core].astype(np.int16)
    candidates = edge[(np.ptp(edge, axis=1) <= 12) | (edge.min(axis=1) >= _LIGHT)]
    if outer_colour is not None:
        candidates = candidates[np.abs(candidates - outer_colour).max(axis=1) > _DARK]
    if len(candidates):
        levels = candidates[:, 1]
        commonest = np.convolve(np.bincount(levels, minlength=256), (1, 2, 3, 2, 1), "same").argmax()
        flat = candidates[np.abs(levels - commonest) <= 3]
        if len(flat) >= 0.04 * len(edge):  # a zoomed retina leaves only the corners
            return np.median(flat, axis=0)
    if outer_colour is None:  # a tinted page has to go all the way round, or it may be retina
        tint = np.median(edge, axis=0)
        if np.mean(np.abs(edge - tint).max(axis=1) <= 3) > 0.7:
            return tint
    return None


def _inside(pixels: Any, region: Any, colour: Any) -> Mask:
    """Return the hull of the largest part of the region that is not of that colour."""
    if colour.max() <= _DARK:
        light = brightness(pixels)
        return _largest_hull(_lit(light, colour.max(), light[region > 0][::7]) & region)
    surround: Any = (*colour.tolist(), 0)
    differs = brightness(np.asarray(cv2.absdiff(pixels, surround), np.uint8))
    if colour.min() >= _LIGHT:
        return _largest_hull(cv2.medianBlur((differs > 24).astype(np.uint8), 3) & region)
    hull = _largest_hull(_closed(differs > 6) & region)
    if hull.any() and np.abs(np.median(pixels[hull > 0][::7], axis=0) - colour).max() < 24:
        # Graham's filter leaves the retina as grey as its surround, with a dark halo outside the rim.
        brighter = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > colour.mean() + 4
        return _largest_hull(_closed(brighter) & hull)
    return hull


def _closed(marked: Any) -> Any:
    """Join scattered marks into one patch, and remove lone specks."""
    side = 2 * (max(marked.shape) // 40) + 1
    patch = cv2.morphologyEx(marked.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    return cv2.medianBlur(patch, 3)


def _corner_level(light: Any) -> float:
    return float(np.sort(light[[0, 0, -1, -1], [0, -1, 0, -1]])[1])


def _lit(light: Any, surround: float, sample: Any) -> Any:
    threshold = surround + max(4, 0.1 * (float(np.percentile(sample, 75)) - surround))
    return cv2.medianBlur((light > threshold).astype(np.uint8), 3)


def _largest_hull(marked: Any) -> Mask:
    contours, _ = cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros(marked.shape, np.uint8)
    if contours:
        cv2.fillConvexPoly(hull, cv2.convexHull(max(contours, key=cv2.contourArea)), (1,))
    return hull


def _is_a_glint(hull: Mask) -> bool:
    return bool(min(cv2.boundingRect(hull)[2:]) < min(hull.shape) / 4)
