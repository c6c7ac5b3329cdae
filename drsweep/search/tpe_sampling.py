"""Drawing a config with Optuna's TPE, from a study rebuilt from the stored trials."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
    json_to_distribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from drsweep.digest import digest
from drsweep.metrics import direction
from drsweep.options import Config, Json
from drsweep.search.axes import (
    Axis,
    Block,
    Choice,
    Fixed,
    Range,
    count,
    every_value,
    example_values,
    parent_examples,
    value_at,
)
from drsweep.search.halving import best_so_far
from drsweep.search.strategy import MAX_TRIALS, Proposal, Space
from drsweep.store.sweeps import Trial

_GUIDED_DRAWS, _RANDOM_DRAWS = 3, 100

Resolve = Callable[[Any], Any]
"""What a value of an axis becomes in the resolved config."""
Parameter = tuple[str, BaseDistribution, Any]

_parse_distribution = lru_cache(maxsize=4096)(json_to_distribution)


def sample(space: Space, axes: dict[str, Axis], trials: Sequence[Trial], seed: int) -> Proposal | None:
    """A config that has not been tried, or None when there is none left."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seeds = np.random.SeedSequence([seed, len(trials)]).generate_state(2)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(seed=int(seeds[0]), multivariate=True, group=True)
    directions = [
        StudyDirection.MAXIMIZE if direction(name) > 0 else StudyDirection.MINIMIZE
        for name in space.objectives
    ]
    study = optuna.create_study(directions=directions, sampler=sampler)
    study.add_trials(_as_optuna_trial(space, trial) for trial in trials)

    tried = {digest(trial.config) for trial in trials}
    for draw in range(_GUIDED_DRAWS + _RANDOM_DRAWS):
        if draw == _GUIDED_DRAWS:  # among few choices, TPE keeps coming back to the best
            study.sampler = optuna.samplers.RandomSampler(seed=int(seeds[1]))
        asked = study.ask()
        changes = {key: _draw(asked, key, axis, _resolver(space, axes, key)) for key, axis in axes.items()}
        config = space.change(space.base, changes)
        if digest(config) not in tried:
            drawn = [(name, asked.distributions[name], value) for name, value in asked.params.items()]
            return Proposal(config, _notes(drawn))
    # Nearly all is tried, so look through what there is.
    for changes in every_value(Block(axes)) if count(Block(axes)) <= MAX_TRIALS else []:
        if digest(config := space.change(space.base, changes)) not in tried:
            return Proposal(config, _describe(space, axes, config))
    return None


def describe_base(space: Space, axes: dict[str, Axis]) -> Json:
    return _describe(space, axes, space.base)


def _describe(space: Space, axes: dict[str, Axis], config: Config) -> Json:
    """A config that was not drawn, in Optuna's terms, as far as the axes reach its values."""
    return _notes(
        [
            parameter
            for key, axis in axes.items()
            for parameter in _match(key, axis, value_at(config, key), _resolver(space, axes, key)) or []
        ]
    )


def _notes(parameters: list[Parameter]) -> Json:
    return {
        "params": {name: value for name, _, value in parameters},
        "distributions": {name: distribution_to_json(distribution) for name, distribution, _ in parameters},
    }


def _as_optuna_trial(space: Space, trial: Trial) -> FrozenTrial:
    create = partial(
        optuna.create_trial,
        params=trial.drawn["params"],
        distributions={
            name: _parse_distribution(text) for name, text in trial.drawn["distributions"].items()
        },
    )
    values = [score for name in space.objectives if (score := trial.scores.get(name)) is not None]
    if trial.status == "completed" and len(values) == len(space.objectives):
        return create(values=values)
    if trial.status in ("running", "failed"):
        return create(state=TrialState.RUNNING if trial.status == "running" else TrialState.FAIL)
    if trial.status == "pruned":
        reached = space.signed(best_so_far(space, trial, len(trial.curve)))
        return create(state=TrialState.PRUNED, intermediate_values={len(trial.curve): reached})
    # TPE ranks a trial that was pruned without a score last, and so learns to avoid what diverges.
    return create(state=TrialState.PRUNED)


def _draw(trial: optuna.Trial, name: str, axis: Axis, resolve: Resolve) -> Any:
    match axis:
        case Fixed(value):
            return value
        case Range():
            spread = _distribution(axis, resolve)
            if isinstance(spread, IntDistribution):
                return trial.suggest_int(name, spread.low, spread.high, step=spread.step, log=spread.log)
            return trial.suggest_float(name, spread.low, spread.high, step=spread.step, log=spread.log)
        case Choice(options):
            # Optuna refuses one name with two sets of choices, so the branch is part of the name.
            branches = _branches(axis)
            chosen = trial.suggest_categorical(name, list(branches))
            return _draw(trial, f"{name}[{chosen}]", options[branches[chosen]], resolve)
        case Block():
            return {
                key: _draw(trial, f"{name}.{key}", child, inner)
                for key, child, inner in _inside(axis, resolve)
            }


def _match(name: str, axis: Axis, value: Any, resolve: Resolve) -> list[Parameter] | None:
    """The parameters that would draw the resolved `value`, or None if none would."""
    match axis:
        case Fixed(fixed):
            return [] if resolve(fixed) == value else None
        case Range(low, high, _, step):
            on_a_step = step is None or (
                isinstance(value, int | float) and round((value - low) / step, 9) % 1 == 0
            )
            inside = isinstance(value, int | float) and low <= value <= high and on_a_step
            return [(name, _distribution(axis, resolve), value)] if inside else None
        case Choice(options):
            branches = _branches(axis)
            for branch, key in branches.items():
                if (found := _match(f"{name}[{branch}]", options[key], value, resolve)) is not None:
                    return [(name, CategoricalDistribution(list(branches)), branch), *found]
            return None
        case Block():
            parameters = []
            for key, child, inner in _inside(axis, resolve):
                if (found := _match(f"{name}.{key}", child, value_at(value, key), inner)) is None:
                    return None
                parameters += found
            return parameters


def _branches(choice: Choice) -> dict[str, str]:
    """Short names for the options: `focal` for `focal (gamma: …)`, unless there are two of those."""
    short = {label.partition(" (")[0]: label for label in choice.options}
    return short if len(short) == len(choice.options) else {label: label for label in choice.options}


def _distribution(span: Range, resolve: Resolve) -> IntDistribution | FloatDistribution:
    # The option's type decides, not how the ends are written: `dropout: {low: 0, high: 1}` is continuous.
    if isinstance(resolve(span.low), float):
        return FloatDistribution(span.low, span.high, log=span.log, step=span.step)
    return IntDistribution(int(span.low), int(span.high), log=span.log, step=int(span.step or 1))


def _resolver(space: Space, axes: dict[str, Axis], key: str) -> Resolve:
    parent = parent_examples(axes, key)[0]
    return lambda value: value_at(space.change(space.base, {**parent, key: value}), key)


def _inside(block: Block, resolve: Resolve) -> Iterator[tuple[str, Axis, Resolve]]:
    example = example_values(block)[0]

    def resolve_inside(key: str, value: Any) -> Any:
        return value_at(resolve({**example, key: value}), key)

    for key, child in block.axes.items():
        yield key, child, partial(resolve_inside, key)
