"""Grading raw photos with an exported model, and finding their patients for a model of both eyes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import numpy as np

from drsweep.answering import Probabilities, averaged, decide, fellow_probabilities, grades_of
from drsweep.deploy.folder import ModelFolder
from drsweep.errors import InputError
from drsweep.hub.imaging.dicom import DicomFile, read_headers
from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.photos import BadPhoto
from drsweep.hub.sources.label_file import NO_VALUE, read_table
from drsweep.hub.sources.names import PHOTO_SUFFIX, compiled_pattern, patients_in_names
from drsweep.hub.sources.patients import patient_id
from drsweep.hub.sources.photo_files import comparable, photo_file
from drsweep.hub.sources.places import Folder
from drsweep.metrics import Labels, referral_scores
from drsweep.options import Json
from drsweep.progress import Progress
from drsweep.store import ListedFile, open_store
from drsweep.training.panel import Panel

_BATCH = 32
_COLUMNS = {"photo": ("photo", "image", "file", "image_id"), "patient": ("patient", "patient_id")}


class Grader:
    def __init__(self, model: ModelFolder) -> None:
        self._model, self._manifest = model, model.manifest
        self._panel = Panel(len(model.manifest.classes))
        for run, weights in model.runs():
            self._panel.add(model.config, weights, run.thresholds, run.precision)

    def grade(self, photos: Sequence[Path], patients: Mapping[Path, str], progress: Progress) -> list[Json]:
        """Return a row for each file. One that cannot be graded has a `problem`."""
        problems: dict[Path, str] = {}
        batches = []
        with ThreadPoolExecutor() as pool:
            for start in range(0, len(photos), _BATCH):
                batch = photos[start : start + _BATCH]
                prepared = list(pool.map(self._prepare, batch))
                problems |= {
                    photo: why for photo, why in zip(batch, prepared, strict=True) if isinstance(why, str)
                }
                if images := [image for image in prepared if not isinstance(image, str)]:
                    batches.append(self._answer(images))
                progress.stage("Grading", start + len(batch), len(photos))
        graded = [photo for photo in photos if photo not in problems]
        rows = {}
        if batches:
            grades, probabilities = map(np.concatenate, zip(*batches, strict=True))
            rows = dict(zip(graded, self._decided(graded, patients, grades, probabilities), strict=True))
        return [
            {"photo": str(photo)}
            | ({"patient": patients.get(photo)} if self._manifest.method.both_eyes else {})
            | (rows.get(photo) or self._row())
            | {"problem": problems.get(photo)}
            for photo in photos
        ]

    def _prepare(self, photo: Path) -> Pixels | str:
        try:
            return self._model.pixels(photo)
        except BadPhoto as error:
            return str(error)

    def _answer(self, images: list[Pixels]) -> tuple[Labels, Probabilities]:
        first, *others = self._panel.answers(
            np.stack(images), np.arange(len(images)), self._manifest.method.tta
        )
        if not others:
            return first.predicted, first.probabilities
        mean = averaged([each.probabilities for each in (first, *others)])
        return grades_of(mean, self._model.config.loss.name), mean

    def _decided(
        self,
        photos: Sequence[Path],
        patients: Mapping[Path, str],
        grades: Labels,
        probabilities: Probabilities,
    ) -> list[Json]:
        """Apply what validation fixed. It needs all the photos, as a patient's may lie in two batches."""
        manifest, fellows = self._manifest, None
        if manifest.method.both_eyes:
            owners = [
                f"patient {patients[photo]}" if photo in patients else f"photo {photo}" for photo in photos
            ]
            fellows = fellow_probabilities(probabilities, np.array([*map(str, photos)]), np.array(owners))
        decisions = decide(probabilities, fellows, manifest.calibration, manifest.classes)
        if fellows is not None:
            grades = grades_of(decisions.probabilities, self._model.config.loss.name)
        referred = grades >= (manifest.classes.referable_from or 0)
        for point in manifest.calibration.referral_thresholds:
            referred = decisions.referred[point]
        scores = referral_scores(decisions.probabilities, manifest.classes)
        columns = (grades, decisions.calibrated, referred, scores)
        return [self._row(*values) for values in zip(*(column.tolist() for column in columns), strict=True)]

    def _row(
        self,
        grade: int | None = None,
        probabilities: Sequence[float] = (),
        referred: bool = False,
        score: float | None = None,
    ) -> Json:
        classes = self._manifest.classes
        row: Json = {"grade": grade, "class": None if grade is None else classes.names[grade]}
        if classes.referable_from is not None:
            row["referable"] = referred if grade is not None and grade < classes.graded else None
        row |= zip_longest((f"p_{name}" for name in classes.names), probabilities)
        return row | ({"referral_score": score} if self._manifest.calibration.referral_thresholds else {})


def photos_in(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each file with its path from the named folder. Only the system's clutter is left out."""
    photos: dict[Path, str] = {}
    for path in paths:
        names = Folder(open_store(str(path))).files() if path.is_dir() else None
        photos |= {path: path.name} if names is None else {path / name: name for name in names}
    if not photos:
        raise InputError(f"There are no files in {', '.join(map(str, paths))}.")
    return photos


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
