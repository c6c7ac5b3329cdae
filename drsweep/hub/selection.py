"""Which rows a hub has: deduplicate, split, and only then balance and augment the training photos."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from drsweep.errors import InputError
from drsweep.hub.imaging.augment import ORIGINAL
from drsweep.hub.matching import Matches, linked
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.spec import HubSpec
from drsweep.hub.split import folds_of, keeps_own_split, shuffle_key, split_photos
from drsweep.store.hubs import Fold, SplitName, validation_parts

UNDERSAMPLED = "undersampled"


class Member(NamedTuple):
    """A photo in the hub, and the split of each of its variants."""

    photo: Photo
    rows: tuple[tuple[str, SplitName], ...]
    fold: int | None = None
    """The one that validates on it or, if the folds take turns as the test set, the one that tests it."""
    trains_in: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Selection:
    members: list[Member]
    """In order of fold and id, which is the order of the rows in each split."""
    rejected: list[Rejected]
    split_groups: dict[str, str | None]
    """For each photo that was split, undersampled or not, the patient that it was split as."""

    def counts(self, classes: int) -> dict[SplitName, tuple[int, ...]]:
        rows = Counter((split, photo.label) for photo, rows, *_ in self.members for _, split in rows)
        return _by_class(rows, classes)

    def folds(self, spec: HubSpec) -> tuple[Fold, ...]:
        trained = [member for member in self.members if member.trains_in]
        rows = Counter((member.fold, split) for member in self.members for _, split in member.rows)
        return tuple(
            Fold(
                val_rows=rows[fold, "val"],
                trains_on="".join("01"[fold in member.trains_in] for member in trained),
                test_rows=rows[fold, "test"] if spec.split.rotation else None,
            )
            for fold in range(spec.folds or 0)
        )

    def fold_counts(self, spec: HubSpec) -> tuple[dict[SplitName, tuple[int, ...]], ...]:
        """Return each fold's rows of each class in each split, if the folds take turns as the test set."""
        if not (rotation := spec.split.rotation):
            return ()
        count, counts = spec.folds or 0, []
        for fold in range(count):
            parts = {"val": validation_parts(fold, count, rotation), "test": [fold]}
            rows = Counter(
                (split, member.photo.label)
                for member in self.members
                for _, split in member.rows
                if (fold in member.trains_in if split == "train" else member.fold in parts[split])
            )
            counts.append(_by_class(rows, len(spec.classes)))
        return tuple(counts)


def _by_class(rows: Counter[tuple[SplitName, int]], classes: int) -> dict[SplitName, tuple[int, ...]]:
    return {split: tuple(rows[split, label] for label in range(classes)) for split in SPLITS}


def select(spec: HubSpec, photos: Sequence[Photo], matches: Matches) -> Selection:
    keeps_own = spec.protocol == "leak_free" and keeps_own_split(spec.split, photos)
    related = matches._replace(look_alikes=[*matches.look_alikes, *version_groups(photos)])
    distinct, copies = collapse(sorted(photos, key=lambda photo: photo.id), related, keeps_own)
    splits, left_out = split_photos(
        distinct, spec.split if keeps_own else replace(spec.split, official=False)
    )
    folds = {}
    if count := spec.split.folds:
        folds = folds_of([p for p in distinct if splits.get(p.id) == "train"], count, spec.split.seed)
        if len(set(folds.values())) < count:
            raise InputError(f"hub {spec.name}: it has too few patients for {count} folds. Ask for fewer.")
    sources = sorted(source.title for source in spec.used_sources)
    if spec.split.leave_out:
        folds = {photo.id: sources.index(photo.source) for photo in distinct}
    selection = arrange(spec, [p for p in distinct if p.id in splits], splits, folds, copies + left_out)
    if spec.split.leave_out:
        for source, of_fold in zip(sources, selection.fold_counts(spec), strict=True):
            if empty := [split for split in reversed(SPLITS) if not any(of_fold[split])]:
                raise InputError(
                    f"hub {spec.name}: the fold that leaves out {source} has no {empty[0]} photo, once "
                    "copies and the patients that two sources share are set aside. Add photos, or change "
                    "`split`."
                )
    for split, counts in selection.counts(len(spec.classes)).items():
        if not any(counts):
            raise InputError(
                f"hub {spec.name}: none of its {len(distinct):,} distinct photos falls in the {split} split. "
                "Add photos, or change `split`."
            )
    return selection


def version_groups(photos: Sequence[Photo]) -> list[list[str]]:
    """The ids of the photos that are versions of one photo."""
    groups = defaultdict(list)
    for photo in photos:
        if photo.version_of:
            groups[photo.version_of].append(photo.id)
    return [ids for ids in groups.values() if len(ids) > 1]


def arrange(
    spec: HubSpec,
    photos: list[Photo],
    splits: Mapping[str, SplitName],
    folds: Mapping[str, int],
    rejected: list[Rejected],
) -> Selection:
    """Balance and augment photos that have their splits and folds, and are in order of id."""
    if spec.protocol == "paper":
        members, surplus = _augment_then_split(spec, photos)
    elif spec.folds:
        members, surplus = _in_folds(spec, photos, splits, folds), []
    else:
        members, surplus = _balance_and_augment(spec, photos, splits)
    return Selection(members, rejected + surplus, {photo.id: photo.patient for photo in photos})


