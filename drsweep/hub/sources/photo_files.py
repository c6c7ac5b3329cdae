"""Matching the names in a label file to the files in a folder."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache

from drsweep.errors import InputError, located
from drsweep.hub.grades import split_named
from drsweep.hub.imaging.dicom import PREFIX_BYTES, DicomFile, is_dicom
from drsweep.hub.photos import StoredFile
from drsweep.hub.sources.base import Details, Listing
from drsweep.hub.sources.label_file import NO_VALUE, LabelRow, attributes_of
from drsweep.hub.sources.names import PHOTO_SUFFIX, stem
from drsweep.hub.sources.places import Folder, Incomplete, packed_hint
from drsweep.store import ListedFile, Store, StoreError
from drsweep.store.hubs import SplitName

_NUMBER = re.compile(r"\d{1,30}([.,]\d{1,30})?(e\+?\d{1,3})?")
_NO_SUFFIX = re.compile(r"(?!dicomdir$)[^.]*|[\d.]+", re.IGNORECASE)  # as archives name DICOM files
_JUST_PHOTOS = re.compile(r"(all|fundus|original|raw)?[ _-]?(images?|imgs?|photos?|pictures|data|files)")


def photo_file(store: Store, entry: ListedFile) -> StoredFile | None:
    """Return the file as a photo's origin, or None if it is of another kind."""
    name = entry.key.rpartition("/")[2]
    if suffix := PHOTO_SUFFIX.search(name):
        return (DicomFile if suffix[1].lower() in ("dcm", "dicom") else StoredFile)(store, entry)
    if entry.size > PREFIX_BYTES and _NO_SUFFIX.fullmatch(name):
        with suppress(StoreError):
            if is_dicom(store.read_range(entry.key, 0, PREFIX_BYTES)):
                return DicomFile(store, entry)
    return None


@lru_cache(maxsize=4096)
def split_in_name(path: str) -> SplitName | None:
    """Return the part of a split that a name such as `train_1.csv` or `val_images/` stands for."""
    for name in reversed(path.split("/")):
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        if parts := {part for word in words if (part := split_named(word))}:
            return parts.pop() if len(parts) == 1 else None
    return None


def comparable(name: str) -> str:
    # macOS stores é as two characters, and Windows writes paths with backslashes.
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


