"""Predictions in, scores out. A score that is undefined on the photos given is None.

A macro score is the mean over the classes that occur among the labels. Where such a class leaves a rate
undefined (precision, when the class is never predicted), it counts with the worst value, so that avoiding
a class never pays.
"""

import math
import re
from collections.abc import Iterable
from functools import cached_property
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drsweep.classes import Classes

Scores = dict[str, float | None]
Labels = NDArray[np.int64]
Floats = NDArray[np.float64]
Weights = NDArray[np.floating]
"""Weightings × photos: how many times each photo counts. In float32, sums below 2²⁴ are exact."""

COSTS = ("parameters", "multiply_adds", "steps")
_ERROR_RATES = ("fpr", "fnr", "fdr")
_PER_CLASS = ("auc", "precision", "recall", "specificity", "f1", *_ERROR_RATES, "npv")
_REFERABLE = ("referable_sensitivity", "referable_specificity", "referable_auc")
_CALIBRATION = ("ece", "brier", "ece_uncalibrated", "brier_uncalibrated")
_AT_OPERATING_POINT = re.compile(
    r"(?:referable_(sensitivity|specificity)|(sensitivity|specificity)_reached)_at_([1-9]\d?|100)"
)
_AUC_CELLS_AT_ONCE = 2**20
_ECE_BINS = 15


class Scorable(Protocol):
    """Labelled predictions, such as a run's stored ones."""

    @property
    def label(self) -> Labels: ...
    @property
    def predicted(self) -> Labels: ...
    @property
    def probabilities(self) -> NDArray[np.floating]: ...
    @property
    def calibrated(self) -> NDArray[np.floating] | None: ...
    @property
    def referred(self) -> NDArray[np.void] | None: ...


class OperatingPoint(NamedTuple):
    """A sensitivity or a specificity that a referral threshold is chosen to reach on validation."""

    rate: str
    percent: int

    def __str__(self) -> str:
        return f"{self.rate}_{self.percent}"

    @property
    def metric(self) -> str:
        """The score that is left to measure, which is the other of the two rates."""
        return f"referable_{_other_rate(self.rate)}_at_{self.percent}"

    @property
    def own_metric(self) -> str:
        """The rate that was fixed, which other photos need not keep."""
        return f"{self.rate}_reached_at_{self.percent}"


def operating_point_of(metric: str) -> OperatingPoint | None:
    """Return where a metric is measured: `referable_specificity_at_90` is at 90% sensitivity."""
    match = _AT_OPERATING_POINT.fullmatch(metric)
    return OperatingPoint(match[2] or _other_rate(match[1]), int(match[3])) if match else None


def _other_rate(rate: str) -> str:
    return "specificity" if rate == "sensitivity" else "sensitivity"


def available_metrics(classes: Classes) -> tuple[str, ...]:
    """The keys of `score` for these classes."""
    return (
        *(("qwk",) if classes.graded > 1 else ()),
        "accuracy",
        *_PER_CLASS,
        "mcc",
        *(_REFERABLE if classes.referable_from is not None else ()),
        *(f"{name}_{label}" for name in _PER_CLASS for label in range(len(classes))),
    )


def clinical_metrics(classes: Classes) -> tuple[str, ...]:
    """The metrics that tables compute from stored predictions. `_at_90` stands for any whole percentage."""
    points = [OperatingPoint(rate, 90) for rate in ("sensitivity", "specificity")]
    referable = [
        *(name for point in points for name in (point.metric, point.own_metric)),
        "referable_average_precision",
    ]
    return (
        *(referable if classes.referable_from is not None else ()),
        *_CALIBRATION,
        "average_precision",
        *(f"average_precision_{label}" for label in range(len(classes))),
    )


def is_metric(name: str, classes: Classes) -> bool:
    """Whether a table can show this metric for these classes."""
    if operating_point_of(name):
        return classes.referable_from is not None
    return name in available_metrics(classes) or name in clinical_metrics(classes)


def direction(name: str) -> int:
    """Return 1 for a metric of which more is better, and -1 for a cost or an error rate."""
    if name.endswith(("_cost", "_error", "_loss")):  # how a plug-in's metric says so
        return -1
    return -1 if name in COSTS or name.partition("_")[0] in (*_ERROR_RATES, *_CALIBRATION) else 1


