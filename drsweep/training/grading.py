"""From a network's outputs to grades, class probabilities and scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from drsweep.classes import Classes
from drsweep.metrics import Labels, Scores, score
from drsweep.training.losses import Loss

Thresholds = tuple[float, ...]


@dataclass(frozen=True)
class Graded:
    predicted: Labels
    probabilities: NDArray[np.float32]
    scores: Scores


def answers(
    outputs: Tensor, loss: Loss, classes: int, thresholds: Thresholds | None
) -> tuple[Labels, NDArray[np.float32]]:
    """The predicted classes and the probabilities, from outputs on the host."""
    probabilities = loss.probabilities(outputs, classes).numpy()
    if thresholds is None:
        return probabilities.argmax(1), probabilities
    return np.searchsorted(thresholds, outputs[:, 0].numpy()), probabilities


def grade(outputs: Tensor, labels: Labels, loss: Loss, classes: Classes, cuts: Thresholds | None) -> Graded:
    predicted, probabilities = answers(outputs, loss, len(classes), cuts)
    return Graded(predicted, probabilities, score(labels, predicted, probabilities, classes))


def fit_thresholds(outputs: NDArray[np.floating], labels: Labels, grades: int) -> Thresholds:
    """The cuts that give the highest QWK on these photos, exactly.

    1 − QWK is the observed squared error over that of chance. Moving a photo from grade k to k + 1 adds
    2k + 1 − 2·label to the first and 2k + 1 − 2·mean label to the second. So for a given ratio r, each cut
    minimises `observed − r · chance` on its own, and repeating that with the new ratio reaches the least
    one (Dinkelbach's method).
    """
    halfway = np.arange(grades - 1) + 0.5
    values, value_of_photo = np.unique(outputs.astype(np.float64), return_inverse=True)
    if len(values) < 2 or labels.min() == labels.max():
        return tuple(halfway.tolist())

    def above_each_cut(per_photo: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.append(np.bincount(value_of_photo, per_photo)[::-1].cumsum()[::-1], 0)

    photos, label_sums = above_each_cut(np.ones(len(labels))), above_each_cut(labels.astype(np.float64))
    observed = 2 * (halfway[:, None] * photos - label_sums)
    chance = 2 * (halfway[:, None] - labels.mean()) * photos
    at_grade_zero = float(np.square(labels).sum())
    each = np.arange(grades - 1)

    def ratio_of(cuts: Labels) -> float:
        return float(
            (at_grade_zero + observed[each, cuts].sum()) / (at_grade_zero + chance[each, cuts].sum())
        )

    best = observed.argmin(1)
    while ratio_of(cuts := np.sort((observed - ratio_of(best) * chance).argmin(1))) < ratio_of(best) - 1e-12:
        best = cuts
    places = np.concatenate([[values[0] - 0.5], (values[:-1] + values[1:]) / 2, [values[-1] + 0.5]])
    return tuple(places[best].tolist())
