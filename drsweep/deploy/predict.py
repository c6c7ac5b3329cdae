"""Grading raw photos with an exported model."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from drsweep.classes import Classes
from drsweep.config.parse import parse
from drsweep.deploy.manifest import MANIFEST, WEIGHTS, Manifest
from drsweep.errors import InputError, located
from drsweep.hub.imaging.pixels import Pixels, resized
from drsweep.hub.imaging.steps import Step
from drsweep.hub.photos import MAX_FILE_BYTES, BadPhoto
from drsweep.hub.recipes import as_exported, preprocess
from drsweep.hub.sources.places import Folder
from drsweep.plugins.export import activate_exported
from drsweep.store import StoreError, open_store
from drsweep.training.config import RunConfig
from drsweep.training.inference import Predictor

_BATCH = 16


@dataclass(frozen=True)
class GradedPhoto:
    photo: Path
    grade: int | None = None
    probabilities: tuple[float, ...] = ()
    problem: str | None = None


class Grader:
    def __init__(self, folder: Path, plugins: Sequence[str] = ()) -> None:
        try:
            store = open_store(str(folder))
            self.manifest, weights = Manifest.read(store, MANIFEST), store.read(WEIGHTS)
        except StoreError as error:
            raise InputError(f"{error} MODEL is a folder that `drsweep export` wrote.") from None
        if hashlib.sha256(weights).hexdigest() != self.manifest.weights_sha256:
            raise InputError(
                f"{folder / WEIGHTS} is damaged, or from another export. Copy or export it again."
            )
        activate_exported(plugins, self.manifest.plugins, folder)
        with located(folder / MANIFEST):
            self._config = config = parse(RunConfig, self.manifest.config, "config")
            self._steps = [parse(Step, as_exported(step), "recipe") for step in self.manifest.recipe]
        self._predictor = Predictor(config, len(self.manifest.classes), weights, self.manifest.thresholds)

    def grade(self, photos: Sequence[Path]) -> Iterator[GradedPhoto]:
        with ThreadPoolExecutor() as pool:
            for start in range(0, len(photos), _BATCH):
                batch = photos[start : start + _BATCH]
                prepared = list(pool.map(self._prepare, batch))
                graded = self._answer([image for image in prepared if not isinstance(image, str)])
                for photo, image in zip(batch, prepared, strict=True):
                    yield (
                        GradedPhoto(photo, problem=image)
                        if isinstance(image, str)
                        else GradedPhoto(photo, *next(graded))
                    )

    def _prepare(self, photo: Path) -> Pixels | str:
        """The pixels that training would have seen, or why there are none."""
        try:
            if not photo.is_file():
                return "no such file"
            if photo.stat().st_size > MAX_FILE_BYTES:
                return f"too large: the file is above the limit of {MAX_FILE_BYTES >> 30} GiB"
            stored = preprocess(photo.read_bytes(), self._steps, self.manifest.size)
        except BadPhoto as error:
            return str(error)
        except OSError as error:
            return str(error.strerror)
        return resized(stored, self._config.image_size, self._config.image_size)

    def _answer(self, images: list[Pixels]) -> Iterator[tuple[int, tuple[float, ...]]]:
        grades, probabilities, _ = self._predictor.answer(np.stack(images))
        yield from zip(grades.tolist(), map(tuple, probabilities.tolist()), strict=True)


def graded_row(answer: GradedPhoto, classes: Classes) -> dict[str, object]:
    grade, limit = answer.grade, classes.referable_from
    is_graded = grade is not None and grade < classes.graded
    return {
        "photo": str(answer.photo),
        "grade": grade,
        "class": None if grade is None else classes.names[grade],
        **({"referable": (grade or 0) >= limit if is_graded else None} if limit else {}),
        **dict(zip_longest((f"p_{name}" for name in classes.names), answer.probabilities)),
        "problem": answer.problem,
    }


def photos_in(paths: Sequence[Path]) -> list[Path]:
    """Folders give every file below them but the system's clutter, so that none is passed over in silence."""
    photos = []
    for path in paths:
        photos += [path / name for name in Folder(open_store(str(path))).files()] if path.is_dir() else [path]
    if not photos:
        raise InputError(f"There are no files in {', '.join(map(str, paths))}.")
    return photos
