"""Parameters as points of the unit cube, and Optuna samplers that draw such points."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from drsweep.options import Json
from drsweep.search.parameters import Parameters
from drsweep.search.samplers.components import Draw

Array = NDArray[np.float64]
LAST = 1 - 1e-9
"""A coordinate lies between 0 and this."""


class _Choices:
    """Each choice has an equal part of the interval. Numbers lie in their order, and so have neighbours."""

    def __init__(self, distribution: CategoricalDistribution) -> None:
        self._labels, self.is_ordered = [str(label) for label in distribution.choices], False
        with suppress(ValueError):
            self._labels, self.is_ordered = sorted(self._labels, key=float), True

    def value(self, coordinate: float) -> str:
        return self._labels[int(coordinate * len(self._labels))]

    def coordinate(self, label: str) -> float:
        return (self._labels.index(label) + 0.5) / len(self._labels)

    def centred(self, coordinates: Array) -> Array:
        return (np.floor(coordinates * len(self._labels)) + 0.5) / len(self._labels)

    def features(self, coordinates: Array) -> Array:
        if self.is_ordered:
            return coordinates[:, None]
        return np.take(np.eye(len(self._labels)) / 2, (coordinates * len(self._labels)).astype(int), axis=0)


class _Span:
    is_ordered = True

    def __init__(self, distribution: FloatDistribution | IntDistribution) -> None:
        self._span, margin = distribution, (distribution.step or 0) / 2
        self._start = self._scaled(distribution.low - margin)
        self._width = self._scaled(distribution.high + margin) - self._start

    def value(self, coordinate: float) -> float:
        span, value = self._span, self._start + coordinate * self._width
        value = math.exp(value) if span.log else value
        if span.step:
            value = span.low + round((value - span.low) / span.step) * span.step
        return min(max(value, span.low), span.high)

    def coordinate(self, value: float) -> float:
        return min(max((self._scaled(value) - self._start) / (self._width or 1), 0), LAST)

    def centred(self, coordinates: Array) -> Array:
        if not self._span.step:
            return coordinates
        return np.array([self.coordinate(self.value(each)) for each in coordinates.tolist()])

    def features(self, coordinates: Array) -> Array:
        return coordinates[:, None]

    def _scaled(self, value: float) -> float:
        return math.log(value) if self._span.log else value


class Cube:
    """A point has a coordinate for each parameter, which is NaN where its trial has no such parameter."""

    def __init__(self, parameters: Parameters) -> None:
        self._conditions = parameters.conditions
        self._scales = {name: _scale_of(each) for name, each in parameters.distributions.items()}
        self.dimensions = len(self._scales)
        self.is_ordered = np.array([scale.is_ordered for scale in self._scales.values()])

    def params(self, point: Array) -> Json:
        pairs = zip(self._scales.items(), point.tolist(), strict=True)
        return {name: scale.value(each) for (name, scale), each in pairs if not math.isnan(each)}

    def points(self, trials: list[Json]) -> Array:
        scales = self._scales.items()
        rows = [
            [scale.coordinate(params[name]) if name in params else math.nan for name, scale in scales]
            for params in trials
        ]
        return np.array(rows).reshape(len(trials), self.dimensions)

    def as_drawn(self, points: Array) -> Array:
        """The points that these would be after a trial had drawn them."""
        columns: dict[str, Array] = {}
        for (name, scale), column in zip(self._scales.items(), points.T, strict=True):
            columns[name] = scale.centred(column)
            if name in self._conditions:
                parent, choice = self._conditions[name]
                exists = columns[parent] == self._scales[parent].coordinate(choice)
                columns[name] = np.where(exists, columns[name], np.nan)
        return np.column_stack(list(columns.values()))

    def features(self, points: Array) -> tuple[Array, NDArray[np.int_]]:
        """What a model sees of the points, and the parameter that each of its columns belongs to."""
        blocks = []
        for scale, column in zip(self._scales.values(), points.T, strict=True):
            block = scale.features(np.nan_to_num(column, nan=0.5))
            blocks.append(block if scale.is_ordered else block * ~np.isnan(column)[:, None])
        return np.hstack(blocks), np.repeat(np.arange(self.dimensions), [block.shape[1] for block in blocks])


def _scale_of(distribution: BaseDistribution) -> Any:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return _Span(distribution)
    assert isinstance(distribution, CategoricalDistribution)
    return _Choices(distribution)


class SobolSampler(BaseSampler):
    """Trial n gets the sequence's point n. Optuna's QMCSampler would start over at each launch."""

    def __init__(self, draw: Draw) -> None:
        self._draw, self._cube = draw, Cube(draw.parameters)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._draw.parameters.distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._cube.params(self._point(study, attempt=trial.number))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise AssertionError(f"{param_name} was not declared")

    def _point(self, study: Study, attempt: int) -> Array:
        from scipy.stats import qmc

        sequence = qmc.Sobol(self._cube.dimensions, rng=self._draw.search_seed)
        return np.asarray(sequence.fast_forward(self._draw.number + attempt).random(1)[0])
