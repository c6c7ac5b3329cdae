"""The variance of a score, in three parts: from the photos, from the seeds and from the training sets.

Scores on resamples lie along an array's last axis, whose first place is the score on the photos themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from drsweep.metrics import Floats

SHARED_BY_OVERLAP = 0.75
"""How much of a training set's effect is taken to come with its photos, and so to recur in other folds."""

LEAST_TRAINING_NOISE = 0.75
"""As a share of the variance from the photos, where each fold is scored on photos of its own."""


def variance_from_photos(scores: Floats) -> float:
    """Return how much of the variance between the rows' scores the choice of photos explains."""
    if len(scores) < 2:
        return 0.0
    variances = (scores[:, 1:] - scores[:, :1]).var(0, ddof=1)
    variances = variances[~np.isnan(variances)]
    return float(variances.mean()) if len(variances) else 0.0


def _variance_beyond_photos(scores: Floats) -> float:
    """It is unbiased, and so may be negative."""
    return float(scores[:, 0].var(ddof=1)) - variance_from_photos(scores)


@dataclass(frozen=True)
class FoldScores:
    """One config's scores in each fold."""

    scores: Floats
    """Folds × resamples, as means over the seeds."""
    seed_variance: float
    """How much of the variance between them is due to the seeds."""
    overlap: float
    share_photos: bool

    @classmethod
    def of(cls, by_run: Floats, overlap: float, share_photos: bool) -> Self:
        """Summarise scores that are given as seeds × folds × resamples."""
        seeds, means = len(by_run), by_run.mean(0)
        between_seeds = sum(map(_variance_beyond_photos, by_run - means)) / (seeds - 1) if seeds > 1 else 0
        return cls(means, between_seeds / seeds, overlap, share_photos)

    @property
    def share_left_in_the_mean(self) -> float:
        """The variance of the folds' mean for a variance of 1 between them, as Nadeau and Bengio give it."""
        correlation = SHARED_BY_OVERLAP * self.overlap
        return 1 / len(self.scores) + correlation / (1 - correlation)


@dataclass(frozen=True)
class Sample:
    """What is known of one config's score."""

    value: float
    resamples: Floats
    """Its score on each resample of the patients."""
    seeds: Floats
    """Each seed's score on all the photos."""
    interaction: float = 0
    """The part of the variance between those that comes from the photos, and that the resamples hold too."""
    folds: FoldScores | None = None


@dataclass(frozen=True)
class Floor:
    """What all the configs of a table show about the noise in each."""

    seeds: float = 0
    """The least variance between seeds that a config is taken to have."""
    training: float = 0
    """The variance between a config's folds that training sets cause, and other configs do not share."""
    training_freedom: float = 1
    common: float = 0
    """That which all configs share, so that it cancels in a difference. Known if folds share their photos."""


def typical_seed_variance(seed_scores: Sequence[Floats]) -> float:
    """Return the mean of the configs' variances between seeds, unless a few unstable ones have raised it.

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


def table_floor(seed_variance: float, samples: Sequence[Sample]) -> Floor:
    """Take the configs × folds interaction, less what photos and seeds explain, as the training noise."""
    folds = [s.folds for s in samples if s.folds and not np.isnan(s.folds.scores[:, 0]).any()]
    if not folds:
        return Floor(seed_variance)
    scores, configs = np.array([each.scores for each in folds]), len(folds)
    from_seeds, training, common = float(np.mean([each.seed_variance for each in folds])), 0.0, 0.0
    if configs > 1:
        interaction = sum(map(_variance_beyond_photos, scores - scores.mean(0))) / (configs - 1)
        training = max(interaction - from_seeds, 0)
    if folds[0].share_photos:
        common = max(_variance_beyond_photos(scores.mean(0)) - (from_seeds + training) / configs, 0)
    return Floor(seed_variance, training, max(configs - 1, 1) * (scores.shape[1] - 1), common)


class SeedNoise(NamedTuple):
    """The variance between one config's seeds, times the square of its weight."""

    interaction: float
    beyond_photos: float
    seeds: int


@dataclass(frozen=True)
class Noise:
    """The parts of the variance of a weighted sum of scores."""

    photos: float
    patients: int
    configs: tuple[SeedNoise, ...]
    training: float
    training_freedom: float
    skewness: float = 0
    """Of the sum over the resamples."""

    def standard_error(self, more_seeds: int = 0) -> tuple[float, float]:
        """Return it with its degrees of freedom, as it is or would be with more seeds of each config."""
        spared = sum(c.interaction * (1 / c.seeds - 1 / (c.seeds + more_seeds)) for c in self.configs)
        parts = [
            (max(self.photos - spared, 0), self.patients - 1),
            (self.training, self.training_freedom),
            *((c.beyond_photos / (c.seeds + more_seeds), c.seeds + more_seeds - 1) for c in self.configs),
        ]
        total = sum(variance for variance, _ in parts)
        spread = sum(variance**2 / freedom for variance, freedom in parts)
        return total**0.5, total**2 / spread if spread else np.inf  # Satterthwaite


def noise_of(terms: Sequence[tuple[float, Sample]], resamples: Floats, patients: int, floor: Floor) -> Noise:
    """Return the noise that a weighted sum's resamples show, and that which they leave out."""
    # A bootstrap's variance is short by the same factor as a sample's variance that divides by n.
    unbiased = patients / (patients - 1)
    photos, configs = float(resamples.var(ddof=1)) * unbiased, []
    for weight, sample in terms:
        if (seeds := len(sample.seeds)) > 1:
            interaction = sample.interaction * unbiased
            beyond_photos = max(np.fmax(sample.seeds.var(ddof=1), floor.seeds) - interaction, 0)
            configs.append(SeedNoise(weight**2 * interaction, weight**2 * float(beyond_photos), seeds))
    folded = [(weight, sample.folds) for weight, sample in terms if sample.folds]
    measured = floor.training * sum(weight**2 * folds.share_left_in_the_mean for weight, folds in folded)
    measured += (
        floor.common * sum(weight * folds.share_left_in_the_mean**0.5 for weight, folds in folded) ** 2
    )
    # Where folds differ in their test photos too, that noise hides a training set's in the spread of folds.
    least = LEAST_TRAINING_NOISE * photos if any(not folds.share_photos for _, folds in folded) else 0
    training, freedom = (measured, floor.training_freedom) if measured > least else (least, patients - 1)
    skewness = float(((resamples - resamples.mean()) ** 3).mean()) / photos**1.5 if photos > 1e-24 else 0
    return Noise(photos, patients, tuple(configs), training, freedom, skewness)
