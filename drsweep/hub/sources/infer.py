"""Inferring a hub file from a folder of photos. What cannot be known from the folder is asked about."""

import json
import re
import shlex
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from drsweep.classes import DR_GRADES, Classes
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.grades import GradeMap, Grades
from drsweep.hub.imaging.pixels import decode
from drsweep.hub.imaging.steps import Crop, Frame
from drsweep.hub.photos import SPLITS, BadPhoto, Photo, Rejected, StoredFile
from drsweep.hub.sources.aptos import Aptos
from drsweep.hub.sources.base import Dataset, Setting, Source, rejections_of
from drsweep.hub.sources.folders import Folders, split_and_grade
from drsweep.hub.sources.label_file import NoHeader
from drsweep.hub.sources.names import stem
from drsweep.hub.sources.photo_files import comparable, photo_file, split_in_name
from drsweep.hub.sources.places import Folder, NotFound, Places, packed_hint
from drsweep.hub.sources.table import TableSource
from drsweep.options import Json, identity
from drsweep.store import ListedFile, open_store
from drsweep.text import one_line

USUAL_SIZE = 224
"""What pretrained backbones take. One hub of this size serves every sweep that needs no more."""

_SMALLEST_SIZE = 8
_SMALLEST_TO_CROP = 48  # thumbnails come cropped, and have no pixels to spare
_PHOTOS_MEASURED = 8
_FILES_TRIED = 16
_APTOS_ID = re.compile(r"/[0-9a-f]{12}$")
_LABEL_FILE = re.compile(r"\.(csv|tsv|txt|xlsx?)$", re.IGNORECASE)
_NEVER_LABELS = re.compile(r"(readme|licen[cs]e|submission|checksum|md5|sha\d)[^/]*$", re.IGNORECASE)
_NUMBERS = Classes(tuple(map(str, range(6))), graded=6)

Scale = tuple[Classes, GradeMap]
"""A hub's `classes` and `relabel`."""


class Inference(NamedTuple):
    document: Json
    remarks: list[str]
    """What its reader should know, one line each."""


class Labels(NamedTuple):
    """What a folder's sources say of its photos."""

    classes: Classes
    photos: list[Photo]
    rejected: list[Rejected]


def infer_hub_file(url: str, scale: Scale | None, size: int) -> Inference:
    """Infer a hub of `size` pixels, or fewer if its photos have fewer. `scale` is the user's own, if any."""
    folder, remarks = Folder(open_store(url)), list[str]()
    sources = labelled_sources(folder, size, remarks) or [_class_folders(folder)]
    classes, photos, _ = read_labels(sources, scale, size)
    document: Json = {"name": _name_of(folder), "sources": [_as_written(source) for source in sources]}
    if scale is None and classes != DR_GRADES:
        document["classes"] = [int(name) for name in classes.names]
        remarks.append("The grades do not run from 0 to 4, so they are taken for a scale of their own.")
    side = _longest_side(photos, size)
    if side < _SMALLEST_TO_CROP:
        document["recipe"] = "none"
    if side > USUAL_SIZE:
        remarks.append(f"The size is above the usual {USUAL_SIZE} because the sweep's image_size is.")
    return Inference(document | {"size": side}, remarks)


def labelled_sources(folder: Folder, size: int, remarks: list[str]) -> list[Dataset]:
    """Return the public dataset whose layout the folder has, or else a table for each label file, if any."""
    if public := _public_dataset(folder, size):
        return [public]
    photos = list(photos_in(folder))
    if not photos:
        advice = packed_hint(folder) or "Name a folder of class folders, or of photos and their label file."
        raise InputError(f"holds no photos. {advice}")
    paths = _possible_label_files(folder, photos)
    if len(paths) <= _FILES_TRIED and (len(paths) > 1 or _has_class_folders(photos)):
        graded = [path for path in paths if _has_grades(_table(folder, path))]
        if graded or _has_class_folders(photos):
            if unused := [path for path in paths if path not in graded]:
                remarks.append(f"Not used, as no columns of photos and grades were found: {_some(unused)}.")
            paths = graded
    return _tables(folder, paths) if paths else []


