"""Predictions in, scores out. A score that is undefined on the photos given is None.

A macro score is the mean over the classes that occur among the labels. Where such a class leaves a rate
undefined (precision, when the class is never predicted), it counts with the worst value, so that avoiding
a class never pays.
"""

from collections.abc import Iterable
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drsweep.classes import Classes

Scores = dict[str, float | None]
Labels = NDArray[np.int64]

COSTS = ("parameters", "multiply_adds", "steps")
_ERROR_RATES = ("fpr", "fnr", "fdr")
_PER_CLASS = ("auc", "precision", "recall", "specificity", "f1", *_ERROR_RATES, "npv")
_REFERABLE = ("referable_sensitivity", "referable_specificity", "referable_auc")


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


def higher_is_better(name: str) -> bool:
    return name not in COSTS and name.partition("_")[0] not in _ERROR_RATES


def score(labels: Labels, predicted: Labels, probabilities: NDArray[np.floating], classes: Classes) -> Scores:
    """Every available metric. `probabilities` is photos × classes."""
    confusion = confusion_matrix(labels, predicted, len(classes))
    auc = [_auc(labels == label, probabilities[:, label]) for label in range(len(classes))]
    scores = _class_scores(confusion, np.array(auc, dtype=np.float64)) | {"mcc": _mcc(confusion)}
    if classes.graded > 1:
        grades, answers, chances = on_the_scale(labels, predicted, probabilities, classes)
        between_grades = confusion_matrix(grades, answers, classes.graded)
        scores["qwk"] = _qwk(between_grades)
        if (cut := classes.referable_from) is not None:
            scores |= _referable_scores(between_grades, cut, _auc(grades >= cut, chances[:, cut:].sum(1)))
    return {name: scores[name] for name in available_metrics(classes)}


def mean_score(scores: Iterable[float | None]) -> float | None:
    """Undefined if any is: the mean of the rest would be of other runs than it claims."""
    given = list(scores)
    defined = [score for score in given if score is not None]
    return fmean(defined) if defined and len(defined) == len(given) else None


def majority_scores(train_counts: ArrayLike, split_counts: ArrayLike, classes: Classes) -> Scores:
    """What always answering the most common training class scores, from the photos in each class."""
    train, counts = np.asarray(train_counts), np.asarray(split_counts)
    confusion = np.outer(counts, np.arange(len(classes)) == train.argmax())
    scores = _class_scores(confusion, np.where((counts > 0) & (counts < counts.sum()), 0.5, np.nan))
    scores["mcc"] = None
    if (graded := classes.graded) > 1:
        between_grades = np.outer(counts[:graded], np.arange(graded) == train[:graded].argmax())
        scores["qwk"] = 0.0 if between_grades.sum() > between_grades.trace() else None
        if (cut := classes.referable_from) is not None:
            both_occur = counts[:cut].any() and counts[cut:graded].any()
            scores |= _referable_scores(between_grades, cut, 0.5 if both_occur else None)
    return {name: scores[name] for name in available_metrics(classes)}


def on_the_scale(
    labels: Labels, predicted: Labels, probabilities: NDArray[np.floating], classes: Classes
) -> tuple[Labels, Labels, NDArray[np.floating]]:
    """The three arrays as QWK and the referable scores see them, where a class (ungradable) is no grade.

    Photos of such a class are left out. A gradable photo that was put there counts with its most probable
    grade, so that a model cannot escape its hard cases by calling them ungradable.
    """
    if classes.graded == len(classes):
        return labels, predicted, probabilities
    gradable = labels < classes.graded
    chances = probabilities[gradable, : classes.graded].astype(np.float64)
    chances /= np.maximum(chances.sum(1, keepdims=True), np.finfo(np.float64).tiny)
    answers = np.where(predicted[gradable] < classes.graded, predicted[gradable], chances.argmax(1))
    return labels[gradable], answers, chances


def confusion_matrix(labels: Labels, predicted: Labels, size: int) -> NDArray[np.int64]:
    """Rows are the truth."""
    return np.bincount(labels * size + predicted, minlength=size * size).reshape(size, size)


def _class_scores(confusion: NDArray[np.int64], auc: NDArray[np.float64]) -> Scores:
    actual, called, hits = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    others, not_called = confusion.sum() - actual, confusion.sum() - called
    rejections = others - (called - hits)
    occurs = actual > 0
    with np.errstate(invalid="ignore"):
        rates = {
            "auc": auc,
            "precision": hits / called,
            "recall": hits / actual,
            "specificity": rejections / others,
            "f1": np.where(occurs, 2 * hits / (actual + called), np.nan),
            "fpr": (called - hits) / others,
            "fnr": (actual - hits) / actual,
            "fdr": (called - hits) / called,
            "npv": rejections / not_called,
        }
    scores = {"accuracy": _share(hits.sum(), confusion.sum())}
    for name, values in rates.items():
        scores |= {f"{name}_{i}": None if np.isnan(rate) else float(rate) for i, rate in enumerate(values)}
        counted = values[occurs]
        worst = 0.0 if higher_is_better(name) else 1.0
        scores[name] = None if np.isnan(counted).all() else float(np.nan_to_num(counted, nan=worst).mean())
    return scores


def _referable_scores(confusion: NDArray[np.int64], cut: int, auc: float | None) -> Scores:
    return {
        "referable_sensitivity": _share(confusion[cut:, cut:].sum(), confusion[cut:].sum()),
        "referable_specificity": _share(confusion[:cut, :cut].sum(), confusion[:cut].sum()),
        "referable_auc": auc,
    }


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _qwk(confusion: NDArray[np.int64]) -> float | None:
    from sklearn.metrics import cohen_kappa_score

    if confusion.diagonal().max() == confusion.sum():  # one grade throughout: chance agrees perfectly too
        return None
    truth, answer = np.indices(confusion.shape).reshape(2, -1)
    return float(cohen_kappa_score(truth, answer, weights="quadratic", sample_weight=confusion.ravel()))


def _mcc(confusion: NDArray[np.int64]) -> float | None:
    from sklearn.metrics import matthews_corrcoef

    if confusion.sum() in (confusion.sum(0).max(), confusion.sum(1).max()):  # a constant has no correlation
        return None
    truth, answer = np.indices(confusion.shape).reshape(2, -1)
    return float(matthews_corrcoef(truth, answer, sample_weight=confusion.ravel().astype(np.float64)))


def _auc(positive: NDArray[np.bool_], chance: NDArray[np.floating]) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(positive, chance)) if positive.any() and not positive.all() else None
