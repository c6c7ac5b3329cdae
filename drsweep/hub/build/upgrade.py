"""Hubs that version 0.1.0 built: finding them, checking them, and keeping their split if it is sound."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from drsweep.digest import digest
from drsweep.hub.build.mend import ledger_from_shards
from drsweep.hub.build.shards import read_unchanged
from drsweep.hub.copies.signatures import DECODE_AT_LEAST
from drsweep.hub.imaging.pixels import decode
from drsweep.hub.imaging.steps import RetinaStep, Step
from drsweep.hub.imaging.surround import has_dark_corners
from drsweep.hub.ledger import Line, find_ledger, selection_in
from drsweep.hub.matching import Matches, grouped, linked
from drsweep.hub.photos import Photo
from drsweep.hub.recipes import as_built, preprocess
from drsweep.hub.selection import Selection, version_groups
from drsweep.hub.spec import HubSpec, Split, as_in_0_1_0
from drsweep.hub.split import PATIENT_IS_HELD_OUT
from drsweep.hub.survey import Survey
from drsweep.progress import Progress, TaskRunner
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, write_hub

_PHOTOS_PER_TASK = 128
_COMPARED_SIDE = 64
_SAME_PIXELS = 2
"""The mean difference in grey levels up to which two cuts of a photo count as the same."""


class Inheritance(NamedTuple):
    selection: Selection
    fingerprint: str | None
    """That of the earlier hub if all of it is kept, or None if only its split is."""


@dataclass(frozen=True)
class HubUpgrade:
    """Compares the hubs of version 0.1.0 with a hub's usable photos as they are now."""

    spec: HubSpec
    photos: Sequence[Photo]
    findings: Mapping[str, Survey]
    matches: Matches
    fresh: Selection
    """What the hub would hold if the store had no earlier one."""
    contents: str
    store: Store
    run_tasks: TaskRunner
    progress: Progress

    def inheritance(self, records: Mapping[str, HubRecord | None]) -> Inheritance | None:
        """Return the hub that these inputs built if it is sound, or else a sound split of the same photos.

        Hubs that differ only in recipe, size or balancing must have one split, whichever version built them.
        """
        sibling = None
        for fingerprint, record in records.items():
            if record and not (record.is_from_0_1_0 and self._has_the_same_split(record)):
                continue
            stored = find_ledger(self.store, fingerprint)
            lines = stored or (record and ledger_from_shards(self.store, record, self.photos, self.fresh))
            is_bound = bool(record and record.contents and not record.faults)  # to other inputs than these
            if not lines or (stored and not self._has_the_same_photos(stored, is_bound)):
                continue
            faults = self._leaks(lines) + self._losses(lines)
            has_failed = bool(record and record.contents == self.contents)
            is_ours = not (is_bound or has_failed) and fingerprint in self._released_fingerprints(stored)
            if is_ours and self._passes(fingerprint, record, lines, faults):
                return Inheritance(selection_in(lines, self.spec, self.photos), fingerprint)
            if record and stored and not faults and self.spec.protocol == "leak_free":
                sibling = sibling or (fingerprint, stored)
        if not sibling:
            return None
        self._note(f"it takes the split of {sibling[0]}, which version 0.1.0 made from the same photos.")
        return Inheritance(selection_in(sibling[1], self.spec, self.photos, rebalance=True), None)

    def _has_the_same_split(self, record: HubRecord) -> bool:
        ours, theirs = self.spec.split, Split(**record.spec["split"])
        return record.spec["protocol"] == self.spec.protocol and all(
            getattr(ours.without_defaults(), key) == getattr(theirs.without_defaults(), key)
            for key in ("val", "test", "seed", "official", "folds", "leave_out")
        )

    def _has_the_same_photos(self, lines: Sequence[Line], exact_patients: bool) -> bool:
        """Return whether a ledger has these photos and labels. Its patients may have been joined since."""
        then = {line.id: line for line in lines if line.sha256}
        if len(then) != len(self.photos):
            return False
        patients: dict[str, str | None] = {}
        for photo in self.photos:
            line = then.get(photo.id)
            if not line or (line.sha256, line.label) != (self.findings[photo.id].sha256, photo.label):
                return False
            if exact_patients and line.patient != photo.patient:
                return False
            if line.patient and patients.setdefault(line.patient, photo.patient) != photo.patient:
                return False
            if self.spec.split.official and line.was_split and not _is_in_own_part(photo, line):
                return False
        return True

    def _released_fingerprints(self, lines: Sequence[Line] | None) -> list[str]:
        """Return what version 0.1.0 would have called this hub, for each way it may have read patients."""
        readings = [
            {p.id: p.patient and f"{p.source}/{p.patient.partition('/')[2]}" for p in self.photos},
            {line.id: line.patient for line in lines or ()},
        ]
        unread = {  # it read a table's `split` column only where that was needed
            source.title
            for source in self.spec.used_sources
            if source.name == "table"
            and getattr(source, "part", "") == "all"
            and not self.spec.split.official
        }
        return [
            digest(
                [
                    as_in_0_1_0(self.spec.identity()),
                    [
                        [p.id, self.findings[p.id].sha256, p.label, patients.get(p.id), split]
                        for p in self.photos
                        for split in [None if p.source in unread else p.official_split]
                    ],
                ]
            )
            for patients in readings
        ]

    def _leaks(self, lines: Sequence[Line]) -> list[str]:
        if self.spec.protocol == "paper":  # which leaks on purpose
            return []
        places = {
            line.id: (line.splits or ["train"])[0] if line.fold is None else line.fold
            for line in lines
            if line.was_split
        }

        def count_parted(pairs: Iterable[tuple[str | None, str]]) -> int:
            placed = grouped((group, places[name]) for group, name in pairs if name in places)
            return sum(len(set(each)) > 1 for each in placed.values())

        counts = {
            "patients": count_parted((p.patient, p.id) for p in self.photos),
            "groups of versions of one photo": count_parted((p.version_of, p.id) for p in self.photos),
            "groups of copies or look-alikes": count_parted(
                (to, of) for of, to in linked(self._alike).items()
            ),
        }
        if not any(counts.values()):  # a photo that was left out may still link two that were not
            counts = {"patients": count_parted((who, name) for name, who in self._people.items())}
        return [f"{what} in two splits: {count:,}" for what, count in counts.items() if count]

    def _losses(self, lines: Sequence[Line]) -> list[str]:
        people, copies = self._people, linked(self.matches.copies)
        present = {copies.get(line.id, line.id) for line in lines if line.was_split}
        held_out = {people[line.id] for line in lines if {"val", "test"} & set(line.splits)}
        ruled_out = {item.id for item in self.fresh.rejected if item.id not in self.fresh.split_groups}
        lost = [
            line
            for line in lines
            if line.id in people and copies.get(line.id, line.id) not in present and line.id not in ruled_out
            if not (line.reason.startswith(PATIENT_IS_HELD_OUT) and people[line.id] in held_out)
        ]
        return [f"photos wrongly left out as copies: {len(lost):,}"] if lost else []

    @property
    def _alike(self) -> list[Sequence[str]]:
        return [*self.matches.copies, *self.matches.look_alikes]

    @cached_property
    def _people(self) -> dict[str, str]:
        """For each photo, a name that it shares with all photos that must be in its split."""
        own = ([p.id, f"patient {p.patient}" if p.patient else p.id] for p in self.photos)
        joined = linked([*own, *self._alike, *version_groups(self.photos)])
        return {photo.id: joined[photo.id] for photo in self.photos}

    def _other_pixels(self, lines: Sequence[Line]) -> list[str]:
        steps = self.spec.steps
        while steps and not isinstance(steps[-1], RetinaStep):
            steps = steps[:-1]
        held = {line.id for line in lines if line.splits}
        files = [(p, self.findings[p.id].sha256) for p in self.photos if steps and p.id in held]
        batches = [
            files[start : start + _PHOTOS_PER_TASK] for start in range(0, len(files), _PHOTOS_PER_TASK)
        ]
        tasks: list[Callable[[], int]] = [partial(_count_cut_differently, each, steps) for each in batches]
        done = different = 0
        for number, count in self.run_tasks("drsweep-compare-crops", tasks):
            done, different = done + len(batches[number]), different + count
            self.progress.stage("Comparing crops", done, len(files))
        return (
            [f"photos whose grey or white surround was taken for retina: {different:,}"] if different else []
        )

    def _passes(
        self, fingerprint: str, record: HubRecord | None, lines: Sequence[Line], in_split: Sequence[str]
    ) -> bool:
        """End the check of the hub that these inputs built, say its outcome, and remember it."""
        faults = (*in_split, *self._other_pixels(lines))
        if record:
            write_hub(self.store, record.model_copy(update={"contents": self.contents, "faults": faults}))
        outcome = "passed the new checks, and is kept."
        if faults:
            outcome = (
                f"failed the new checks ({'; '.join(faults)}). A right one is built with "
                f"{'another' if in_split else 'the same'} split, and its runs are trained anew. "
                "Earlier tables stay readable."
            )
        self._note(f"{fingerprint}, which version 0.1.0 built, {outcome}")
        return not faults

    def _note(self, text: str) -> None:
        self.progress.note(f"hub {self.spec.name}: {text}")


def _is_in_own_part(photo: Photo, line: Line) -> bool:
    if photo.official_split == "val":
        return "val" in line.splits
    return (photo.official_split == "test") == ("test" in line.splits)


def _count_cut_differently(files: Sequence[tuple[Photo, str]], steps: Sequence[Step]) -> int:
    count = 0
    for photo, sha256 in files:
        content = read_unchanged(photo, sha256)
        if not has_dark_corners(decode(content, DECODE_AT_LEAST)[0]):
            then, now = (preprocess(content, as_built(steps, each), _COMPARED_SIDE) for each in (False, True))
            count += bool(np.abs(then.astype(int) - now).mean() > _SAME_PIXELS)
    return count