def photos_in(folder: Folder) -> dict[str, StoredFile]:
    return {path: file for path, entry in folder.files().items() if (file := photo_file(folder.store, entry))}


def read_labels(sources: Sequence[Dataset], scale: Scale | None, size: int) -> Labels:
    """Read the sources. Without a `scale`, the grades must be small numbers or the DR grades' names."""
    if scale:
        return _read(sources, scale, size)
    if not sources[0].public:
        with suppress(InputError):
            labels = _read(sources, (_NUMBERS, {}), size)
            grades = sorted({photo.label for photo in labels.photos})
            if {0, 4} <= set(grades) <= set(range(5)):
                return labels._replace(classes=DR_GRADES)
            if len(grades) > 1 and not {0, 5} <= set(grades):  # beside 0 to 4, a 5 often means ungradable
                return _read(sources, (Classes(tuple(map(str, grades)), len(grades)), {}), size)
    if isinstance(sources[0], Folders):
        _check_order_is_known(sources[0])
    return _read(sources, (DR_GRADES, {}), size)


def _read(sources: Sequence[Source], scale: Scale, size: int) -> Labels:
    setting = Setting(Places(None), *scale, size=size)
    try:
        listings = [source.read(setting) for source in sources]
    except NotFound as absence:
        raise InputError(f"{absence}.") from None
    except InputError as error:
        lines = "".join(f"\n  - {json.dumps(_as_written(each), ensure_ascii=False)}" for each in sources)
        raise InputError(f"{error}\nA hub file for this folder would start with:\nsources:{lines}") from None
    photos = [photo for listing in listings for photo in listing.photos]
    return Labels(scale[0], photos, rejections_of(listings))


def _class_folders(folder: Folder) -> Folders:
    photos = list(photos_in(folder))
    if not _has_class_folders(photos):
        raise InputError(
            f"nothing gives the grades of its {len(photos):,} photos. Put them in a folder for each class, "
            "or beside a CSV or xlsx file that has a column of their names and one of their grades."
        )
    return Folders(path=f"{folder}/{common_folder(photos)}".rstrip("/"))


def _has_class_folders(photos: Sequence[str]) -> bool:
    wrapper = common_folder(photos)
    return len({split_and_grade(path.removeprefix(wrapper))[1] for path in photos} - {None}) > 1


def common_folder(paths: Sequence[str]) -> str:
    """Return the folders that all the paths lie in, with a final slash."""
    first, last = (path.split("/")[:-1] for path in (min(paths), max(paths)))
    shared = next((n for n, pair in enumerate(zip(first, last, strict=False)) if len(set(pair)) > 1), None)
    return "".join(f"{name}/" for name in min(first, last, key=len)[:shared])


def _public_dataset(folder: Folder, size: int) -> Dataset | None:
    setting, found = Setting(Places(None), DR_GRADES, size=size), []
    for kind in Source.registry.values():
        if issubclass(kind, Dataset) and kind.public:
            # A file of the user's own may have the name of a dataset's. It is then read as any table.
            with suppress(NotFound, InputError):
                photos = (source := kind(path=str(folder))).read(setting).photos
                # Many copy APTOS's layout for photos of their own, whose patients its reader would ignore.
                if photos and (kind is not Aptos or all(_APTOS_ID.search(each.id) for each in photos)):
                    found.append(source)
    if len(found) > 1:
        raise InputError(
            f"holds several datasets: {', '.join(source.name for source in found)}. Name the folder of one, "
            "or list them under `sources` in a hub file and give this folder as --data."
        )
    return found[0] if found else None


