"""Inferring a hub file from a folder of photos. What cannot be known from the folder is asked about."""

import json
import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from drsweep.classes import DR_GRADES, Classes
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.grades import GradeMap, Grades, split_named
from drsweep.hub.photos import SPLITS, BadPhoto, Photo
from drsweep.hub.pixels import decode
from drsweep.hub.sources.base import Dataset, Setting, Source
from drsweep.hub.sources.folders import Folders, split_and_grade
from drsweep.hub.sources.photo_files import PHOTO_SUFFIX, comparable, stem
from drsweep.hub.sources.places import Folder, NotFound, Places
from drsweep.hub.sources.table import Table
from drsweep.options import Json, identity
from drsweep.store import Entry, open_store
from drsweep.store.hubs import SplitName

USUAL_SIZE = 224
"""What pretrained backbones take. One hub of this size serves every sweep that needs no more."""

_SMALLEST_SIZE = 8
_SMALLEST_TO_CROP = 48  # thumbnails come cropped, and have no pixels to spare
_PHOTOS_MEASURED = 8
_LABEL_FILE = re.compile(r"\.(csv|tsv|txt|xlsx?)$", re.IGNORECASE)
_NEVER_LABELS = re.compile(r"(readme|licen[cs]e|submission|checksum|md5|sha\d)[^/]*$", re.IGNORECASE)
_NUMBERS = Classes(tuple(map(str, range(6))), graded=6)

Scale = tuple[Classes, GradeMap]
"""A hub's `classes` and `relabel`."""


class Inference(NamedTuple):
    document: Json
    remarks: list[str]
    """What its reader should know, one line each."""


def infer_hub_file(url: str, scale: Scale | None, size: int) -> Inference:
    """`scale` is the user's own, if they gave one. The hub has `size` pixels unless its photos have fewer."""
    folder, remarks = Folder(open_store(url)), list[str]()
    sources = infer_sources(folder, remarks)
    numbers = None if scale else _numbers_in(sources)
    if numbers is None:
        if scale is None and isinstance(sources[0], Folders):
            _check_order_is_known(sources[0])
        photos = read_photos(sources, scale or (DR_GRADES, {}))
    else:
        photos = numbers
    document: Json = {"name": _name_of(folder), "sources": [_as_written(source) for source in sources]}
    if numbers and not {0, 4} <= (grades := {photo.label for photo in numbers}):
        document["classes"] = sorted(grades)
        remarks.append("The grades do not run from 0 to 4, so they are taken for a scale of their own.")
    side = _longest_side(photos, size)
    if side < _SMALLEST_TO_CROP:
        document["recipe"] = "none"
    if side > USUAL_SIZE:
        remarks.append(f"The size is above the usual {USUAL_SIZE} because the sweep's image_size is.")
    return Inference(document | {"size": side}, remarks)


def infer_sources(folder: Folder, remarks: list[str]) -> Sequence[Dataset]:
    """A public dataset if the folder has its layout, or else the label files, or else the class folders."""
    if public := _public_dataset(folder):
        return [public]
    files = folder.files()
    photos = [path for path in files if PHOTO_SUFFIX.search(path)]
    if not photos:
        raise InputError(
            "holds no photos. Name a folder of class folders, or of photos and their label file."
        )
    if label_files := _label_files(folder, files, photos):
        return _tables(folder, label_files, remarks)
    wrapper = common_folder(photos)
    classes = {split_and_grade(path.removeprefix(wrapper))[1] for path in photos} - {None}
    if len(classes) < 2:
        raise InputError(
            f"nothing gives the grades of its {len(photos):,} photos. Put them in a folder for each class, "
            "or beside a CSV or xlsx file that has a column of their names and one of their grades."
        )
    return [Folders(path=f"{folder}/{wrapper}".rstrip("/"))]


def read_photos(sources: Sequence[Source], scale: Scale) -> list[Photo]:
    setting = Setting(Places(None), *scale)
    try:
        return [photo for source in sources for photo in source.read(setting).photos]
    except NotFound as absence:
        raise InputError(f"{absence}.") from None
    except InputError as error:
        lines = "".join(f"\n  - {json.dumps(_as_written(each), ensure_ascii=False)}" for each in sources)
        raise InputError(f"{error}\nA hub file for this folder would start with:\nsources:{lines}") from None


def common_folder(paths: Sequence[str]) -> str:
    """The folders that all the paths lie in, as unpacking an archive leaves them, with a final slash."""
    first, last = (path.split("/")[:-1] for path in (min(paths), max(paths)))
    shared = next((n for n, pair in enumerate(zip(first, last, strict=False)) if len(set(pair)) > 1), None)
    return "".join(f"{name}/" for name in min(first, last, key=len)[:shared])


def _public_dataset(folder: Folder) -> Dataset | None:
    places, found = Places(None), []
    for kind in Source.registry.values():
        if issubclass(kind, Dataset) and kind.public:
            # A file of the user's own may have the name of a dataset's. It is then read as any table.
            with suppress(NotFound, InputError):
                if (source := kind(path=str(folder))).read(Setting(places, DR_GRADES)).photos:
                    found.append(source)
    if len(found) > 1:
        raise InputError(
            f"holds several datasets: {', '.join(source.name for source in found)}. Name the folder of one, "
            "or list them under `sources` in a hub file and give this folder as --data."
        )
    return found[0] if found else None


