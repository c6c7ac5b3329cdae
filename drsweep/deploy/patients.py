"""Whose photos `predict` is given, for a model that answers with both eyes."""

from collections.abc import Mapping
from pathlib import Path

from drsweep.errors import InputError
from drsweep.hub.imaging.dicom import DicomFile, read_headers
from drsweep.hub.sources.label_file import NO_VALUE, read_table
from drsweep.hub.sources.names import PHOTO_SUFFIX, compiled_pattern, patients_in_names
from drsweep.hub.sources.patients import patient_id
from drsweep.hub.sources.photo_files import comparable, photo_file
from drsweep.hub.sources.places import Folder
from drsweep.store import ListedFile, open_store

_COLUMNS = {"photo": ("photo", "image", "file", "image_id"), "patient": ("patient", "patient_id")}


def patients_of(photos: Mapping[Path, str], table: Path | None, pattern: str | None) -> dict[Path, str]:
    """Find patients in a table, by a pattern, or else as a hub does: in DICOM headers and in the names."""
    if table and pattern:
        raise InputError("--patients and --patient-pattern both name the patients. Leave one out.")
    if table:
        written = _from_table(photos, table)
    else:
        names = {path: name for path, name in photos.items() if PHOTO_SUFFIX.search(name)}
        try:
            if pattern:
                compiled_pattern(pattern)
            named = patients_in_names([*names.values()], pattern or "", ask=False)
        except (ValueError, InputError) as error:
            raise InputError(str(error).replace("`patient_pattern`", "--patient-pattern")) from None
        written = {path: named[name] for path, name in names.items() if name in named}
        written |= {} if pattern else _from_headers(photos)
    return {path: patient_id("", patient).removeprefix("/") for path, patient in written.items()}


def _from_table(photos: Mapping[Path, str], table: Path) -> dict[Path, str]:
    rows = [row.cells for row in read_table(Folder(open_store(str(table.parent))), table.name, _COLUMNS)]
    known = {_bare(row["photo"]): row["patient"] for row in rows if row["patient"].casefold() not in NO_VALUE}
    found = {}
    for path in photos:
        parts = _bare(str(path.absolute())).split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        if ending := next(filter(known.__contains__, endings), None):
            found[path] = known[ending]
    if not found:
        raise InputError(f"--patients {table}: it names none of the photos. Give their names or their paths.")
    return found


def _bare(path: str) -> str:
    return PHOTO_SUFFIX.sub("", comparable(path))


def _from_headers(photos: Mapping[Path, str]) -> dict[Path, str]:
    files = {
        path: photo_file(open_store(str(path.parent)), ListedFile(path.name, path.stat().st_size, ""))
        for path in photos
        if path.is_file()
    }
    dicoms = {path: file for path, file in files.items() if isinstance(file, DicomFile)}
    headers = zip(dicoms, read_headers([*dicoms.values()]), strict=True)
    return {path: header.patient for path, header in headers if header.patient}
