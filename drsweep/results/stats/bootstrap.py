"""Intervals and tests for trials' scores and differences. docs/statistics.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from drsweep.classes import Classes
from drsweep.metrics import Floats, weighted_scores
from drsweep.store.predictions import Predictions

ALPHA = 0.05
RESAMPLES = 1000
_ROUNDING = 1e-12

Verdict = Literal["better", "worse", "not distinguishable"]


@dataclass(frozen=True)
class Sample:
    """What is known of one config's score."""

    seeds: Floats
    """Each seed's score on all the photos."""
    resamples: Floats
    """The mean over the seeds, on each resample of the patients."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    p: float | None
    """None if a config has one seed. The interval then lacks that config's noise between seeds."""


class Bootstrap:
    """Resamples of one split's patients. All configs are scored on the same ones, which pairs them."""

    def __init__(self, patient: NDArray[np.str_], classes: Classes, metric: str) -> None:
        self.classes, self.metric = classes, metric
        names, patient_of_photo = np.unique(patient, return_inverse=True)
        self.patients = len(names)
        generator = np.random.default_rng(0)
        self._weights = np.ones((1 + RESAMPLES, len(patient)), dtype=np.float32)  # row 0 is the split itself
        for weights in self._weights[1:]:
            drawn = generator.integers(self.patients, size=self.patients)
            weights[:] = np.bincount(drawn, minlength=self.patients)[patient_of_photo]

    def sample(self, runs: Sequence[Predictions], folds: int = 1) -> Sample:
        """A seed's score is the mean over its folds. They share training photos, so are no repeats."""
        ends = np.cumsum([len(run.label) for run in runs[:folds]])
        is_shared_out = ends[-1] == self._weights.shape[1]  # as validation is; all folds take the whole test
        weights = np.split(self._weights, ends[:-1], axis=1) if is_shared_out else [self._weights]
        by_run = [weighted_scores(self.metric, *pair, self.classes) for pair in zip(runs, cycle(weights))]
        scores = np.reshape(by_run, (-1, folds, 1 + RESAMPLES)).mean(1)
        return Sample(seeds=scores[:, 0], resamples=scores[:, 1:].mean(0))


def typical_seed_variance(seed_scores: Sequence[Floats]) -> float:
    """The mean of the configs' variances between seeds, unless a few unstable configs have raised it.

    Three seeds often agree by chance, and a table's leader is the config whose seeds were luckiest. Taken
    at face value, such a spread gives false verdicts, so no config is held to be steadier than this.
    """
    from scipy.special import chdtri

    repeated = [seeds for seeds in seed_scores if len(seeds) > 1 and not np.isnan(seeds).any()]
    if not repeated:
        return 0.0
    variances, freedoms = np.array([(seeds.var(ddof=1), len(seeds) - 1) for seeds in repeated]).T
    from_the_median = np.median(variances * freedoms / chdtri(freedoms, 0.5))
    return float(min(variances.mean(), from_the_median))


def contrast(terms: Sequence[tuple[float, Sample]], patients: int, seed_floor: float = 0) -> Estimate | None:
    """A weighted sum of configs' scores. None if the photos are too few to tell."""
    from scipy.special import stdtr, stdtrit

    value = float(sum(weight * sample.seeds.mean() for weight, sample in terms))
    resamples = np.sum([weight * sample.resamples for weight, sample in terms], axis=0)
    resamples = resamples[~np.isnan(resamples)]
    if np.isnan(value) or patients < 2 or len(resamples) < RESAMPLES / 2:
        return None
    # A bootstrap's variance is short by the same factor as a sample's variance that divides by n.
    parts = [(resamples.var(ddof=1) * patients / (patients - 1), patients - 1)]
    for weight, sample in terms:
        if (seeds := len(sample.seeds)) > 1:
            parts.append((weight**2 * max(sample.seeds.var(ddof=1), seed_floor) / seeds, seeds - 1))
    variances, freedoms = np.array(parts).T
    error = float(np.sqrt(variances.sum()))
    if error < _ROUNDING:
        margin, p = 0.0, float(abs(value) < _ROUNDING)
    else:
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()  # Satterthwaite
        margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
        p = 2 * float(stdtr(freedom, -abs(value) / error))
    repeated = all(len(sample.seeds) > 1 for _, sample in terms)
    return Estimate(value, value - margin, value + margin, p if repeated else None)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level they are held to."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, p) for p in adjusted.tolist()]


def verdict(gain: float, adjusted_p: float) -> Verdict:
    if adjusted_p >= ALPHA:
        return "not distinguishable"
    return "better" if gain > 0 else "worse"
