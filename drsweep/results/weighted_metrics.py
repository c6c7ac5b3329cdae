"""The metrics of `drsweep.metrics` under many weightings of the photos at once.

A bootstrap needs a thousand scores of each run. With a row of weights for each resample, they take one
matrix product. Tests hold every metric here to `drsweep.metrics.score` on the photos repeated by weight.
"""

import numpy as np
from numpy.typing import NDArray

from drsweep.classes import Classes
from drsweep.metrics import Labels, higher_is_better, on_the_scale
from drsweep.store.predictions import Predictions

Floats = NDArray[np.float64]
Weights = NDArray[np.float32]
"""Weightings × photos: how many times each photo counts."""

_AUC_CELLS_AT_ONCE = 2**20


def weighted_scores(metric: str, run: Predictions, weights: Weights, classes: Classes) -> Floats:
    """The metric under each weighting, or NaN where it is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if metric == "qwk" or metric.startswith("referable_"):
            return _scale_scores(metric, run, weights, classes)
        confusions = _confusions(run.label, run.predicted, weights, len(classes))
        if metric == "accuracy":
            return np.asarray(confusions.trace(axis1=1, axis2=2) / confusions.sum((1, 2)))
        if metric == "mcc":
            return _mcc(confusions)
        name, _, label = metric.partition("_")
        wanted = [int(label)] if label else list(range(len(classes)))
        if name == "auc":
            rates = np.stack([_auc(run.label == i, run.probabilities[:, i], weights) for i in wanted], axis=1)
        else:
            rates = _class_rates(name, confusions)[:, wanted]
        return rates[:, 0] if label else _macro(name, rates, occurs=confusions.sum(2) > 0)


def _scale_scores(metric: str, run: Predictions, weights: Weights, classes: Classes) -> Floats:
    grades, answers, chances = on_the_scale(run.label, run.predicted, run.probabilities, classes)
    if len(grades) < len(run.label):
        weights = weights[:, run.label < classes.graded]
    if metric == "qwk":
        return _qwk(grades, answers, weights)
    cut = classes.referable_from or 0
    if metric == "referable_auc":
        return _auc(grades >= cut, chances[:, cut:].sum(1), weights)
    confusions = _confusions((grades >= cut).astype(np.int64), (answers >= cut).astype(np.int64), weights, 2)
    return _class_rates("recall", confusions)[:, int(metric == "referable_sensitivity")]


def _confusions(labels: Labels, predicted: Labels, weights: Weights, size: int) -> Floats:
    """Weightings × truth × answer. Whole numbers below 2²⁴ are exact in float32."""
    cells, cell_of_photo = np.unique(labels * size + predicted, return_inverse=True)
    confusions = np.zeros((len(weights), size * size))
    confusions[:, cells] = weights @ np.eye(len(cells), dtype=np.float32)[cell_of_photo]
    return confusions.reshape(-1, size, size)


def _qwk(grades: Labels, answers: Labels, weights: Weights) -> Floats:
    """With quadratic weights, kappa needs five sums and no confusion matrix."""
    terms = [np.ones_like(grades), grades, answers, grades**2 + answers**2, (grades - answers) ** 2]
    count, truth, answer, squares, errors = (weights @ np.array(terms, dtype=np.float32).T).T.astype(
        np.float64
    )
    return np.asarray(1 - count * errors / (count * squares - 2 * truth * answer))


def _mcc(confusions: Floats) -> Floats:
    actual, called, total = confusions.sum(2), confusions.sum(1), confusions.sum((1, 2))
    covariance = confusions.trace(axis1=1, axis2=2) * total - (actual * called).sum(1)
    return np.asarray(covariance / np.sqrt((total**2 - (actual**2).sum(1)) * (total**2 - (called**2).sum(1))))


def _class_rates(name: str, confusions: Floats) -> Floats:
    actual, called, hits = confusions.sum(2), confusions.sum(1), confusions.diagonal(axis1=1, axis2=2)
    total = actual.sum(1, keepdims=True)
    rejections = total - actual - called + hits
    part, whole = {
        "precision": (hits, called),
        "recall": (hits, actual),
        "specificity": (rejections, total - actual),
        "f1": (2 * hits, np.where(actual > 0, actual + called, 0)),
        "fpr": (called - hits, total - actual),
        "fnr": (actual - hits, actual),
        "fdr": (called - hits, called),
        "npv": (rejections, total - called),
    }[name]
    return np.asarray(part / whole)


def _macro(name: str, rates: Floats, occurs: NDArray[np.bool_]) -> Floats:
    counted = np.nan_to_num(rates, nan=0.0 if higher_is_better(name) else 1.0)
    defined = (occurs & ~np.isnan(rates)).any(1)
    return np.where(defined, (counted * occurs).sum(1) / occurs.sum(1), np.nan)


def _auc(positive: NDArray[np.bool_], chance: NDArray[np.floating], weights: Weights) -> Floats:
    """The weighted share of pairs of a positive and a negative that are in order. A tie counts half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(chance[negatives])]
    below = np.searchsorted(chance[negatives], chance[positive], side="left")
    not_above = np.searchsorted(chance[negatives], chance[positive], side="right")
    areas = []
    for block in np.array_split(weights, 1 + weights.size // _AUC_CELLS_AT_ONCE):
        passed = np.zeros((len(block), len(negatives) + 1), dtype=np.float32)
        np.cumsum(block.take(negatives, axis=1), axis=1, out=passed[:, 1:])
        positives = block.compress(positive, axis=1).astype(np.float64)
        in_order = (positives * (passed.take(below, axis=1) + passed.take(not_above, axis=1))).sum(1) / 2
        areas.append(in_order / (positives.sum(1) * passed[:, -1]))
    return np.concatenate(areas)
