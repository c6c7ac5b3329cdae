"""Matching the names in a label file to the files in a folder."""

import re
import unicodedata
from collections import defaultdict
from decimal import Decimal
from functools import cached_property

from drsweep.errors import InputError, located
from drsweep.hub.photos import StoredFile
from drsweep.hub.sources.base import Listing
from drsweep.hub.sources.places import Folder
from drsweep.store.hubs import SplitName

PHOTO_SUFFIX = re.compile(r"\.(jpe?g|png|tiff?|bmp)$", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,30}([.,]\d{1,30})?(e\+?\d{1,3})?")


def stem(path: str) -> str:
    return PHOTO_SUFFIX.sub("", path.rpartition("/")[2])


def comparable(name: str) -> str:
    # macOS stores é as two characters, and Windows writes paths with backslashes.
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


class PhotoFiles:
    """The photos below a folder. A name may differ in case, and lack the extension or the subfolders."""

    def __init__(self, folder: Folder, listing: Listing, prefix: str = "", by_path: bool = False) -> None:
        """In the hub, a photo is called `prefix` and its stem or, if `by_path`, its path from the folder."""
        self._folder, self._listing, self._prefix, self._by_path = folder, listing, prefix, by_path
        self._entries = {path: entry for path, entry in folder.files().items() if PHOTO_SUFFIX.search(path)}
        self._unlabelled = set(self._entries)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for path in self._entries:
            for ending in _endings(path):
                self._by_ending[ending].append(path)

    def add(
        self, name: str, grade: str, place: str, patient: str | None = None, split: SplitName | None = None
    ) -> None:
        path = self.path_of(name, place)
        origin = StoredFile(self._folder.store, self._entries[path]) if path else None
        self._unlabelled.discard(path or name)
        self._listing.add(self._name_in_hub(path or name), grade, origin, place, patient, split)

    def reject_unlabelled(self) -> None:
        for path in sorted(self._unlabelled):
            self._listing.reject(self._prefix + unicodedata.normalize("NFC", path), "not in the label file")

    def path_of(self, name: str, place: str) -> str | None:
        wanted = comparable(name)
        # The longest ending first, as every patient's folder may hold a left.jpg.
        fitting = (self._by_ending.get(ending) for ending in _endings(name))
        paths = next(filter(None, fitting), None) or self._saved_as_number(wanted)
        if len(paths) > 1 or "/" in wanted:
            paths = _closest(name, paths)
        if len(paths) > 1:
            with located(place):
                raise InputError(
                    f'"{name}" could be {paths[0]} or {paths[1]} in {self._folder}. Write the path in full.'
                )
        return paths[0] if paths else None

    def _name_in_hub(self, path: str) -> str:
        return self._prefix + unicodedata.normalize("NFC", path if self._by_path else stem(path))

    def _saved_as_number(self, name: str) -> list[str]:
        """A spreadsheet saves `007` as `7`, and the APTOS id `123456789e12` as `1.23E+20`."""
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
    """`a/b/c`, `b/c` and `c` for `a/b/c.jpg`."""
    parts = PHOTO_SUFFIX.sub("", comparable(path)).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _closest(name: str, paths: list[str]) -> list[str]:
    """Of files with the right stem, those whose folders fit the name, and then whose extension does."""
    if name in paths:
        return [name]
    wanted = comparable(name).split("/")
    folders = [part for part in wanted[:-1] if part not in ("", ".")][::-1]

    def fit(path: str) -> tuple[int, bool] | None:
        *own, file_name = comparable(path).split("/")
        # Either may have more folders in front: the name can be a full path on another computer.
        if any(left != right for left, right in zip(folders, own[::-1], strict=False)):
            return None
        return min(len(folders), len(own)), file_name == wanted[-1]

    fits = {path: score for path in paths if (score := fit(path)) is not None}
    return [path for path, score in fits.items() if score == max(fits.values())]
