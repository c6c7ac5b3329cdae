"""Metrics that plug-ins add. A worker computes them, and tables read the stored scores."""

import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from drsweep.metrics import Labels, Scores
from drsweep.options import Component


class Metric(Component, kind="metric"):
    """The base of a score of your own. A sweep names it as its `objective`, or under `base.metrics`.

    Tables are made without its code, so its name says which way is better: one of which less is better
    sets `lower_is_better`, and has a name that ends in `_cost`, `_error` or `_loss`.

    Example:
        @register("grade_error")
        @dataclass(frozen=True)
        class GradeError(Metric):
            lower_is_better = True

            def score(self, labels, predicted, probabilities):
                return abs(labels - predicted).mean()
    """

    lower_is_better: ClassVar[bool] = False

    def score(self, labels: Labels, predicted: Labels, probabilities: NDArray[np.float32]) -> float | None:
        """Return the score of a whole split. None or NaN says that it is undefined on these photos.

        Args:
            labels: The N true classes, counted from 0.
            predicted: The N predicted classes.
            probabilities: N×classes.
        """
        raise NotImplementedError(f'metric "{self.name}" has no score method')


def own_scores(
    metrics: Iterable[Metric], labels: Labels, predicted: Labels, probabilities: NDArray[np.float32]
) -> Scores:
    """Each metric gets copies, so that it cannot change the predictions that are stored."""
    scores: Scores = {}
    for metric in metrics:
        value = metric.score(labels.copy(), predicted.copy(), probabilities.copy()) if len(labels) else None
        scores[metric.name] = float(value) if value is not None and math.isfinite(value) else None
    return scores
