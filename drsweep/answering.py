"""From networks' probabilities to final answers: ensembles, both eyes, temperature and operating points.

Tables and exported models share this, so they cannot disagree. docs/clinical.md gives the methods.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from drsweep.classes import Classes
from drsweep.metrics import Labels, OperatingPoint, referral_scores

Probabilities = NDArray[np.float32]
"""Photos × classes."""

DEFAULT_OPERATING_POINT = OperatingPoint("sensitivity", 90)

_TEMPERATURES = (0.1, 100.0)
_MAX_FELLOW_WEIGHT = 0.5
_ORDINAL_LOSSES = ("corn", "coral")
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Method:
    """How finished runs answer. By default each run grades each photo once, as it was stored."""

    ensemble: bool = False
    """Average the probabilities of a trial's seeds and folds."""
    tta: bool = False
    """Average the probabilities over a photo's flips and quarter turns."""
    both_eyes: bool = False
    """Blend each photo's probabilities with those of its patient's other photos."""

    @property
    def names(self) -> list[str]:
        chosen = {"ensemble": self.ensemble, "TTA": self.tta, "both eyes": self.both_eyes}
        return [name for name, is_used in chosen.items() if is_used]


@dataclass(frozen=True)
class Calibration:
    """All that is fitted on validation after training. The defaults change no answer."""

    fellow_weight: float = 0.0
    """The share of a photo's probabilities that comes from its patient's other photos."""
    temperature: float = 1.0
    referral_thresholds: Mapping[str, float] = field(default_factory=dict)
    """By operating point: the lowest referral score that is referred."""


class Decisions(NamedTuple):
    """The final answers for some photos. The temperature changes `calibrated` alone."""

    probabilities: Probabilities
    calibrated: Probabilities
    referred: NDArray[np.void]
    """A boolean field for each operating point."""


def averaged(members: Sequence[Probabilities]) -> Probabilities:
    return np.asarray(np.mean(members, axis=0, dtype=np.float64), dtype=np.float32)


def grades_of(probabilities: Probabilities, loss: str) -> Labels:
    """Grade mean probabilities as the loss grades one run's: by the most probable class, or the median."""
    if loss in _ORDINAL_LOSSES:
        return np.asarray((probabilities[:, :0:-1].cumsum(1) > 0.5).sum(1))
    return np.asarray(probabilities.argmax(1))


def fellow_probabilities(
    probabilities: Probabilities, photo: NDArray[np.str_], patient: NDArray[np.str_]
) -> Probabilities:
    """Return the mean over each patient's other photos. A photo that has none keeps its own."""
    counted = np.column_stack([probabilities, np.ones(len(photo))])
    others = _group_sums(counted, patient) - _group_sums(counted, photo)  # variants share their photo's id
    means = others[:, :-1].clip(0) / np.maximum(others[:, -1:], 1)
    return np.where(others[:, -1:] > 0, means, probabilities).astype(np.float32)


def _group_sums(values: NDArray[np.float64], groups: NDArray[np.str_]) -> NDArray[np.float64]:
    _, group_of_row = np.unique(groups, return_inverse=True)
    sums = np.zeros_like(values)
    np.add.at(sums, group_of_row, values)
    return sums[group_of_row]


def fit_calibration(
    labels: Labels,
    probabilities: Probabilities,
    fellows: Probabilities | None,
    classes: Classes,
    points: Iterable[OperatingPoint] = (),
    with_temperature: bool = True,
) -> Calibration:
    """Fit on validation photos. An operating point that they cannot fix is left out."""
    weight = 0.0 if fellows is None else _fit_fellow_weight(labels, probabilities, fellows)
    blended = _blended(probabilities, fellows, weight)
    thresholds = {str(point): _fit_threshold(labels, blended, classes, point) for point in points}
    return Calibration(
        weight,
        _fit_temperature(labels, blended) if with_temperature else 1.0,
        {name: threshold for name, threshold in thresholds.items() if threshold is not None},
    )


def decide(
    probabilities: Probabilities, fellows: Probabilities | None, calibration: Calibration, classes: Classes
) -> Decisions:
    blended = _blended(probabilities, fellows, calibration.fellow_weight)
    referred = np.zeros(len(blended), dtype=[(name, np.bool_) for name in calibration.referral_thresholds])
    for name, threshold in calibration.referral_thresholds.items():
        referred[name] = referral_scores(blended, classes).astype(np.float64) >= threshold
    calibrated = blended
    if calibration.temperature != 1:
        calibrated = np.exp(_log_tempered(blended, calibration.temperature)).astype(np.float32)
    return Decisions(blended, calibrated, referred)


def _blended(probabilities: Probabilities, fellows: Probabilities | None, weight: float) -> Probabilities:
    if fellows is None:
        return probabilities
    return np.asarray(probabilities + weight * (fellows - probabilities), dtype=np.float32)


def _fit_fellow_weight(labels: Labels, probabilities: Probabilities, fellows: Probabilities) -> float:
    """The weight with the lowest Brier score, by least squares. A photo's own answer keeps at least half."""
    steps = (fellows - probabilities).astype(np.float64)
    errors = np.eye(probabilities.shape[1])[labels] - probabilities
    return float(np.clip((steps * errors).sum() / (np.square(steps).sum() or 1), 0, _MAX_FELLOW_WEIGHT))


def _fit_temperature(labels: Labels, probabilities: Probabilities) -> float:
    """The temperature with the lowest cross-entropy (Guo et al. 2017)."""
    from scipy.optimize import minimize_scalar  # slow to import

    if (probabilities.argmax(1) == labels).all():
        return 1.0  # without a mistake, the best fit would be certainty about everything

    def cross_entropy(log_temperature: float) -> float:
        return -float(_log_tempered(probabilities, np.exp(log_temperature))[rows, labels].mean())

    rows = np.arange(len(labels))
    return float(np.exp(minimize_scalar(cross_entropy, bounds=np.log(_TEMPERATURES), method="bounded").x))


def _log_tempered(probabilities: Probabilities, temperature: float) -> NDArray[np.float64]:
    floor = np.finfo(np.float32).smallest_subnormal
    logits = np.log(np.maximum(probabilities, floor), dtype=np.float64) / temperature
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def _fit_threshold(
    labels: Labels, probabilities: Probabilities, classes: Classes, point: OperatingPoint
) -> float | None:
    """The threshold on the ROC curve that just reaches the point's rate."""
    if classes.referable_from is None:
        return None
    gradable = labels < classes.graded
    scores = referral_scores(probabilities[gradable], classes).astype(np.float64)
    is_sensitivity = point.rate == "sensitivity"
    counted = np.sort(scores[(labels[gradable] >= classes.referable_from) == is_sensitivity])
    if not len(counted):
        return None
    needed = -(-len(counted) * point.percent // 100)
    lowest = counted[-needed] if is_sensitivity else scores[scores > counted[needed - 1]].min(initial=2.0)
    # A little lower, so that rounding on another machine cannot turn the very photo that set it.
    gap = lowest - scores[scores < lowest].max(initial=0.0)
    return float(lowest - min(_ROUNDING * lowest, gap / 2))
