"""From differences to verdicts, and what an undecided difference would need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from drsweep.results.stats.bootstrap import ALPHA, Estimate
from drsweep.results.stats.noise import Noise

Verdict = Literal["better", "worse", "equivalent", "not distinguishable"]

# What a remedy may name. A projection is too rough for finer steps.
MORE_SEEDS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50)
TIMES_THE_PHOTOS = (1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100)


@dataclass(frozen=True)
class Remedy:
    """What would give a row a verdict, if its difference and its noise stayed as they are.

    With neither seeds nor photos, the difference is too small for any study of a likely size.
    """

    seeds: int | None = None
    """How many more the row and its reference would each need."""
    photos: float | None = None
    """About how many times the present photos it would take. Given only where seeds cannot decide."""


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the level they are held to bounds the chance of any false finding."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, p) for p in adjusted.tolist()]


def equivalence_p(estimate: Estimate, margin: float) -> float:
    """Return the p-value of two one-sided tests that the difference lies within ± `margin`.

    It is doubled, so that it is below 0.05 only if the 95% interval lies within the margin.
    """
    from scipy.special import stdtr

    if estimate.noise is None:  # The configs agree on every photo here, which does not bound how rare it is.
        return 1.0
    error, freedom = estimate.noise.standard_error()
    return min(
        2 * float(stdtr(freedom, -_room_in_margin(estimate.value, estimate.noise, margin) / error)), 1.0
    )


def _room_in_margin(value: float, noise: Noise, margin: float) -> float:
    """Return the distance to the nearer end of the margin, less what a larger error there would take of it.

    A few photos often make most of a difference, so a sample that lacks them shows too small a difference
    and too small an error. The error grows by half the skewness for each unit that the difference moves.
    """
    error, _ = noise.standard_error()
    growth = noise.skewness / 2 * noise.photos / error**2
    rooms = [(margin - side * value, max(side * growth, 0)) for side in (1, -1)]
    return min(room * error / (error + slope * max(room, 0)) for room, slope in rooms)


def verdict(gain: float, p: float, p_equivalent: float | None) -> Verdict:
    """Name a difference by its corrected p-values. One within the margin is equivalent, however certain."""
    if p_equivalent is not None and p_equivalent < ALPHA:
        return "equivalent"
    if p >= ALPHA:
        return "not distinguishable"
    return "better" if gain > 0 else "worse"


def remedy(estimate: Estimate, level: float, margin: float | None) -> Remedy:
    """Return the least that would bring a p-value of the difference below `level`."""
    from scipy.special import ndtri, stdtrit

    if (noise := estimate.noise) is None:
        return Remedy()
    # A verdict is as near as the difference is far from zero, or inside the margin.
    distance = max(abs(estimate.value), _room_in_margin(estimate.value, noise, margin or 0))
    for seeds in MORE_SEEDS:
        error, freedom = noise.standard_error(seeds)
        if distance > error * stdtrit(freedom, 1 - level / 2):
            return Remedy(seeds=seeds)
    # The noise between seeds is left out, as more seeds can remove it.
    needed = (noise.photos + noise.training) * float(ndtri(1 - level / 2)) ** 2
    return Remedy(photos=next((times for times in TIMES_THE_PHOTOS if needed < times * distance**2), None))
