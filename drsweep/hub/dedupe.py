"""Deciding which of a photo's copies stays, and which photos are one patient's."""

from collections.abc import Sequence
from dataclasses import replace

from drsweep.hub.matching import Matches, linked
from drsweep.hub.photos import Photo, Rejected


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