def signed(name: str, value: float | None) -> float:
    """Return a metric's value so that more is better. An undefined one is worse than any other."""
    return -math.inf if value is None else direction(name) * value


def score(
    labels: Labels,
    predicted: Labels,
    probabilities: NDArray[np.floating],
    classes: Classes,
    metrics: Iterable[str] | None = None,
) -> Scores:
    """Every available metric, or those of them that `metrics` names. `probabilities` is photos × classes."""
    available = available_metrics(classes)
    wanted = available if metrics is None else [name for name in dict.fromkeys(metrics) if name in available]
    return _Scorer(labels, predicted, probabilities, np.ones((1, len(labels))), classes).scores(wanted)


def weighted_scores(metric: str, run: Scorable, weights: Weights, classes: Classes) -> Floats:
    """The metric under each weighting, such as a bootstrap's resamples, or NaN where it is undefined."""
    predicted, probabilities = run.predicted, run.probabilities
    if point := operating_point_of(metric):
        if run.referred is None or str(point) not in (run.referred.dtype.names or ()):
            return np.full(len(weights), np.nan)  # validation had no photo to choose the threshold by
        predicted = run.referred[str(point)] * np.int64(classes.graded - 1)
        metric = f"referable_{point.rate if metric == point.own_metric else _other_rate(point.rate)}"
    elif metric in ("ece", "brier"):
        if run.calibrated is None:
            return np.full(len(weights), np.nan)
        probabilities = run.calibrated
    return _Scorer(run.label, predicted, probabilities, weights, classes).values(metric)


def referral_scores(probabilities: NDArray[np.floating], classes: Classes) -> NDArray[np.floating]:
    """Each photo's probability of a referable grade, given that it is gradable. ROC curves rank by this."""
    return np.asarray(_of_grades(probabilities, classes)[:, classes.referable_from or 0 :].sum(1))


def _of_grades(probabilities: NDArray[np.floating], classes: Classes) -> NDArray[np.floating]:
    if classes.graded == len(classes):
        return probabilities
    of_grades = probabilities[:, : classes.graded].astype(np.float64)
    return np.asarray(of_grades / np.maximum(of_grades.sum(1, keepdims=True), np.finfo(np.float64).tiny))


def mean_score(scores: Iterable[float | None]) -> float | None:
    """Undefined if any is: the mean of the rest would be of other runs than it claims."""
    given = list(scores)
    defined = [score for score in given if score is not None]
    return fmean(defined) if defined and len(defined) == len(given) else None


def majority_scores(train_counts: ArrayLike, split_counts: ArrayLike, classes: Classes) -> Scores:
    """What always answering the most common training class scores, from the photos in each class."""
    train, labels = np.asarray(train_counts), np.arange(len(classes))
    predicted, prior = np.full_like(labels, train.argmax()), np.tile(train + 1.0, (len(labels), 1))
    weights = np.array([split_counts], dtype=np.float64)
    return _Scorer(labels, predicted, prior, weights, classes).scores(available_metrics(classes))


def confusion_matrix(labels: Labels, predicted: Labels, size: int) -> NDArray[np.int64]:
    """The number of photos with each label (rows) and each prediction (columns)."""
    return np.bincount(labels * size + predicted, minlength=size * size).reshape(size, size)


