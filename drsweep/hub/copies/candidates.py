"""The pairs of photos that are worth comparing, found by sorting so that the cost grows nearly linearly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drsweep.hub.copies.keypoints import COUNT, Keypoints, agree, differing_bits
from drsweep.hub.copies.patterns import SIDE, Patterns, correlation

_CODE_BYTES = 64
_ORDERINGS = 48
_NEIGHBOURS = 8
_MAX_DIFFERING_BITS = 0.33 * 8 * _CODE_BYTES
_BLOCK = 4096

_HASHINGS = 64
_CLOSE_CODES = 26  # differing bits


def pairs_by_pattern(patterns: Patterns, at_least: float) -> list[tuple[float, int, int]]:
    """Return the correlation and the rows of each pair of patterns that alike, the most alike first."""
    if len(patterns) < 2:
        return []
    candidates = np.unique(np.concatenate(list(_sorted_neighbours(patterns))))
    pairs: list[tuple[float, int, int]] = []
    for block in np.array_split(candidates, len(candidates) // _BLOCK + 1):
        first, second = np.divmod(block, len(patterns))
        scores = correlation(patterns[first], patterns[second])
        alike = scores >= at_least
        pairs += zip(scores[alike].tolist(), first[alike].tolist(), second[alike].tolist(), strict=True)
    return sorted(pairs, reverse=True)


def pairs_by_keypoints(keypoints: Keypoints) -> list[tuple[int, int]]:
    """Pair the rows (of N × COUNT) in which two close keypoints imply one motion, likeliest first."""
    flat = keypoints.ravel()
    first, second = np.divmod(_close_keypoints(flat), len(flat))
    pairs = first // COUNT * len(keypoints) + second // COUNT
    order = np.argsort(pairs, kind="stable")
    first, second, pairs = first[order], second[order], pairs[order]
    votes = [pairs[:0]]
    for gap in (1, 2, 3):
        shared = np.flatnonzero(pairs[gap:] == pairs[:-gap])
        for at in np.array_split(shared, len(shared) // 2**18 + 1):
            agreeing = agree(flat[first[at]], flat[second[at]], flat[first[at + gap]], flat[second[at + gap]])
            votes.append(pairs[at[agreeing]])
    voted, counts = np.unique(np.concatenate(votes), return_counts=True)
    rows = np.column_stack(np.divmod(voted[np.argsort(-counts, kind="stable")], len(keypoints)))
    return list(map(tuple, rows.tolist()))


def _close_keypoints(keypoints: Keypoints) -> NDArray[np.int64]:
    """Find keypoints with close codes by locality-sensitive hashing. A pair is first × N + second."""
    numbers = np.flatnonzero(keypoints["size"]).astype(np.uint64)
    codes = np.ascontiguousarray(keypoints["code"])
    stable = codes[numbers, 0]  # the lower frequencies
    number_bits = len(keypoints).bit_length()
    low = np.uint64(2**number_bits - 1)
    random = np.random.default_rng(0)
    found: Any = np.empty(0, np.int64)
    for _ in range(_HASHINGS):
        # With about as many buckets as keypoints, each has few strangers beside it, however many there are.
        sampled = np.uint64(sum(1 << int(bit) for bit in random.permutation(64)[: max(12, number_bits)]))
        scramble = random.integers(2**64, dtype=np.uint64) | np.uint64(1)
        hashed = stable & sampled
        hashed ^= hashed >> np.uint64(32)
        entries = np.sort(hashed * scramble & ~low | numbers)
        hits = []
        for gap in (1, 2):
            at = np.flatnonzero(entries[gap:] ^ entries[:-gap] <= low)
            first, second = (entries[at] & low).astype(np.int64), (entries[at + gap] & low).astype(np.int64)
            close = differing_bits(codes.take(first, axis=0), codes.take(second, axis=0)) <= _CLOSE_CODES
            close &= first // COUNT != second // COUNT
            hits.append(first[close] * len(keypoints) + second[close])
        found = np.sort(np.concatenate([found, *hits]), kind="stable")
        found = found[np.diff(found, prepend=-1) > 0]
    return np.asarray(found)


def _sorted_neighbours(patterns: Patterns) -> Iterator[NDArray[np.int64]]:
    """Yield the pairs, as first × N + second, that lie close when the codes are sorted in some order."""
    codes = _codes(patterns)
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


def _codes(patterns: Patterns) -> NDArray[np.uint8]:
    """Return the signs of random projections of features that no flip or quarter turn changes."""
    blocks = np.array_split(patterns, len(patterns) // _BLOCK + 1)
    total = sum(_unoriented(block).sum(axis=0, dtype=np.float64) for block in blocks)
    # Among a few photos, the mean would be much of a pair of copies, and taking it away would part them.
    centre = np.rint(total / (len(patterns) + 8)).astype(np.float32)
    planes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (SIDE * SIDE, 8 * _CODE_BYTES))
    signs = ((_unoriented(block) - centre) @ planes > 0 for block in blocks)
    return np.concatenate([np.packbits(block, axis=1) for block in signs])


def _unoriented(patterns: Patterns) -> NDArray[np.float32]:
    sizes = np.abs(patterns.astype(np.float32))
    turned = sizes.transpose(0, 2, 1)
    upper = np.triu(np.ones((SIDE, SIDE), bool))
    return np.where(upper, np.maximum(sizes, turned), np.minimum(sizes, turned)).reshape(len(sizes), -1)
