"""Intervals and tests for trials' scores and differences. docs/statistics.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from drsweep.classes import Classes
from drsweep.metrics import Floats, Weights, weighted_scores
from drsweep.results.stats.answers import TrialAnswers, joined
from drsweep.results.stats.noise import Floor, FoldScores, Noise, Sample, noise_of, variance_from_photos
from drsweep.store.predictions import Predictions

ALPHA = 0.05
RESAMPLES = 1000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    p: float | None
    """None if a config has one seed. The interval then lacks that config's noise between seeds."""
    noise: Noise | None = field(default=None, compare=False, repr=False)
    """What the interval is made of. None if it has no width."""


class Bootstrap:
    """Resamples of one set of patients. All configs are scored on the same ones, which pairs them."""

    def __init__(self, photo: NDArray[np.str_], patient: NDArray[np.str_], classes: Classes) -> None:
        self.classes = classes
        self._photos, first_rows = np.unique(photo, return_index=True)
        names, self._patient_of_photo = np.unique(patient[first_rows], return_inverse=True)
        self.patients = len(names)
        generator = np.random.default_rng(0)
        self._draws = np.ones((1 + RESAMPLES, self.patients), dtype=np.uint8)  # row 0 is the split itself
        for draws in self._draws[1:]:
            draws[:] = np.bincount(
                generator.integers(self.patients, size=self.patients), minlength=len(draws)
            )
        self._weights: dict[bytes, Weights] = {}

    def sample(self, answers: TrialAnswers, metric: str, pooled: bool = False, overlap: float = 0) -> Sample:
        """Score a config's runs on every resample.

        Args:
            answers: The config's predictions.
            metric: What to score.
            pooled: Score a seed on all its folds' photos at once, instead of taking the mean of its folds.
            overlap: The share of its training photos that a fold has in common with another, on average.
        """
        by_run = np.array([[self._scores(run, metric) for run in runs] for runs in answers.by_seed])
        if pooled:
            by_seed = np.array([self._scores(joined(runs), metric) for runs in answers.by_seed])
        else:
            by_seed = by_run.mean(1)
        ensemble = [joined(answers.ensemble)] if pooled and answers.ensemble else answers.ensemble
        scores = np.mean([self._scores(part, metric) for part in ensemble] if ensemble else by_seed, axis=0)
        folds = FoldScores.of(by_run, overlap, answers.folds_share_photos) if answers.folds > 1 else None
        return Sample(float(scores[0]), scores[1:], by_seed[:, 0], variance_from_photos(by_seed), folds)

    def _scores(self, run: Predictions, metric: str) -> Floats:
        if (key := run.photo.tobytes()) not in self._weights:
            patients = self._patient_of_photo[np.searchsorted(self._photos, run.photo)]
            self._weights[key] = self._draws.take(patients, axis=1).astype(np.float32)
        return weighted_scores(metric, run, self._weights[key], self.classes)


def contrast(terms: Sequence[tuple[float, Sample]], patients: int, floor: Floor = Floor()) -> Estimate | None:  # noqa: B008
    """Return a weighted sum of configs' scores, or None if the photos are too few to tell."""
    from scipy.special import stdtr, stdtrit

    value = float(sum(weight * sample.value for weight, sample in terms))
    resamples = np.sum([weight * sample.resamples for weight, sample in terms], axis=0)
    resamples = resamples[~np.isnan(resamples)]
    if np.isnan(value) or patients < 2 or len(resamples) < RESAMPLES / 2:
        return None
    noise = noise_of(terms, resamples, patients, floor)
    repeated = all(len(sample.seeds) > 1 for _, sample in terms)
    error, freedom = noise.standard_error()
    if error < _ROUNDING:
        return Estimate(value, value, value, float(abs(value) < _ROUNDING) if repeated else None)
    half_width = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(freedom, -abs(value) / error))
    return Estimate(value, value - half_width, value + half_width, p if repeated else None, noise)
