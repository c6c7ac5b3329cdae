"""One offline page of a run's worst mistakes and typical photos, each beside its heat map."""

from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from drsweep import __version__
from drsweep.classes import Classes
from drsweep.config.parse import parse
from drsweep.deploy.attribution import HeatMap, heat_maps
from drsweep.errors import InputError
from drsweep.hub.load import load_images
from drsweep.pages import jpeg_url, page_environment
from drsweep.plugins.loading import PLUGINS
from drsweep.progress import Progress
from drsweep.results.leaderboard.entries import Entry
from drsweep.runs.weights import complete_weights
from drsweep.store.hubs import read_hub
from drsweep.store.plugins import read_plugin
from drsweep.store.predictions import Predictions, read_predictions
from drsweep.store.runs import run_name
from drsweep.training.config import RunConfig
from drsweep.training.inference import Predictor

_SHOWN_SIDE = 384
_JPEG_QUALITY = 90
_RAISED, _LOWERED = (255, 70, 0), (0, 160, 255)


class _Picture(NamedTuple):
    photo: str
    label: str
    predicted: str
    probability: float
    heat: HeatMap
    image_url: str
    heat_url: str


def explanation_page(
    entry: Entry,
    split: Literal["val", "test"],
    mistakes: int,
    typical: int,
    cautions: list[str],
    progress: Progress,
) -> bytes:
    """The page for the trial's first run, which is also the one that `export` writes."""
    store, run = entry.revision.store, entry.runs[0]
    PLUGINS.provide(read_plugin(store, plugin) for plugin in run.plugins)
    config, hub = parse(RunConfig, run.config), read_hub(store, run.hub)
    classes, answers = hub.summary.classes, read_predictions(store, run, split)
    if not len(answers.label):
        raise InputError(f"Hub {hub.summary.name} has no test photos. Leave out --test.")

    worst = worst_mistakes(answers, classes, mistakes)
    usual = [typical_photos(answers, label, typical) for label in range(len(classes))]
    rows = sorted({*worst, *(row for each in usual for row in each)})
    images = load_images(store, hub, config.image_size, split, run.fold, rows)
    predictor = Predictor(config, len(classes), complete_weights(store, run), run.thresholds)
    method, maps = heat_maps(predictor, images, classes, progress)
    shown = [_enlarged(cv2.GaussianBlur(each.values, (0, 0), config.image_size / 128)) for each in maps]
    # One scale for all photos, so that a map on which little depends looks faint.
    scale = float(np.quantile(np.abs(shown), 0.998)) or 1.0
    pictures = {
        row: _Picture(
            str(answers.photo[row]),
            classes.names[answers.label[row]],
            classes.names[answers.predicted[row]],
            float(answers.probabilities[row, answers.predicted[row]]),
            heat,
            jpeg_url(_enlarged(image), _JPEG_QUALITY),
            jpeg_url(_overlaid(_enlarged(image), values / scale), _JPEG_QUALITY),
        )
        for row, image, heat, values in zip(rows, images, maps, shown, strict=True)
    }
    is_right = answers.label == answers.predicted
    template = page_environment("drsweep.deploy").get_template("explain.html")
    page = template.render(
        title=f"{entry.revision}, trial {entry.trial.number}",
        run=run_name(run.seed, run.fold),
        config=config,
        hub=hub.summary.name,
        split="test" if split == "test" else "validation",
        photos=len(is_right),
        wrong=int((~is_right).sum()),
        method=method,
        cautions=cautions,
        of_grades={each.of_grade for each in maps},
        mistakes=[pictures[row] for row in worst],
        classes=[
            (name, int(own.sum()), int(is_right[own].sum()), [pictures[row] for row in usual[label]])
            for label, name in enumerate(classes.names)
            for own in [answers.label == label]
            if typical
        ],
        version=__version__,
    )
    return page.encode()


def worst_mistakes(answers: Predictions, classes: Classes, count: int) -> list[int]:
    """The rows that are the most grades off, the most confident first. Other classes are one apart."""
    on_scale = np.maximum(answers.label, answers.predicted) < classes.graded
    distance = np.where(
        on_scale, np.abs(answers.label - answers.predicted), answers.label != answers.predicted
    )
    order = np.lexsort((-answers.probabilities.max(1), -distance))
    return _distinct_photos(answers, order[distance[order] > 0], count)


def typical_photos(answers: Predictions, label: int, count: int) -> list[int]:
    """The class's rightly graded rows of middling confidence or, if it has none, its middling rows."""
    rows = np.flatnonzero(answers.label == label)
    if not len(rows):
        return []
    right = rows[answers.predicted[rows] == label]
    rows = right if len(right) else rows
    confidence = answers.probabilities[rows, label]
    return _distinct_photos(
        answers, rows[np.argsort(np.abs(confidence - np.median(confidence)), kind="stable")], count
    )


def _distinct_photos(answers: Predictions, rows: NDArray[np.intp], count: int) -> list[int]:
    """The first rows, without a second variant of any photo."""
    _, first = np.unique(answers.photo[rows], return_index=True)
    return [int(row) for row in rows[np.sort(first)][:count]]


def _enlarged(image: NDArray[Any]) -> NDArray[Any]:
    """Resize an image for the page. A small one keeps its square pixels, as the network saw them."""
    method = (
        cv2.INTER_NEAREST
        if len(image) < 64
        else cv2.INTER_AREA
        if len(image) > _SHOWN_SIDE
        else cv2.INTER_CUBIC
    )
    return cv2.resize(image, (_SHOWN_SIDE, _SHOWN_SIDE), interpolation=method)


def _overlaid(image: NDArray[np.uint8], values: NDArray[np.float32]) -> NDArray[np.uint8]:
    grey = 0.7 * cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    opacity = np.abs(values).clip(max=1)[..., None] ** 0.75
    colour = np.where(values[..., None] > 0, _RAISED, _LOWERED)
    return np.asarray((1 - opacity) * grey + opacity * colour, np.uint8)
