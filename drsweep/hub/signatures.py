"""A short signature of a photo's vessel pattern, and a search for copies that takes near-linear time."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drsweep.hub.pixels import Pixels, retina_box

SIDE = 24
DECODE_AT_LEAST = 256
SAME_PHOTO = 0.92
"""The correlation from which two signatures are one photo. docs/hubs.md has the evidence."""

_THUMBNAIL = 64
_CODE_BYTES = 64
_ORDERINGS = 48
_NEIGHBOURS = 8
_MAX_DIFFERING_BITS = 0.3 * 8 * _CODE_BYTES
_BLOCK = 4096

Signatures = NDArray[np.int8]
"""N × SIDE × SIDE."""


def signature(pixels: Pixels) -> bytes:
    """The low frequencies of the retina's local contrast. Size, border and exposure hardly change them."""
    green = retina_box(pixels).cut(pixels)[..., 1].astype(np.float32)
    thumbnail = np.log(cv2.resize(green, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA) + 16)
    window = _window()
    # The rim, the lighting and the bright disc look alike in all photos, so each is played down.
    light = cv2.GaussianBlur(thumbnail * window, (0, 0), 1.5) / (cv2.GaussianBlur(window, (0, 0), 1.5) + 1e-6)
    detail = thumbnail - light
    typical = np.median(np.abs(detail[window > 0.5])) + 1e-3
    spectrum = cv2.dct((np.tanh(detail / (3 * typical)) * window).astype(np.float32))[:SIDE, :SIDE]
    scaled = spectrum * 24 / max(float(spectrum.std()), 1e-2)
    return np.asarray(np.clip(np.rint(scaled), -127, 127), np.int8).tobytes()


@cache
def _window() -> Any:
    axis = np.linspace(-1, 1, _THUMBNAIL)
    return np.clip((0.92 - np.hypot(axis[:, None], axis)) / 0.12, 0, 1).astype(np.float32)


def as_array(signatures: list[bytes]) -> Signatures:
    return np.frombuffer(b"".join(signatures), np.int8).reshape(-1, SIDE, SIDE)


def similarity(first: Signatures, second: Signatures) -> NDArray[np.float64]:
    """Row by row, the best correlation over the eight ways to flip and turn a photo."""
    # The sums are of small integers, so they are exact in float32 and the same on every machine.
    left, right = first.astype(np.float32), second.astype(np.float32)
    products = np.stack([left * right, left * right.transpose(0, 2, 1)], axis=1)
    flips = np.stack([np.ones(SIDE), (-1) ** np.arange(SIDE)]).astype(np.float32)  # odd frequencies negate
    best = (flips @ products @ flips.T).max(axis=(1, 2, 3))
    energy = (left * left).sum(axis=(1, 2)).astype(np.float64) * (right * right).sum(axis=(1, 2))
    return np.asarray(best / np.sqrt(np.maximum(energy, 1)))


def similar_pairs(signatures: Signatures) -> NDArray[np.int64]:
    """M × 2 row numbers, which link the copies of each photo."""
    count = len(signatures)
    if count < 2:
        return np.empty((0, 2), np.int64)
    pairs = np.stack(np.divmod(np.unique(np.concatenate(list(_candidates(signatures)))), count), axis=1)
    blocks = np.array_split(pairs, len(pairs) // _BLOCK + 1)
    same = [similarity(signatures[block[:, 0]], signatures[block[:, 1]]) >= SAME_PHOTO for block in blocks]
    return pairs[np.concatenate(same)]


def _candidates(signatures: Signatures) -> Iterator[NDArray[np.int64]]:
    """Pairs, as first × N + second, that come close when their codes are sorted in some order of bytes."""
    codes = _codes(signatures)
    random = np.random.default_rng(0)
    for _ in range(_ORDERINGS):
        key = np.ascontiguousarray(codes[:, random.permutation(_CODE_BYTES)[:8]]).view(">u8")[:, 0]
        order = np.argsort(key.astype(np.uint64), kind="stable")
        words = np.ascontiguousarray(codes[order].view(np.uint64).T)
        for gap in range(1, _NEIGHBOURS + 1):
            differing = np.bitwise_count(words[:, gap:] ^ words[:, :-gap]).sum(axis=0, dtype=np.uint16)
            close = np.flatnonzero(differing <= _MAX_DIFFERING_BITS)
            first, second = order[close], order[close + gap]
            yield np.minimum(first, second) * len(codes) + np.maximum(first, second)


def _codes(signatures: Signatures) -> NDArray[np.uint8]:
    """Signs of random projections of features that no flip or quarter turn changes."""
    blocks = np.array_split(signatures, len(signatures) // _BLOCK + 1)
    centre = np.rint(
        sum(_unoriented(block).sum(axis=0, dtype=np.float64) for block in blocks) / len(signatures)
    )
    planes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (SIDE * SIDE, 8 * _CODE_BYTES))
    centred = (_unoriented(block) - centre.astype(np.float32) for block in blocks)
    return np.concatenate([np.packbits(block @ planes > 0, axis=1) for block in centred])


def _unoriented(signatures: Signatures) -> NDArray[np.float32]:
    sizes = np.abs(signatures.astype(np.float32))
    turned = sizes.transpose(0, 2, 1)
    upper = np.triu(np.ones((SIDE, SIDE), bool))
    return np.where(upper, np.maximum(sizes, turned), np.minimum(sizes, turned)).reshape(len(sizes), -1)
