"""Splitting by patient, stratified by grade and source, so that a small edit moves few photos."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from drsweep.digest import digest
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.spec import Split
from drsweep.store.hubs import SplitName

Part = TypeVar("Part")
Group = list[Photo]
"""One patient's photos, or a single photo whose patient is unknown."""

PATIENT_IS_HELD_OUT = "the patient is in the official"


def shuffle_key(seed: int, *names: str) -> str:
    """A place in a shuffled order that is the same on every machine and with every library version."""
    return digest([seed, *names])


def has_own_split(photos: Sequence[Photo]) -> bool:
    """Whether the sources hold some of their photos out, and leave others to train on."""
    return len({photo.official_split in ("val", "test") for photo in photos}) == 2


def keeps_own_split(split: Split, photos: Sequence[Photo]) -> bool:
    return bool(split.official) or (split.is_left_to_sources and has_own_split(photos))


def parts_to_cut(split: Split, photos: Sequence[Photo]) -> dict[str, frozenset[SplitName]]:
    """For each source whose own split is kept, the parts that must be cut from its training photos."""
    own: dict[str, set[SplitName | None]] = defaultdict(set)
    for photo in photos:
        own[photo.source].add(photo.official_split)
    # Sources that each hold one part, such as train.csv and test.csv, make up one split together.
    single = {source for source, parts in own.items() if len(parts) == 1 and None not in parts}
    together = {part for source in single for part in own[source]}
    wanted: set[SplitName] = set() if split.folds else {"val"}
    if not split.official:
        wanted.add("test")
    return {source: frozenset(wanted - (together if source in single else own[source])) for source in own}


def split_photos(photos: Sequence[Photo], split: Split) -> tuple[dict[str, SplitName], list[Rejected]]:
    """Each photo's split by id, and the photos that had to leave to keep a patient in one split.

    With folds, `train` stands for all that is not `test`. Under `leave_out` every photo is tested, and its
    split says how the other sources' folds use it: `test` means that they do not.
    """
    if split.leave_out:
        return _within_sources(photos, split), []
    if keeps_own_split(split, photos):
        return _own_split(photos, split)
    parts: list[SplitName] = ["test"] if split.folds else ["val", "test"]
    return _cut(_groups(photos), _shares(split, parts), split.seed), []


def folds_of(photos: Sequence[Photo], folds: int, seed: int) -> dict[str, int]:
    return _cut(_groups(photos), dict.fromkeys(range(folds), 1 / folds), seed)


def _within_sources(photos: Sequence[Photo], split: Split) -> dict[str, SplitName]:
    """Cut each source's validation part. A patient with photos in two sources is only ever tested."""
    splits: dict[str, SplitName] = dict.fromkeys((photo.id for photo in photos), "test")
    by_source = defaultdict(list)
    for group in _groups(photos):
        if len({photo.source for photo in group}) == 1:
            by_source[group[0].source].append(group)
    for groups in by_source.values():
        splits |= _cut(groups, _shares(split, ["val"]), split.seed)
    return splits


def _groups(photos: Sequence[Photo]) -> list[Group]:
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.patient, "" if photo.patient else photo.id].append(photo)
    return list(groups.values())


def _shares(split: Split, held_out: Collection[SplitName]) -> dict[SplitName, float]:
    """Test and validation are cut from opposite ends, so that the share of one never moves the other."""
    test, val = (split.shares[part] * (part in held_out) for part in ("test", "val"))
    shares: dict[SplitName, float] = {"test": test, "train": 1 - test - val, "val": val}
    return {part: share for part, share in shares.items() if share}


def _own_split(photos: Sequence[Photo], split: Split) -> tuple[dict[str, SplitName], list[Rejected]]:
    def own_part(photo: Photo) -> SplitName:
        return photo.official_split or "train"

    to_cut = parts_to_cut(split, photos)
    splits: dict[str, SplitName] = {}
    rejected = []
    uncut: dict[frozenset[SplitName], list[Group]] = defaultdict(list)
    for group in _groups(photos):
        strictest = max(map(own_part, group), key=SPLITS.index)
        if strictest == "train":
            uncut[frozenset.intersection(*(to_cut[photo.source] for photo in group))].append(group)
            continue
        for photo in group:
            if split.folds and strictest == "val":  # not cut, so that folds leave the test set as it was
                splits[photo.id] = "train"
            elif own_part(photo) == strictest or not (split.official or photo.official_split):
                splits[photo.id] = strictest
            else:
                rejected.append(Rejected(photo.id, f"{PATIENT_IS_HELD_OUT} {strictest} set"))
    for parts, groups in uncut.items():
        splits |= _cut(groups, _shares(split, parts), split.seed)
    return splits, rejected


def _cut(groups: Sequence[Group], shares: Mapping[Part, float], seed: int) -> dict[str, Part]:
    """Cut the stratified order into consecutive parts. None is empty if there are enough groups."""
    order = _stratified_order(groups, seed)
    middles = _positions(order, 0.5)
    edges = [0]
    for number, share in enumerate(accumulate(shares.values()), start=1):
        edge = bisect_left(middles, round(share, 9))
        if len(order) >= len(shares):
            edge = min(max(edge, edges[-1] + 1), len(order) - len(shares) + number)
        edges.append(edge)
    return {
        photo.id: part
        for part, (start, end) in zip(shares, pairwise(edges), strict=True)
        for group in order[start:end]
        for photo in group
    }


def _stratified_order(groups: Sequence[Group], seed: int) -> list[Group]:
    """An order in which every stretch holds each stratum in proportion.

    Each stratum is shuffled by a hash and spread evenly over the whole order. An edit therefore shifts
    its own stratum by one place, and leaves the others where they are.
    """
    strata: dict[int, dict[str, list[Group]]] = defaultdict(lambda: defaultdict(list))
    for group in sorted(groups, key=lambda group: shuffle_key(seed, group[0].patient or group[0].id)):
        labels = [photo.label for photo in group]
        strata[max(labels)][f"{max(labels)} {min(labels)} {min(p.source for p in group)}"].append(group)
    # Within a grade each stratum starts at a random offset, or the small ones would never be held out.
    # Each grade starts half a step in, which rounds its share fairly and keeps a rare one in training.
    grades = [
        _interleaved(
            [(each, int(shuffle_key(seed, name), 16) / 16**16) for name, each in strata[grade].items()]
        )
        for grade in sorted(strata, key=lambda grade: shuffle_key(seed, str(grade)))
    ]
    return _interleaved([(each, 0.5) for each in grades])


def _interleaved(strata: Sequence[tuple[Sequence[Group], float]]) -> list[Group]:
    """Merge strata, each given with its offset, by how far along its own stratum each group lies."""
    placed = [pair for each, offset in strata for pair in zip(_positions(each, offset), each, strict=True)]
    return [group for _, group in sorted(placed, key=lambda pair: pair[0])]


def _positions(groups: Sequence[Group], offset: float) -> list[float]:
    """For each group, the share of all photos that come before it, plus `offset` of its own."""
    ends = list(accumulate(map(len, groups)))
    return [(end - (1 - offset) * len(group)) / ends[-1] for end, group in zip(ends, groups, strict=True)]
