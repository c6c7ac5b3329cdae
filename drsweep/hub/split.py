"""Splitting by patient, stratified by grade. It depends on the photos' ids, grades and the seed alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from drsweep.digest import digest
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.spec import Split
from drsweep.store.hubs import SplitName

Part = TypeVar("Part")


def lot(seed: int, *names: str) -> str:
    """A place in a shuffled order that is the same on every machine and with every library version."""
    return digest([seed, *names])


def shares_of(split: Split) -> dict[SplitName, float]:
    return {"train": 1 - split.val - split.test, "val": split.val, "test": split.test}


def deal(sizes: Sequence[int], shares: Mapping[Part, float]) -> Iterator[Part]:
    """Give each item in turn to the split that is furthest behind. Sorted items come out stratified."""
    owed = dict.fromkeys(shares, 0.0)
    for size in sizes:
        for name, share in shares.items():
            owed[name] += share * size
        neediest = max(owed, key=lambda name: round(owed[name], 6))
        owed[neediest] -= size
        yield neediest


def split_photos(photos: Sequence[Photo], split: Split) -> tuple[dict[str, SplitName], list[Rejected]]:
    """Each photo's split by id, and the photos that had to leave to keep a patient in one split."""
    if split.official:
        return _official(photos, split)
    return _by_patient(photos, shares_of(split), split.seed), []


def folds_of(photos: Sequence[Photo], folds: int, seed: int) -> dict[str, int]:
    return _by_patient(photos, dict.fromkeys(range(folds), 1 / folds), seed)


def _patients(photos: Sequence[Photo]) -> list[list[Photo]]:
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.patient, "" if photo.patient else photo.id].append(photo)
    return list(groups.values())


def _by_patient(photos: Sequence[Photo], shares: Mapping[Part, float], seed: int) -> dict[str, Part]:
    def stratum_and_lot(group: list[Photo]) -> tuple[int, int, str, str]:
        labels = [photo.label for photo in group]
        first = min(group, key=lambda photo: photo.id)
        return max(labels), min(labels), first.source, lot(seed, first.id)

    groups = sorted(_patients(photos), key=stratum_and_lot)
    names = deal([len(group) for group in groups], shares)
    return {photo.id: name for group, name in zip(groups, names, strict=True) for photo in group}


def _official(photos: Sequence[Photo], split: Split) -> tuple[dict[str, SplitName], list[Rejected]]:
    splits: dict[str, SplitName] = {}
    rejected = []
    for group in _patients(photos):
        strictest = max((photo.official_split or "train" for photo in group), key=SPLITS.index)
        for photo in group:
            if (photo.official_split or "train") == strictest:
                splits[photo.id] = strictest
            else:
                rejected.append(Rejected(photo.id, f"the patient is in the official {strictest} set"))
    validated = {photo.source for photo in photos if photo.official_split == "val"}
    uncut = [photo for photo in photos if splits.get(photo.id) == "train" and photo.source not in validated]
    # A patient who also has photos in a source with its own validation set stays in training with them.
    staying = {photo.patient for photo in photos if photo.source in validated} - {None}
    uncut = [photo for photo in uncut if photo.patient not in staying]
    shares: dict[SplitName, float] = {"train": 1 - split.val, "val": split.val}
    return splits | _by_patient(uncut, shares, split.seed), rejected
