"""From a network's outputs to grades and class probabilities."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.metrics import Labels
from drsweep.training.losses import Loss

Thresholds = tuple[float, ...]

_SHRINKAGE = 0.5
_GRADE_SHARE = 0.1


class Answers(NamedTuple):
    """What a network says of some photos. The loss decides how its outputs are read."""

    predicted: Labels
    probabilities: NDArray[np.float32]
    outputs: NDArray[np.float32]
    """Logits, or a regression's single number."""


def answers_from(outputs: Tensor, loss: Loss, classes: int, thresholds: Thresholds | None) -> Answers:
    """Reads outputs on the host, through `thresholds` if they are a regression's."""
    if thresholds is not None:
        probabilities = _regression_probabilities(outputs[:, 0].numpy(), thresholds)
        return Answers(probabilities.argmax(1), probabilities, outputs.numpy())
    decoded = loss.probabilities(outputs, classes)
    return Answers(loss.predicted_classes(decoded).long().numpy(), decoded.numpy(), outputs.numpy())


def fit_thresholds(outputs: NDArray[np.floating], labels: Labels, grades: int) -> Thresholds:
    """Thresholds that predict each grade as often as it occurs, shrunk halfway toward even spacing.

    QWK is near its highest when predictions have the labels' mean and spread. The fit sees the two
    distributions and never which output goes with which label, so it cannot learn the errors of the photos
    that then score it, as a search for the highest QWK would.
    """
    values, halfway = outputs.astype(np.float64), np.arange(grades - 1) + 0.5
    if values.min() == values.max() or labels.min() == labels.max():
        return tuple(halfway.tolist())
    counts = np.bincount(labels, minlength=grades) + 0.5  # leaves room for a grade that no photo has
    quantiles = np.quantile(values, counts.cumsum()[:-1] / counts.sum(), method="hazen")
    evenly_spaced = values.mean() + (halfway - labels.mean()) * values.std() / labels.std()
    return tuple(((1 - _SHRINKAGE) * quantiles + _SHRINKAGE * evenly_spaced).tolist())


def _regression_probabilities(outputs: NDArray[np.float32], thresholds: Thresholds) -> NDArray[np.float32]:
    """A bell curve around each output's position on a scale where the thresholds lie between the grades."""
    spacing = float(np.ptp(thresholds)) / max(len(thresholds) - 1, 1) or 1.0
    edges = np.array([thresholds[0] - spacing, *thresholds, thresholds[-1] + spacing])
    predicted, grades = np.searchsorted(thresholds, outputs), np.arange(len(thresholds) + 1)
    positions = predicted - 0.5 + (outputs - edges[predicted]) / np.diff(edges)[predicted]
    # Minus the squared distance to each grade, less the square of the position, which the softmax ignores.
    bell = torch.from_numpy(grades * (2 * positions[:, None] - grades)).softmax(1).numpy()
    # Beside a threshold, up to 54% of the curve lies beyond it. The grade's own share outweighs that, so
    # any cut of the scale, such as referral, has over half of the probability on the grade's side.
    return np.asarray((1 - _GRADE_SHARE) * bell + _GRADE_SHARE * (predicted[:, None] == grades), np.float32)
