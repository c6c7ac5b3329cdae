"""Finding the copies of a photo, and deciding which of them stays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from drsweep.hub.photos import Photo, Rejected
from drsweep.hub.signatures import as_array, similar_pairs
from drsweep.hub.survey import Finding


def linked_groups(links: Iterable[Sequence[str]]) -> dict[str, str]:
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


def find_copies(findings: Mapping[str, Finding]) -> list[list[str]]:
    """The groups of ids that are one photo: the same file, or saved again, resized, flipped or turned."""
    by_content = defaultdict(list)
    for photo_id in sorted(findings):
        by_content[findings[photo_id].sha256].append(photo_id)
    distinct = [ids[0] for ids in by_content.values()]
    pairs = similar_pairs(as_array([findings[photo_id].signature for photo_id in distinct]))
    links = [ids for ids in by_content.values() if len(ids) > 1]
    links += [[distinct[first], distinct[second]] for first, second in pairs.tolist()]
    groups = defaultdict(list)
    for photo_id, first in sorted(linked_groups(links).items()):
        groups[first].append(photo_id)
    return list(groups.values())


def collapse(
    photos: Sequence[Photo], copies: Sequence[Sequence[str]], official: bool
) -> tuple[list[Photo], list[Rejected]]:
    """Keep one of each group of copies, or none if their grades differ. An official test set stays whole."""
    by_id = {photo.id: photo for photo in _with_patients_joined(photos, copies)}
    rejected = []
    for ids in copies:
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


def _with_patients_joined(photos: Sequence[Photo], copies: Sequence[Sequence[str]]) -> list[Photo]:
    """Two patients who share a photo are one person, whether or not the photo is kept."""
    patients = {photo.id: photo.patient for photo in photos}
    owners = [[patient for photo_id in ids if (patient := patients[photo_id])] for ids in copies]
    joined = linked_groups(filter(None, owners))
    for ids, known in zip(copies, owners, strict=True):
        if known:
            patients.update(dict.fromkeys(ids, known[0]))
    renamed = {photo_id: joined[patient] for photo_id, patient in patients.items() if patient in joined}
    return [replace(photo, patient=renamed[photo.id]) if photo.id in renamed else photo for photo in photos]
