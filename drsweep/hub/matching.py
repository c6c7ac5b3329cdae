"""Finding the photos that are copies of each other, in time that grows like sorting them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drsweep.hub.signatures import SIDE, SIGNATURE, Patterns, correlation

# docs/hub-building.md has the measurements behind these three.
SAME_EYE = 0.85
SAME_PHOTO = 0.90
SAME_COLOUR = 6

_CODE_BYTES = 64
_ORDERINGS = 48
_NEIGHBOURS = 8
_MAX_DIFFERING_BITS = 0.33 * 8 * _CODE_BYTES
_BLOCK = 4096


Dedupe = Literal["similar", "identical"]


class Marks(NamedTuple):
    sha256: str
    signature: bytes


class Matches(NamedTuple):
    copies: Sequence[Sequence[str]] = ()
    """Groups of ids that are one photo: the same file, or saved again, resized, flipped or turned."""
    look_alikes: Sequence[Sequence[str]] = ()
    """Groups that seem to be one eye, shot twice or recoloured. Each takes in its members' copies."""


def find_matches(marks: Mapping[str, Marks], dedupe: Dedupe = "similar") -> Matches:
    by_content = defaultdict(list)
    for photo_id in sorted(marks):
        by_content[marks[photo_id].sha256].append(photo_id)
    same_photo = [ids for ids in by_content.values() if len(ids) > 1]
    same_eye: list[list[str]] = []
    signed = [ids[0] for ids in by_content.values() if marks[ids[0]].signature]
    signatures = np.frombuffer(b"".join(marks[photo_id].signature for photo_id in signed), SIGNATURE)
    for first, second, score in _correlated_pairs(signatures["pattern"]):
        colour_gap = np.abs(signatures["colour"][first].astype(int) - signatures["colour"][second]).max()
        is_copy = dedupe == "similar" and score >= SAME_PHOTO and colour_gap <= SAME_COLOUR
        (same_photo if is_copy else same_eye).append([signed[first], signed[second]])
    copies = _groups(same_photo)
    known = set(map(tuple, copies))
    return Matches(copies, [ids for ids in _groups(same_photo + same_eye) if tuple(ids) not in known])


def linked(links: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each name in the links, the first in the alphabet of all the names that it is linked to."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]  # halves the path, which keeps later look-ups short
            name = parents[name]
        return name

    for names in links:
        roots = [root(name) for name in names]
        parents.update(dict.fromkeys(roots, min(roots)))
    return {name: root(name) for name in parents}


def _groups(links: Iterable[Sequence[str]]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, first in sorted(linked(links).items()):
        groups[first].append(name)
    return list(groups.values())


def _correlated_pairs(patterns: Patterns) -> Iterator[tuple[int, int, float]]:
    if len(patterns) < 2:
        return
    candidates = np.unique(np.concatenate(list(_candidates(patterns))))
    for block in np.array_split(candidates, len(candidates) // _BLOCK + 1):
        first, second = np.divmod(block, len(patterns))
        scores = correlation(patterns[first], patterns[second])
        alike = scores >= SAME_EYE
        yield from zip(first[alike].tolist(), second[alike].tolist(), scores[alike].tolist(), strict=True)


def _candidates(patterns: Patterns) -> Iterator[NDArray[np.int64]]:
    """Pairs, as first × N + second, that come close when their codes are sorted in some order of bytes."""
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
    """Signs of random projections of features that no flip or quarter turn changes."""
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
