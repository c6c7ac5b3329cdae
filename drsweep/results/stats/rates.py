"""Intervals of rates with few hits or few misses, where resamples show too little of the noise."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from drsweep.classes import Classes
from drsweep.metrics import operating_point_of
from drsweep.results.stats.bootstrap import ALPHA, Estimate
from drsweep.store.predictions import Predictions

_FEW = 10
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def patients_counted(metric: str, runs: Sequence[Predictions], classes: Classes) -> int:
    """Return how many patients a rate is taken over, or 0 if the labels alone do not say."""
    labels = np.concatenate([run.label for run in runs])
    if point := operating_point_of(metric):
        metric = f"referable_{point.rate}" if metric == point.own_metric else metric.partition("_at_")[0]
    name, _, label = metric.rpartition("_")
    if metric == "accuracy":
        counted = labels >= 0
    elif metric in ("referable_sensitivity", "referable_specificity"):
        is_referable = labels >= (classes.referable_from or 0)
        counted = (labels < classes.graded) & (is_referable == (metric == "referable_sensitivity"))
    elif label.isdigit() and name in ("recall", "fnr", "specificity", "fpr"):
        counted = (labels == int(label)) == (name in ("recall", "fnr"))
    else:
        return 0
    return len(np.unique(np.concatenate([run.patient for run in runs])[counted]))


def at_least_wilsons(rate: Estimate, patients: int) -> Estimate:
    """Widen the interval of a rate with few hits or misses. Every resample of 8 out of 8 is perfect."""
    share = min(max(rate.value, 0), 1)
    if not patients or patients * min(share, 1 - share) >= _FEW:
        return rate
    middle = (patients * share + _Z**2 / 2) / (patients + _Z**2)
    half_width = _Z * (patients * share * (1 - share) + _Z**2 / 4) ** 0.5 / (patients + _Z**2)
    return replace(rate, low=min(rate.low, middle - half_width), high=max(rate.high, middle + half_width))