class _Scorer:
    """Computes a metric under many weightings of the photos at once. A plain score is the case of one."""

    def __init__(
        self,
        labels: Labels,
        predicted: Labels,
        probabilities: NDArray[np.floating],
        weights: Weights,
        classes: Classes,
    ) -> None:
        self._labels, self._predicted, self._probabilities = labels, predicted, probabilities
        self._weights, self._classes = weights, classes

    def scores(self, metrics: Iterable[str]) -> Scores:
        values = {name: self.values(name).item() for name in metrics}
        return {name: None if np.isnan(value) else value for name, value in values.items()}

    @np.errstate(invalid="ignore", divide="ignore")
    def values(self, metric: str) -> Floats:
        if metric == "qwk" or metric in (*_REFERABLE, "referable_average_precision"):
            return self._on_the_scale(metric)
        if metric in _CALIBRATION:
            error = _ece if metric.startswith("ece") else _brier
            return error(self._labels, self._probabilities, self._weights)
        if metric == "accuracy":
            return np.asarray(self._confusions.trace(axis1=1, axis2=2) / self._confusions.sum((1, 2)))
        if metric == "mcc":
            return _mcc(self._confusions)
        name, label = re.split(r"_(?=\d)|$", metric, maxsplit=1)
        wanted = [int(label)] if label else list(range(len(self._classes)))
        if name in ("auc", "average_precision"):
            area = _auc if name == "auc" else _average_precision
            areas = [area(self._labels == i, self._probabilities[:, i], self._weights) for i in wanted]
            rates = np.stack(areas, axis=1)
        else:
            rates = _class_rates(name, self._confusions)[:, wanted]
        return rates[:, 0] if label else _macro(name, rates, occurs=self._confusions.sum(2) > 0)

    @cached_property
    def _confusions(self) -> Floats:
        return _confusions(self._labels, self._predicted, self._weights, len(self._classes))

    def _on_the_scale(self, metric: str) -> Floats:
        """QWK or a referable score, for which a class such as "ungradable" is no grade.

        Photos of such a class are left out. A gradable photo that was put there counts with its most probable
        grade, so that a model cannot escape its hard cases by calling them ungradable.
        """
        labels, predicted, probabilities = self._labels, self._predicted, self._probabilities
        weights, graded = self._weights, self._classes.graded
        if graded < len(self._classes):
            gradable = labels < graded
            labels, predicted, weights = labels[gradable], predicted[gradable], weights[:, gradable]
            probabilities = _of_grades(probabilities[gradable], self._classes)
            predicted = np.where(predicted < graded, predicted, probabilities.argmax(1))
        if metric == "qwk":
            return _qwk(labels, predicted, weights)
        cut = self._classes.referable_from or 0
        if metric in ("referable_auc", "referable_average_precision"):
            area = _auc if metric == "referable_auc" else _average_precision
            return area(labels >= cut, probabilities[:, cut:].sum(1), weights)
        of_referable = metric == "referable_sensitivity"
        counted = (labels >= cut) == of_referable
        right = counted & ((predicted >= cut) == of_referable)
        part, whole = (weights @ each.astype(weights.dtype) for each in (right, counted))
        return np.asarray(np.divide(part, whole, dtype=np.float64))


def _confusions(labels: Labels, predicted: Labels, weights: Weights, size: int) -> Floats:
    """Weightings × labels × predictions."""
    cells, cell_of_photo = np.unique(labels * size + predicted, return_inverse=True)
    confusions = np.zeros((len(weights), size * size))
    if len(weights) == 1:  # spares the photos × cells matrix, which is large with many classes
        confusions[0, cells] = np.bincount(cell_of_photo, weights[0])
    else:
        confusions[:, cells] = weights @ np.eye(len(cells), dtype=weights.dtype)[cell_of_photo]
    return confusions.reshape(-1, size, size)


def _qwk(labels: Labels, predicted: Labels, weights: Weights) -> Floats:
    """With quadratic weights, kappa needs five sums and no confusion matrix."""
    terms = [np.ones_like(labels), labels, predicted, labels**2 + predicted**2, (labels - predicted) ** 2]
    sums = (weights @ np.array(terms, dtype=weights.dtype).T).astype(np.float64)
    count, label_sum, predicted_sum, squares, errors = sums.T
    return np.asarray(1 - count * errors / (count * squares - 2 * label_sum * predicted_sum))


def _mcc(confusions: Floats) -> Floats:
    actual, predicted, total = confusions.sum(2), confusions.sum(1), confusions.sum((1, 2))
    covariance = confusions.trace(axis1=1, axis2=2) * total - (actual * predicted).sum(1)
    variances = (total**2 - (actual**2).sum(1)) * (total**2 - (predicted**2).sum(1))
    return np.asarray(covariance / np.sqrt(variances))