def _balance_and_augment(
    spec: HubSpec, photos: list[Photo], splits: Mapping[str, SplitName]
) -> tuple[list[Member], list[Rejected]]:
    surplus = _surplus(spec, [photo for photo in photos if splits[photo.id] == "train"])
    rows = {
        split: tuple((variant, split) for variant in (ORIGINAL, *(spec.variants if split == "train" else ())))
        for split in SPLITS
    }
    kept = [photo for photo in photos if photo.id not in surplus]
    return [Member(photo, rows[splits[photo.id]]) for photo in kept], list(surplus.values())


def _in_folds(
    spec: HubSpec, photos: list[Photo], splits: Mapping[str, SplitName], folds: Mapping[str, int]
) -> list[Member]:
    """Each fold's training part is balanced on its own, and no photo is kept from validation or test."""
    count, rotation = spec.folds or 0, spec.split.rotation
    pool = [photo for photo in photos if photo.id in folds]
    trained = []
    for fold in range(count):
        if rotation == "source":
            offered = [p for p in pool if folds[p.id] != fold and splits[p.id] == "train"]
        else:
            held_out = {fold, *validation_parts(fold, count, rotation)}
            offered = [photo for photo in pool if folds[photo.id] not in held_out]
        trained.append({photo.id for photo in offered} - _surplus(spec, offered).keys())
    members = [Member(photo, ((ORIGINAL, "test"),)) for photo in photos if photo.id not in folds]
    for photo in sorted(pool, key=lambda photo: folds[photo.id]):
        trains_in = frozenset(fold for fold in range(count) if photo.id in trained[fold])
        rows: list[tuple[str, SplitName]] = []
        if rotation != "source" or splits[photo.id] == "val":
            rows.append((ORIGINAL, "val"))
        if trains_in:
            rows += [(variant, "train") for variant in (ORIGINAL, *spec.variants)]
        if rotation:
            rows.append((ORIGINAL, "test"))
        members.append(Member(photo, tuple(rows), folds[photo.id], trains_in))
    return members


def _augment_then_split(spec: HubSpec, photos: list[Photo]) -> tuple[list[Member], list[Rejected]]:
    """The papers' order. Variants of one photo land in different splits, which is the leak."""
    surplus = _surplus(spec, photos)
    kept = [photo for photo in photos if photo.id not in surplus]
    variants = (ORIGINAL, *spec.variants)
    shuffled = sorted(
        (photo.label, shuffle_key(spec.split.seed, photo.id, variant), photo.id, variant)
        for photo in kept
        for variant in variants
    )
    names = _deal(len(shuffled), spec.split.shares)
    splits = {row[2:]: name for row, name in zip(shuffled, names, strict=True)}
    members = [Member(photo, tuple((name, splits[photo.id, name]) for name in variants)) for photo in kept]
    return members, list(surplus.values())


def _deal(rows: int, shares: Mapping[SplitName, float]) -> Iterator[SplitName]:
    """Give each row in turn to the split that is furthest behind. Sorted rows come out stratified."""
    owed = dict.fromkeys(shares, 0.0)
    for _ in range(rows):
        for name, share in shares.items():
            owed[name] += share
        neediest = max(owed, key=lambda name: round(owed[name], 6))
        owed[neediest] -= 1
        yield neediest


def _surplus(spec: HubSpec, photos: list[Photo]) -> dict[str, Rejected]:
    if spec.balance is None:
        return {}
    by_label = defaultdict(list)
    for photo in photos:
        by_label[photo.label].append(photo.id)
    surplus = []
    for label in spec.balance.grades or list(by_label):
        shuffled = sorted(
            by_label[label], key=lambda photo_id: shuffle_key(spec.split.seed, "balance", photo_id)
        )
        surplus += shuffled[spec.balance.cap :]
    return {photo_id: Rejected(photo_id, UNDERSAMPLED) for photo_id in surplus}


def collapse(photos: Sequence[Photo], matches: Matches, official: bool) -> tuple[list[Photo], list[Rejected]]:
    """Keep one of each group of copies, or none if their grades differ. An official test set stays whole."""
    by_id = {photo.id: photo for photo in _with_patients_joined(photos, matches)}
    rejected = []
    for ids in matches.copies:
        group = [by_id[photo_id] for photo_id in ids]
        tested = [photo for photo in group if official and photo.official_split == "test"]
        if tested:
            kept, reason = tested, f"copy of an official test photo: {tested[0].id}"
        elif len({photo.label for photo in group}) > 1:
            kept, reason = [], "copies with conflicting grades: " + ", ".join(map(_with_grade, group[:6]))
        else:
            kept = [min(group, key=lambda photo: not (official and photo.official_split == "val"))]
            reason = f"copy: {kept[0].id} is kept"
        kept_ids = {photo.id for photo in kept}
        rejected += [Rejected(photo_id, reason) for photo_id in ids if photo_id not in kept_ids]
    gone = {rejection.id for rejection in rejected}
    return [photo for photo in by_id.values() if photo.id not in gone], rejected


def _with_grade(photo: Photo) -> str:
    return f"{photo.id} is {photo.label}"


def _with_patients_joined(photos: Sequence[Photo], matches: Matches) -> list[Photo]:
    """Photos of one eye are one person's, whether or not they are kept. Unknown patients go by photo."""
    owners = {photo.id: photo.patient or photo.id for photo in photos}
    joined = linked([owners[photo_id] for photo_id in ids] for ids in (*matches.copies, *matches.look_alikes))
    return [
        replace(photo, patient=joined[owners[photo.id]]) if owners[photo.id] in joined else photo
        for photo in photos
    ]
