"""Accounting for every photo of a hub, or of a user's own train, val and test folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.hub.ledger import Line, read_ledger, with_matches
from drsweep.hub.matching import find_matches
from drsweep.hub.photos import SPLITS, StoredFile, source_of
from drsweep.hub.selection import UNDERSAMPLED
from drsweep.hub.sources.folders import patients_in_folders, split_and_grade
from drsweep.hub.sources.photo_files import PHOTO_SUFFIX
from drsweep.hub.sources.places import Folder
from drsweep.hub.survey import examine
from drsweep.options import Json
from drsweep.progress import Progress
from drsweep.store import Store, open_store
from drsweep.store.hubs import HubRecord, HubSummary


@dataclass(frozen=True)
class Audit:
    name: str
    hub: HubSummary | None
    """None for a user's folders."""
    classes: Sequence[str]
    lines: Sequence[Line]

    def as_json(self) -> Json:
        held = [line for line in self.lines if line.splits]
        leaking_photos = _in_two_splits(held, lambda line: line.copy_group or line.id)
        leaking_eyes = _in_two_splits(held, lambda line: line.look_alike_group)
        knows_patients = any(line.patient for line in held)
        return {
            "name": self.name,
            "hub": self.hub and self.hub.model_dump(mode="json"),
            "classes": list(self.classes),
            "listed": len(self.lines),
            "photos": len(held),
            "rows": {split: sum(line.rows[number] for line in held) for number, split in enumerate(SPLITS)},
            "counts": self._counts(held),
            "duplicates": _groups(self.lines, lambda line: line.copy_group),
            "look_alikes": _groups(self.lines, lambda line: line.look_alike_group),
            "undersampled": sum(line.reason == UNDERSAMPLED for line in self.lines),
            "rejected": [
                {"id": line.id, "reason": line.reason}
                for line in self.lines
                if line.reason not in ("", UNDERSAMPLED)
            ],
            "leaks": {
                "photos": leaking_photos,
                "patients": _in_two_splits(held, lambda line: line.patient) if knows_patients else None,
                "look_alikes": leaking_eyes,
            },
            "photos_without_patient": sum(not line.patient for line in held),
            "test_photos": sum("test" in line.splits for line in held),
            "test_photos_in_training": _seen_in_training(held),
        }

    def _counts(self, held: Sequence[Line]) -> list[Json]:
        photos: dict[tuple[str, int], Counter[int | None]] = defaultdict(Counter)
        rows: Counter[tuple[str, int]] = Counter()
        for line in held:
            for number, count in enumerate(line.rows):
                if count:
                    place = (source_of(line.id) if self.hub else "folders", number)
                    photos[place][line.label] += 1
                    rows[place] += count
        return [
            {
                "source": source,
                "split": SPLITS[number],
                "photos": [photos[source, number][label] for label in range(len(self.classes))],
                "rows": rows[source, number],
            }
            for source, number in sorted(photos)
        ]


def audit_hub(store: Store, record: HubRecord) -> Audit:
    hub = record.summary
    return Audit(hub.name, hub, hub.classes.names, read_ledger(store, hub.fingerprint))


def has_split_folders(url: str) -> bool:
    return any(split_and_grade(f"{name}/")[0] for name in Folder(open_store(url)).names)


def audit_folders(url: str, progress: Progress) -> Audit:
    """The folders as they are: nothing is dropped, and nothing is stored."""
    folder = Folder(open_store(url))
    files = {path: entry for path, entry in folder.files().items() if PHOTO_SUFFIX.search(path)}
    places = {
        path: (split, grade or "no class") for path in files for split, grade in [split_and_grade(path)]
    }
    if len({split for split, _ in places.values()} - {None}) < 2:
        raise InputError(f"{folder}: needs photos in at least two of train/, val/ and test/ to have a leak.")
    classes = sorted({grade for split, grade in places.values() if split})
    inside = [path for path in files if places[path][0]]
    lines = {path: Line(path, reason="not in train/, val/ or test/") for path in files}
    patients, marks = patients_in_folders(inside), {}
    pool = ThreadPoolExecutor(os.cpu_count())  # decoding releases the interpreter's lock
    try:
        findings = pool.map(examine, (StoredFile(folder.store, files[path]) for path in inside))
        for done, (path, finding) in enumerate(zip(inside, findings, strict=True), start=1):
            split, grade = places[path]
            rows = tuple(int(name == split and not finding.problem) for name in SPLITS)
            lines[path] = Line(path, classes.index(grade), patients.get(path), rows, finding.problem)
            if not finding.problem:
                marks[path] = finding.marks
            progress.stage("Checking photos", done, len(inside))
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for every photo
    return Audit(str(folder), None, classes, with_matches(lines, find_matches(marks)))


def _groups(lines: Sequence[Line], key: Callable[[Line], str | None]) -> list[list[str]]:
    groups = defaultdict(list)
    for line in lines:
        if name := key(line):
            groups[name].append(line.id)
    return list(groups.values())


def _in_two_splits(lines: Sequence[Line], key: Callable[[Line], str | None]) -> list[str]:
    """Under cross-validation each fold is a split: the others train while it validates."""
    splits: dict[str, set[str | int]] = defaultdict(set)
    for line in lines:
        if name := key(line):
            splits[name].update(line.splits if line.fold is None else [line.fold])
    return sorted(name for name in splits if len(splits[name]) > 1)


def _seen_in_training(lines: Sequence[Line]) -> int:
    trained = {line.copy_group or line.id for line in lines if "train" in line.splits}
    return sum((line.copy_group or line.id) in trained for line in lines if "test" in line.splits)