def _class_rates(name: str, confusions: Floats) -> Floats:
    """Weightings × classes, each class against the rest."""
    positives, predicted_positives = confusions.sum(2), confusions.sum(1)
    true_positives = confusions.diagonal(axis1=1, axis2=2)
    negatives = positives.sum(1, keepdims=True) - positives
    false_positives, false_negatives = predicted_positives - true_positives, positives - true_positives
    true_negatives = negatives - false_positives
    part, whole = {
        "precision": (true_positives, predicted_positives),
        "recall": (true_positives, positives),
        "specificity": (true_negatives, negatives),
        "f1": (2 * true_positives, np.where(positives > 0, positives + predicted_positives, 0)),
        "fpr": (false_positives, negatives),
        "fnr": (false_negatives, positives),
        "fdr": (false_positives, predicted_positives),
        "npv": (true_negatives, true_negatives + false_negatives),
    }[name]
    return np.asarray(part / whole)


def _macro(name: str, rates: Floats, occurs: NDArray[np.bool_]) -> Floats:
    counted = np.nan_to_num(rates, nan=0.0 if direction(name) > 0 else 1.0)
    defined = (occurs & ~np.isnan(rates)).any(1)
    return np.where(defined, (counted * occurs).sum(1) / occurs.sum(1), np.nan)


def _auc(positive: NDArray[np.bool_], probability: NDArray[np.floating], weights: Weights) -> Floats:
    """The weighted share of pairs of a positive and a negative that are in order. A tie counts half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(probability[negatives])]
    below = np.searchsorted(probability[negatives], probability[positive], side="left")
    not_above = np.searchsorted(probability[negatives], probability[positive], side="right")
    areas = []
    for block in np.array_split(weights, 1 + weights.size // _AUC_CELLS_AT_ONCE):
        passed = np.zeros((len(block), len(negatives) + 1), dtype=weights.dtype)
        np.cumsum(block.take(negatives, axis=1), axis=1, out=passed[:, 1:])
        positives = block.compress(positive, axis=1).astype(np.float64)
        in_order = (positives * (passed.take(below, axis=1) + passed.take(not_above, axis=1))).sum(1) / 2
        areas.append(in_order / (positives.sum(1) * passed[:, -1]))
    return np.concatenate(areas)


def _average_precision(
    positive: NDArray[np.bool_], probability: NDArray[np.floating], weights: Weights
) -> Floats:
    """The weighted mean, over the positives, of the precision among the photos that score as high."""
    order = np.argsort(-probability)
    positive, negated = positive[order], -probability[order]
    last = np.searchsorted(negated, negated[positive], side="right") - 1
    last_positive = positive.cumsum()[last] - 1
    means = []
    for block in np.array_split(weights, 1 + weights.size // _AUC_CELLS_AT_ONCE):
        ordered = block.take(order, axis=1)
        positives = ordered.compress(positive, axis=1).astype(np.float64)
        precisions = positives.cumsum(1).take(last_positive, axis=1) / ordered.cumsum(1).take(last, axis=1)
        means.append((positives * np.nan_to_num(precisions)).sum(1) / positives.sum(1))
    return np.concatenate(means)


def _ece(labels: Labels, probabilities: NDArray[np.floating], weights: Weights) -> Floats:
    """Expected calibration error: the mean gap between accuracy and confidence in bins of equal width."""
    confidence = probabilities.max(1)
    bins = np.clip(np.ceil(confidence * _ECE_BINS).astype(int) - 1, 0, _ECE_BINS - 1)
    gaps = np.zeros((len(labels), _ECE_BINS), dtype=weights.dtype)
    gaps[np.arange(len(labels)), bins] = (probabilities.argmax(1) == labels) - confidence
    return np.asarray(np.abs(weights @ gaps).sum(1, dtype=np.float64) / weights.sum(1))


def _brier(labels: Labels, probabilities: NDArray[np.floating], weights: Weights) -> Floats:
    """The mean squared distance between the probabilities and the one-hot label, from 0 to 2."""
    errors = np.square(probabilities - (labels[:, None] == np.arange(probabilities.shape[1]))).sum(1)
    return np.asarray(weights @ errors.astype(weights.dtype) / weights.sum(1, dtype=np.float64))