class PhotoFiles:
    """The photos below a folder. A name may differ in case, and lack the extension or the subfolders.

    Example:
        files = PhotoFiles(setting.places.folder(self.path), listing)
        files.add("17_left", "2", place="grades.csv, line 18", patient="17")
    """

    def __init__(self, folder: Folder, listing: Listing, prefix: str = "", by_path: bool = False) -> None:
        """Index the photos. The hub calls each `prefix` and its stem or, if `by_path`, its path."""
        self._folder, self._listing, self._prefix, self._by_path = folder, listing, prefix, by_path
        files = ((path, photo_file(folder.store, entry)) for path, entry in folder.files().items())
        self._entries = {path: file for path, file in files if file}
        self._unlabelled = set(self._entries)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for path in self._entries:
            for ending in _endings(path):
                self._by_ending[ending].append(path)

    def add(
        self,
        name: str,
        grade: str,
        place: str,
        patient: str | None = None,
        split: SplitName | None = None,
        details: Details | None = None,
    ) -> None:
        if not self._entries:
            hint = packed_hint(self._folder, self._folder.parent)
            raise Incomplete(
                f'{place}: names "{name[:80]}", but there are no photos in {self._folder}. '
                + (hint or "Put them there, or correct the source's `path`.")
            )
        path = self.path_of(name, place, split)
        self._unlabelled.discard(path or name)
        details = details or Details()
        details.path, details.written = unicodedata.normalize("NFC", path or ""), name
        origin = self._entries[path] if path else None
        if origin:
            self._listing.labelled_files.add(origin.stamp)
        self._listing.add(self._name_in_hub(path or name), grade, origin, place, patient, split, details)

    def add_row(self, row: LabelRow, patient: str | None = None, split: SplitName | None = None) -> None:
        details = Details(attributes=attributes_of(row))
        grade = "" if row.cells["grade"].casefold() in NO_VALUE else row.cells["grade"]
        self.add(row.cells["photo"], grade, row.place, patient, split, details)

    def add_all(self, rows: list[LabelRow], split: SplitName | None = None) -> None:
        """Add the rows of a label file that covers the whole folder, and reject the photos that it lacks."""
        for row in rows:
            self.add_row(row, split=split)
        self.reject_unlabelled()

    def reject_unlabelled(self) -> None:
        for path in sorted(self._unlabelled):
            self._listing.reject(self._prefix + unicodedata.normalize("NFC", path), "not in the label file")
            self._listing.unlabelled_files[self._listing.rejected[-1]] = self._entries[path].stamp

    def path_of(self, name: str, place: str, split: SplitName | None = None) -> str | None:
        wanted = comparable(name)
        # The longest ending first, as every patient's folder may hold a left.jpg.
        fitting = (self._by_ending.get(ending) for ending in _endings(name))
        paths = next(filter(None, fitting), None) or self._saved_as_number(wanted)
        if len(paths) > 1 or "/" in wanted:
            paths = _closest(name, paths)
        if len(paths) > 1 and split:  # each part may number its photos from 1
            paths = [path for path in paths if split_in_name(path.rpartition("/")[0]) == split] or paths
        if len(paths) > 1:  # a photo may lie beside the DICOM file that it was exported from
            paths = [path for path in paths if not isinstance(self._entries[path], DicomFile)] or paths
        if len(paths) > 1:
            with located(place):
                raise InputError(
                    f'"{name}" could be {paths[0]} or {paths[1]} in {self._folder}. Write the path in full.'
                )
        return paths[0] if paths else None

    def _name_in_hub(self, path: str) -> str:
        return self._prefix + unicodedata.normalize("NFC", path if self._by_path else stem(path))

    def _saved_as_number(self, name: str) -> list[str]:
        """Find the files whose name a spreadsheet turned into this number, as `007` into `7`."""
        if not _NUMBER.fullmatch(name):
            return []
        shown = Decimal(name.replace(",", "."))
        if "e" not in name:
            return self._numbers.get(shown, [])
        rounding = Decimal(5).scaleb(int(shown.as_tuple().exponent) - 1)
        return [
            path for number, paths in self._long_numbers if abs(number - shown) <= rounding for path in paths
        ]

    @cached_property
    def _numbers(self) -> dict[Decimal, list[str]]:
        numbers: dict[Decimal, list[str]] = defaultdict(list)
        for name, paths in self._by_ending.items():
            if _NUMBER.fullmatch(name):
                numbers[Decimal(name.replace(",", "."))] += paths
        return numbers

    @cached_property
    def _long_numbers(self) -> list[tuple[Decimal, list[str]]]:
        return [(number, paths) for number, paths in self._numbers.items() if number >= 1000]


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c.jpg`."""
    endings = [PHOTO_SUFFIX.sub("", comparable(path))]
    while "/" in endings[-1]:
        endings.append(endings[-1].partition("/")[2])
    return endings


def _closest(name: str, paths: list[str]) -> list[str]:
    """Choose among files with the right stem by their folders, and then by their extension."""
    if name in paths:
        return [name]
    wanted = comparable(name).split("/")
    folders = [part for part in wanted[:-1] if part not in ("", ".")][::-1]

    def fit(path: str) -> tuple[bool, int, bool] | None:
        *own, file_name = comparable(path).split("/")
        # Either may have more folders in front: the name can be a full path on another computer.
        # A folder that is just called Images may have been called anything there.
        pairs = list(zip(folders, own[::-1], strict=False))
        if any(named != found and not _JUST_PHOTOS.fullmatch(found) for named, found in pairs):
            return None
        return all(named == found for named, found in pairs), len(pairs), file_name == wanted[-1]

    fits = {path: score for path in paths if (score := fit(path)) is not None}
    return [path for path, score in fits.items() if score == max(fits.values())]