def _possible_label_files(folder: Folder, photos: Sequence[str]) -> list[str]:
    """Return every spreadsheet, and each .txt file that starts by naming a photo."""
    files, names = folder.files(), {comparable(stem(path)) for path in photos}

    def names_a_photo(entry: ListedFile) -> bool:
        start = comparable(folder.store.read_range(entry.key, 0, 2000).decode("utf-8-sig", errors="replace"))
        return any(stem(word) in names for word in re.split(r'[\s,;|"]+', start))

    tables = [path for path in files if _LABEL_FILE.search(path) and not _NEVER_LABELS.search(path)]
    # Detection datasets keep a file of boxes under the name of each photo.
    lists = {path for path in tables if path.lower().endswith(".txt")}
    return [
        path
        for path in tables
        if path not in lists or (comparable(stem(path[:-4])) not in names and names_a_photo(files[path]))
    ]


def _has_grades(table: TableSource) -> bool:
    """Return whether the file has columns of photos and grades, whatever other faults it has."""
    try:
        table.read(Setting(Places(None), DR_GRADES))
    except (InputError, NotFound) as error:
        return not isinstance(error, NoHeader)
    return True


def _table(folder: Folder, path: str) -> TableSource:
    return TableSource(file=f"{folder}/{path}", path=str(folder))


def _tables(folder: Folder, paths: Sequence[str]) -> list[Dataset]:
    if len(paths) == 1:
        return [_table(folder, paths[0])]
    parts = {split_in_name(path): path for path in paths}
    if None in parts or "train" not in parts or len(parts) < len(paths):
        example = _as_written(_table(folder, paths[0]))
        raise InputError(
            f"holds {len(paths):,} label files ({_some(paths)}), whose names do not make them one split's "
            "train, val and test. Keep one in the folder, or write a hub file that names those to use:\n"
            f"sources:\n  - {json.dumps(example, ensure_ascii=False)}"
        )
    return [replace(_table(folder, parts[part]), alias=part, part=part) for part in SPLITS if part in parts]


def _check_order_is_known(source: Folders) -> None:
    paths = photos_in(Folder(open_store(source.path)))
    names = sorted({name for path in paths if (name := split_and_grade(path)[1])})
    try:
        for name in names:
            Grades(DR_GRADES, {}, {}).label(name)
    except InputError:
        listed = one_line(json.dumps(names[:12], ensure_ascii=False))
        raise InputError(
            f"the order of the classes cannot be known from their folders' names ({_some(names)}). List them "
            f"mildest first, as in --set {shlex.quote(f'classes={listed}')} after putting them in order, and "
            "add --set classes.graded=0 if they have none. `launch` takes these keys as hub.classes."
        ) from None


def _longest_side(photos: Sequence[Photo], enough: int) -> int:
    """Return the longest side among a few photos, but no more than `enough`.

    Above the usual size only the retina counts, as the crop would be enlarged to any more.
    """
    sides = []
    for photo in sorted(photos, key=lambda photo: digest(photo.id))[:_PHOTOS_MEASURED]:
        with suppress(BadPhoto):
            pixels, scale = decode(photo.origin.read(), enough if enough > USUAL_SIZE else _SMALLEST_SIZE)
            side = round(max(pixels.shape[:2]) / scale)
            if min(side, enough) > USUAL_SIZE:
                retina = Crop().apply(Frame(pixels, scale, enough)).pixels
                side = max(USUAL_SIZE, round(max(retina.shape[:2]) / scale))
            sides.append(side)
            if sides[-1] >= enough:
                break
    return min(max(sides, default=enough), enough)


def _as_written(source: Source) -> Json:
    written: Json = identity(source)
    return {key: value for key, value in written.items() if key != "version"}


def _name_of(folder: Folder) -> str:
    """Return the folder's name in the letters that a hub's may have. A digest stands in for other scripts."""
    own = unicodedata.normalize("NFKD", str(folder).rpartition("/")[2])
    name = re.sub(r"[^\w.-]+", "-", own.encode("ascii", "ignore").decode()).strip("_.-")[:48] or "photos"
    return f"{name}-{digest(own)[:6]}" if any(c.isalpha() and not c.isascii() for c in own) else name


def _some(names: Sequence[str], shown: int = 8) -> str:
    more = f" and {len(names) - shown:,} more" * (len(names) > shown)
    return ", ".join(f'"{one_line(name[:60])}"' for name in names[:shown]) + more
