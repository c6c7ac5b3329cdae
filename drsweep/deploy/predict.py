"""Grading raw photos with an exported model."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import numpy as np

from drsweep.answering import Probabilities, averaged, decide, fellow_probabilities, grades_of
from drsweep.deploy.folder import ModelFolder
from drsweep.errors import InputError
from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.photos import BadPhoto
from drsweep.hub.sources.places import Folder
from drsweep.metrics import Labels, referral_scores
from drsweep.options import Json
from drsweep.progress import Progress
from drsweep.store import open_store
from drsweep.training.panel import Panel

_BATCH = 32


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
