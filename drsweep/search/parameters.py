"""A search's axes as Optuna's parameters, and configs as their values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)

from drsweep.options import Config, Json
from drsweep.search.axes import Axis, Block, Choice, Fixed, Range, example_values, parent_examples, value_at
from drsweep.search.strategy import Proposal, Space

Resolve = Callable[[Any], Any]
"""What a value of an axis becomes in the resolved config."""
Condition = tuple[str, str]
"""A parameter's name and one of its choices."""


class Parameters:
    """A parameter under a choice has that choice in its name, as in `loss[focal].gamma`."""

    def __init__(self, space: Space, axes: dict[str, Axis]) -> None:
        self.space, self.axes = space, axes
        self.distributions: dict[str, BaseDistribution] = {}
        """Each comes after the parameter that it depends on."""
        self.conditions: dict[str, Condition] = {}
        """The choice under which a parameter exists, if it does not always."""
        self._resolved: dict[tuple[str, str], Any] = {}
        for key, axis in axes.items():
            self._declare(key, axis, self._resolver(key), None)
        self._written = {name: distribution_to_json(each) for name, each in self.distributions.items()}

    def draw(self, trial: optuna.trial.BaseTrial) -> Proposal:
        changes = {key: self._draw(trial, key, axis) for key, axis in self.axes.items()}
        return Proposal(self.space.change(self.space.base, changes), self.notes(trial.params))

    def propose(self, params: Json) -> Proposal:
        return self.draw(optuna.trial.FixedTrial(params))

    def params_of(self, config: Config) -> Json:
        """The values that would draw a config, as far as the axes reach it."""
        found = (self._match_axis(key, config) for key in self.axes)
        return {name: value for params in found for name, value in (params or {}).items()}

    def can_draw(self, config: Config) -> bool:
        if any(self._match_axis(key, config) is None for key in self.axes):
            return False
        return self.propose(self.params_of(config)).config == config

    def notes(self, params: Json) -> Json:
        """What a trial's record keeps under `drawn`."""
        return {"params": params, "distributions": {name: self._written[name] for name in params}}

    def _declare(self, name: str, axis: Axis, resolve: Resolve, condition: Condition | None) -> None:
        if condition and isinstance(axis, Range | Choice):
            self.conditions[name] = condition
        match axis:
            case Range():
                self.distributions[name] = _distribution(axis, resolve)
            case Choice(options):
                self.distributions[name] = CategoricalDistribution(list(_branches(axis)))
                for branch, key in _branches(axis).items():
                    self._declare(f"{name}[{branch}]", options[key], resolve, (name, branch))
            case Block():
                for key, child, inner in _inside(axis, resolve):
                    self._declare(f"{name}.{key}", child, inner, condition)

    def _draw(self, trial: optuna.trial.BaseTrial, name: str, axis: Axis) -> Any:
        match axis:
            case Fixed(value):
                return value
            case Range():
                span = self.distributions[name]
                if isinstance(span, IntDistribution):
                    return trial.suggest_int(name, span.low, span.high, step=span.step, log=span.log)
                return trial.suggest_float(name, axis.low, axis.high, step=axis.step, log=axis.log)
            case Choice(options):
                branches = _branches(axis)
                chosen = trial.suggest_categorical(name, list(branches))
                return self._draw(trial, f"{name}[{chosen}]", options[branches[chosen]])
            case Block(axes):
                return {key: self._draw(trial, f"{name}.{key}", child) for key, child in axes.items()}

    def _match_axis(self, key: str, config: Config) -> Json | None:
        return _match(key, self.axes[key], value_at(config, key), self._resolver(key))

    def _resolver(self, key: str) -> Resolve:
        space, parent = self.space, parent_examples(self.axes, key)[0]

        def resolve(value: Any) -> Any:
            if (place := (key, repr(value))) not in self._resolved:
                self._resolved[place] = value_at(space.change(space.base, {**parent, key: value}), key)
            return self._resolved[place]

        return resolve


def _match(name: str, axis: Axis, value: Any, resolve: Resolve) -> Json | None:
    """The values that would draw the resolved `value`, or None if none would."""
    match axis:
        case Fixed(fixed):
            return {} if resolve(fixed) == value else None
        case Range(low, high, _, step):
            if not (isinstance(value, int | float) and low <= value <= high):
                return None
            return {name: value} if step is None or round((value - low) / step, 9) % 1 == 0 else None
        case Choice(options):
            for branch, key in _branches(axis).items():
                if (found := _match(f"{name}[{branch}]", options[key], value, resolve)) is not None:
                    return {name: branch, **found}
            return None
        case Block():
            params: Json = {}
            for key, child, inner in _inside(axis, resolve):
                if (found := _match(f"{name}.{key}", child, value_at(value, key), inner)) is None:
                    return None
                params |= found
            return params


def _branches(choice: Choice) -> dict[str, str]:
    """Short names for the options: `focal` for `focal (gamma: …)`, unless there are two of those."""
    short = {label.partition(" (")[0]: label for label in choice.options}
    return short if len(short) == len(choice.options) else {label: label for label in choice.options}


def _distribution(span: Range, resolve: Resolve) -> IntDistribution | FloatDistribution:
    # The option's type decides, not how the ends are written: `dropout: {low: 0, high: 1}` is continuous.
    if isinstance(resolve(span.low), float):
        return FloatDistribution(span.low, span.high, log=span.log, step=span.step)
    return IntDistribution(int(span.low), int(span.high), log=span.log, step=int(span.step or 1))


def _inside(block: Block, resolve: Resolve) -> Iterator[tuple[str, Axis, Resolve]]:
    example = example_values(block)[0]

    def resolve_inside(key: str, value: Any) -> Any:
        return value_at(resolve({**example, key: value}), key)

    for key, child in block.axes.items():
        yield key, child, partial(resolve_inside, key)