def _label_files(folder: Folder, files: Mapping[str, Entry], photos: Sequence[str]) -> list[str]:
    """Tables are label files until shown otherwise. A .txt file is one if it starts by naming a photo."""
    names = {comparable(stem(path)) for path in photos}

    def names_a_photo(entry: Entry) -> bool:
        if entry.size > 2**28:
            return True  # its reader says that it is too large
        start = comparable(folder.store.read(entry.key)[:2000].decode(errors="replace"))
        return any(stem(word) in names for word in re.split(r'[\s,;|"\ufeff]+', start))

    tables = [path for path in files if _LABEL_FILE.search(path) and not _NEVER_LABELS.search(path)]
    # Detection datasets keep a file of boxes under the name of each photo.
    lists = {path for path in tables if path.lower().endswith(".txt")}
    return [
        path
        for path in tables
        if path not in lists or (comparable(stem(path[:-4])) not in names and names_a_photo(files[path]))
    ]


def _tables(folder: Folder, paths: Sequence[str], remarks: list[str]) -> list[Dataset]:
    if len(paths) == 1:
        return [Table(file=f"{folder}/{paths[0]}", path=str(folder))]
    parts = {_part_named_by(path): path for path in paths}
    if None in parts or "train" not in parts or len(parts) < len(paths):
        example = {"name": "table", "file": f"{folder}/{paths[0]}", "path": str(folder)}
        raise InputError(
            f"holds {len(paths):,} label files ({_some(paths)}), whose names do not make them one split's "
            "train, val and test. Keep one in the folder, or write a hub file that names those to use:\n"
            f"sources:\n  - {json.dumps(example, ensure_ascii=False)}"
        )
    return [
        Table(alias=part, part=part, file=f"{folder}/{parts[part]}", path=str(folder))
        for part in SPLITS
        if part in parts
    ]


def _part_named_by(path: str) -> SplitName | None:
    """`train_1.csv`, `testLabels.csv` and `valid/_classes.csv` each name one part of a split."""
    for name in reversed(path.split("/")):
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        if parts := {part for word in words if (part := split_named(word))}:
            return parts.pop() if len(parts) == 1 else None
    return None


def _numbers_in(sources: Sequence[Dataset]) -> list[Photo] | None:
    """The photos, if their grades are numbers on a scale of at most five."""
    if sources[0].public:
        return None
    with suppress(InputError):
        photos = read_photos(sources, (_NUMBERS, {}))
        grades = {photo.label for photo in photos}
        if len(grades) > 1 and not {0, 5} <= grades:  # beside 0 to 4, a 5 often stands for ungradable
            return photos
    return None


def _check_order_is_known(source: Folders) -> None:
    paths = filter(PHOTO_SUFFIX.search, Folder(open_store(source.path)).files())
    names = sorted({name for path in paths if (name := split_and_grade(path)[1])})
    try:
        for name in names:
            Grades(DR_GRADES, {}, {}).label(name)
    except InputError:
        listed = json.dumps(names[:12], ensure_ascii=False)
        raise InputError(
            f"the order of the classes cannot be known from their folders' names ({_some(names)}). List them "
            f"mildest first, as in --set {shlex.quote(f'classes={listed}')} after putting them in order, and "
            "add --set classes.graded=0 if they have none. `launch` takes these keys as hub.classes."
        ) from None


def _longest_side(photos: Sequence[Photo], enough: int) -> int:
    """Of a few photos, and at most `enough`: storing more pixels than the photos have gains nothing."""
    sides = []
    for photo in sorted(photos, key=lambda photo: digest(photo.id))[:_PHOTOS_MEASURED]:
        with suppress(BadPhoto):
            pixels, scale = decode(photo.origin.read(), _SMALLEST_SIZE)
            sides.append(round(max(pixels.shape[:2]) / scale))
            if sides[-1] >= enough:
                break
    return min(max(sides, default=enough), enough)


def _as_written(source: Source) -> Json:
    written: Json = identity(source)
    return {key: value for key, value in written.items() if key != "version"}


def _name_of(folder: Folder) -> str:
    """The folder's name in the letters that a hub's may have. A digest stands in for other scripts."""
    own = unicodedata.normalize("NFKD", str(folder).rpartition("/")[2])
    name = re.sub(r"[^\w.-]+", "-", own.encode("ascii", "ignore").decode()).strip("_.-")[:48] or "photos"
    return f"{name}-{digest(own)[:6]}" if any(c.isalpha() and not c.isascii() for c in own) else name


def _some(names: Sequence[str], shown: int = 8) -> str:
    more = f" and {len(names) - shown:,} more" * (len(names) > shown)
    return ", ".join(json.dumps(name[:60], ensure_ascii=False) for name in names[:shown]) + more
