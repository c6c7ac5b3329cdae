"""Which rows a hub has: deduplicate, split, and only then balance and augment the training photos."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drsweep.errors import InputError
from drsweep.hub.augment import ORIGINAL
from drsweep.hub.dedupe import collapse
from drsweep.hub.matching import Matches
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.spec import HubSpec
from drsweep.hub.split import deal, folds_of, lot, shares_of, split_photos
from drsweep.store.hubs import Fold, SplitName

UNDERSAMPLED = "undersampled"


class Member(NamedTuple):
    """A photo in the hub, and the split of each of its variants."""

    photo: Photo
    rows: tuple[tuple[str, SplitName], ...]
    fold: int | None = None
    """The one that validates on it."""
    trains_in: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Selection:
    members: list[Member]
    """In order of fold and id, which is the order of the rows in each split."""
    rejected: list[Rejected]

    def counts(self, classes: int) -> dict[SplitName, tuple[int, ...]]:
        rows = Counter((split, photo.label) for photo, rows, *_ in self.members for _, split in rows)
        return {split: tuple(rows[split, label] for label in range(classes)) for split in SPLITS}

    def folds(self, count: int) -> tuple[Fold, ...]:
        trained = [member for member in self.members if member.trains_in]
        return tuple(
            Fold(
                val_rows=sum(member.fold == fold for member in self.members),
                trains_on="".join("01"[fold in member.trains_in] for member in trained),
            )
            for fold in range(count)
        )


def select(spec: HubSpec, photos: Sequence[Photo], matches: Matches) -> Selection:
    distinct, rejected = collapse(sorted(photos, key=lambda photo: photo.id), matches, spec.split.official)
    arrange = _augment_then_split if spec.protocol == "paper" else _split_then_augment
    members, left_out = (
        _in_folds(spec, distinct, folds) if (folds := spec.split.folds) else arrange(spec, distinct)
    )
    selection = Selection(members, rejected + left_out)
    for split, counts in selection.counts(len(spec.classes)).items():
        if not any(counts):
            raise InputError(
                f"hub {spec.name}: none of its {len(distinct):,} distinct photos falls in the {split} split. "
                "Add photos, or change `split`."
            )
    return selection


def _split_then_augment(spec: HubSpec, photos: list[Photo]) -> tuple[list[Member], list[Rejected]]:
    splits, rejected = split_photos(photos, spec.split)
    surplus = _surplus(spec, [photo for photo in photos if splits.get(photo.id) == "train"])
    rows = {
        split: tuple((variant, split) for variant in (ORIGINAL, *(spec.variants if split == "train" else ())))
        for split in SPLITS
    }
    kept = [photo for photo in photos if photo.id in splits and photo.id not in surplus]
    return [Member(photo, rows[splits[photo.id]]) for photo in kept], rejected + list(surplus.values())


def _in_folds(spec: HubSpec, photos: list[Photo], count: int) -> tuple[list[Member], list[Rejected]]:
    """Each fold's training part is balanced on its own, and no photo is ever kept from validation."""
    splits, rejected = split_photos(photos, spec.split)
    pool = [photo for photo in photos if splits.get(photo.id, "test") != "test"]
    folds = folds_of(pool, count, spec.split.seed)
    if len(set(folds.values())) < count:
        raise InputError(f"hub {spec.name}: it has too few patients for {count} folds. Ask for fewer.")
    surplus = [_surplus(spec, [photo for photo in pool if folds[photo.id] != fold]) for fold in range(count)]
    members = [Member(photo, ((ORIGINAL, "test"),)) for photo in photos if splits.get(photo.id) == "test"]
    training: tuple[tuple[str, SplitName], ...] = tuple(
        (name, "train") for name in (ORIGINAL, *spec.variants)
    )
    for photo in sorted(pool, key=lambda photo: folds[photo.id]):
        trains_in = frozenset(fold for fold in range(count) if photo.id not in surplus[fold]) - {
            folds[photo.id]
        }
        members.append(
            Member(photo, ((ORIGINAL, "val"), *(training if trains_in else ())), folds[photo.id], trains_in)
        )
    return members, rejected


def _augment_then_split(spec: HubSpec, photos: list[Photo]) -> tuple[list[Member], list[Rejected]]:
    """The papers' order. Variants of one photo land in different splits, which is the leak."""
    surplus = _surplus(spec, photos)
    kept = [photo for photo in photos if photo.id not in surplus]
    variants = (ORIGINAL, *spec.variants)
    shuffled = sorted(
        (photo.label, lot(spec.split.seed, photo.id, variant), photo.id, variant)
        for photo in kept
        for variant in variants
    )
    names = deal([1] * len(shuffled), shares_of(spec.split))
    splits = {row[2:]: name for row, name in zip(shuffled, names, strict=True)}
    members = [Member(photo, tuple((name, splits[photo.id, name]) for name in variants)) for photo in kept]
    return members, list(surplus.values())


def _surplus(spec: HubSpec, photos: list[Photo]) -> dict[str, Rejected]:
    if spec.balance is None:
        return {}
    by_label = defaultdict(list)
    for photo in photos:
        by_label[photo.label].append(photo.id)
    surplus = []
    for label in spec.balance.grades or list(by_label):
        shuffled = sorted(by_label[label], key=lambda photo_id: lot(spec.split.seed, "balance", photo_id))
        surplus += shuffled[spec.balance.cap :]
    return {photo_id: Rejected(photo_id, UNDERSAMPLED) for photo_id in surplus}
