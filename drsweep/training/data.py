"""The arrays that a run is given, and which of their rows each epoch draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drsweep.classes import Classes
from drsweep.models.base import Examples
from drsweep.training.config import RunConfig
from drsweep.training.sections import FeatureCache

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Photos:
    images: NDArray[np.uint8]
    """N×H×W×3, RGB. It may be a read-only memory map."""
    labels: NDArray[np.int64]
    photo: NDArray[np.str_]
    """An id that a photo shares with its variants."""
    usable: Rows | None = None
    """The training rows that may be drawn, if not all. Folds share one array in this way."""
    variant: NDArray[np.str_] | None = None
    """Which of its photo's stored variants each row is, if they have any."""


@dataclass(frozen=True)
class Data:
    train: Photos
    val: Photos
    test: Photos
    classes: Classes
    cache: FeatureCache | None = None
    """Where runs may share a frozen backbone's features."""


class Sampler:
    """The same on every worker, whatever their number."""

    def __init__(self, config: RunConfig, data: Data, seed: int) -> None:
        self._config, self._seed, self._labels = config, seed, data.train.labels
        self.rows = _fraction_of(data.train, config.train_fraction, np.random.default_rng([seed, 0]))
        self._counts = np.bincount(self._labels[self.rows], minlength=len(data.classes))
        self.steps_per_epoch = -(-len(self.rows) // config.batch_size)

    def batches(self, epoch: int) -> list[Rows]:
        """`epoch` counts from 1. The last batch may be short."""
        random = np.random.default_rng([self._seed, epoch])
        rows = self._evenly(random) if self._config.oversample else self.rows
        size = self._config.batch_size
        return np.split(random.permutation(rows), range(size, len(rows), size))

    def class_weights(self) -> NDArray[np.float64]:
        """Scaled to a mean of 1 over an epoch's photos, so that they leave the learning rate as it is."""
        drawn = self._counts > 0 if self._config.oversample else self._counts
        chosen = self._config.class_weights
        weights = 1 / np.maximum(drawn, 1) if chosen == "balanced" else np.array(chosen or [1.0] * len(drawn))
        scaled: NDArray[np.float64] = weights / np.average(weights, weights=drawn)
        return scaled

    def examples(self, train: Photos) -> Examples:
        """The rows to learn from, each weighted by its class's weight and by how often an epoch draws it."""
        labels = self._labels[self.rows]
        evenly = len(labels) / np.count_nonzero(self._counts) / self._counts[labels]
        weights = self.class_weights()[labels] * (evenly if self._config.oversample else 1)
        return Examples(train.images, self.rows, labels, weights)

    def _evenly(self, random: np.random.Generator) -> Rows:
        """An equal share for each class, in which no row comes twice before all have come once."""
        classes = random.permutation(np.flatnonzero(self._counts))
        shares = np.array_split(self.rows, len(classes))
        members = (self.rows[self._labels[self.rows] == label] for label in classes)
        pairs = zip(members, shares, strict=True)
        return np.concatenate([np.resize(random.permutation(rows), len(share)) for rows, share in pairs])


def _fraction_of(photos: Photos, fraction: float, random: np.random.Generator) -> Rows:
    """Whole photos, class by class. With one seed, a smaller fraction is part of a larger one."""
    rows = np.arange(len(photos.labels)) if photos.usable is None else photos.usable
    if fraction == 1:
        return rows
    _, first_row, photo_of_row = np.unique(photos.photo[rows], return_index=True, return_inverse=True)
    labels = photos.labels[rows[first_row]]
    kept = np.zeros(len(labels), dtype=np.bool_)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        kept[members[: max(1, round(fraction * len(members)))]] = True
    return rows[np.flatnonzero(kept[photo_of_row])]
