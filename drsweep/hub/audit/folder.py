"""Auditing a user's folder as it is: nothing is dropped, and nothing is stored."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from drsweep.classes import Classes
from drsweep.errors import InputError, located
from drsweep.hub.audit.accounts import Audit
from drsweep.hub.grades import Grades
from drsweep.hub.ledger import Line, with_matches
from drsweep.hub.matching import find_matches
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.sources.base import Details, Listing
from drsweep.hub.sources.folders import Folders, split_and_grade
from drsweep.hub.sources.infer import (
    USUAL_SIZE,
    Labels,
    common_folder,
    labelled_sources,
    photos_in,
    read_labels,
)
from drsweep.hub.sources.places import Folder
from drsweep.hub.survey import examine
from drsweep.progress import Progress
from drsweep.store import open_store


class FolderContents(NamedTuple):
    """A folder's photos, with the splits, classes and patients that its layout or its label files give."""

    url: str
    classes: list[str]
    photos: list[Photo]
    rejected: list[Rejected]
    remarks: list[str]

    @property
    def is_split(self) -> bool:
        return len({photo.official_split or "train" for photo in self.photos}) > 1


def list_folder(url: str) -> FolderContents:
    """List a folder's photos without reading one, and without asking for the order of its classes."""
    folder = Folder(open_store(url))
    by_layout, remarks = _by_layout(folder), list[str]()
    try:
        with located(folder):
            if not (sources := labelled_sources(folder, USUAL_SIZE, remarks)):
                return by_layout._replace(remarks=remarks)
            labels = read_labels(sources, None, USUAL_SIZE)
    except InputError as error:
        if not by_layout.photos:
            raise
        cause = str(error).splitlines()[0].removeprefix(f"{folder}: ")
        return by_layout._replace(
            remarks=[f"No label file was used, for grades, splits or patients: {cause}"]
        )
    if by_layout.is_split:  # one label file may serve the photos of train/ and test/
        splits = {photo.origin.stamp: photo.official_split for photo in by_layout.photos}
        labels.photos[:] = [
            replace(photo, official_split=photo.official_split or splits.get(photo.origin.stamp))
            for photo in labels.photos
        ]
    return _contents(folder, labels, remarks)


def audit_folder(contents: FolderContents, progress: Progress) -> Audit:
    lines = {each.id: Line(each.id, reason=each.reason) for each in contents.rejected}
    marks = {}
    pool = ThreadPoolExecutor(os.cpu_count())  # decoding releases the interpreter's lock
    try:
        findings = pool.map(examine, (photo.origin for photo in contents.photos))
        for done, (photo, finding) in enumerate(zip(contents.photos, findings, strict=True), start=1):
            lines[photo.id] = Line(
                photo.id,
                photo.label,
                photo.patient,
                rows=[
                    int(name == (photo.official_split or "train") and not finding.problem) for name in SPLITS
                ],
                reason=finding.problem,
                sha256=finding.sha256,
                signature=finding.signature,
                version_of=photo.version_of,
            )
            if not finding.problem:
                marks[photo.id] = finding.marks
            progress.stage("Checking photos", done, len(contents.photos))
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for every photo
    matched = with_matches(lines, find_matches(marks))
    return Audit(contents.url, None, contents.classes, matched, remarks=contents.remarks)


def _by_layout(folder: Folder) -> FolderContents:
    """List the photos by their folders alone, under any class names, and in no class's folder too."""
    files = photos_in(folder)
    wrapper = common_folder(list(files)) if files else ""
    places = {path: split_and_grade(path.removeprefix(wrapper)) for path in files}
    is_split = any(split for split, _ in places.values())
    grades = {path: grade or "no class" for path, (split, grade) in places.items() if split or not is_split}
    classes = Classes(tuple(sorted(set(grades.values()))), graded=0)
    listing = Listing(Folders(path=str(folder)), Grades(classes, {}, {}))
    for path, file in files.items():
        if path in grades:
            details = Details(path=path.removeprefix(wrapper))
            listing.add(path, grades[path], file, str(folder / path), split=places[path][0], details=details)
        else:
            listing.reject(path, "not in train/, val/ or test/")
    listing.identify(pattern="", ask=False)
    return _contents(folder, Labels(classes, listing.photos, listing.rejected), [])


def _contents(folder: Folder, labels: Labels, remarks: list[str]) -> FolderContents:
    """Return the labels with bare ids, as the user has named neither a source nor a cohort."""

    def bare(name: str) -> str:
        return name.partition("/")[2]

    photos = [
        replace(each, id=bare(each.id), patient=each.patient and bare(each.patient)) for each in labels.photos
    ]
    if len({photo.id for photo in photos}) < len(photos):  # two label files list one photo, which is a leak
        return FolderContents(
            str(folder), list(labels.classes.names), labels.photos, labels.rejected, remarks
        )
    rejected = [each._replace(id=bare(each.id)) for each in labels.rejected]
    return FolderContents(str(folder), list(labels.classes.names), photos, rejected, remarks)
