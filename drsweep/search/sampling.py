"""Drawing a config that has not been tried, from what this search and earlier ones have found."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from optuna.exceptions import ExperimentalWarning

from drsweep.options import Json
from drsweep.search.axes import Block, count, every_value
from drsweep.search.optuna_study import as_optuna_trial
from drsweep.search.parameters import Parameters
from drsweep.search.samplers.components import Draw, Random, SearchSampler
from drsweep.search.strategy import MAX_TRIALS, Proposal
from drsweep.store.sweeps import Trial

MOST_OBSERVATIONS = 96
"""A sampler sees no more trials than this, so that a proposal costs the same however long a search is."""
_GUIDED_DRAWS, _RANDOM_DRAWS = 3, 100


def sample(
    parameters: Parameters, sampler: SearchSampler, trials: Sequence[Trial], seed: int
) -> Proposal | None:
    """A config that has not been tried, or None when there is none left."""
    tried = [trial.config for trial in trials]
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        proposals = _candidates(parameters, sampler, trials, seed)
        return next((proposal for proposal in proposals if proposal.config not in tried), None)


def memory_of(parameters: Parameters, earlier: Iterable[tuple[str, Trial]]) -> list[Json]:
    """What the base's record keeps of other sweeps' trials, which are given after their names."""
    space, found = parameters.space, list(earlier)
    names = {id(trial): name for name, trial in found}
    return [
        {
            "trial": names[id(trial)],
            "runs": trial.runs,
            "params": parameters.params_of(trial.config),
            "status": trial.status,
            "scores": trial.scores,
            "reached": len(trial.curve),
            "best": max((each for each in trial.curve if each is not None), key=space.signed, default=None),
        }
        for trial in most_telling(parameters, [trial for _, trial in found])
    ]


def most_telling(parameters: Parameters, trials: Sequence[Trial]) -> list[Trial]:
    """In their order: the best trials, those that run, and an even sample of the rest by score."""
    if len(trials) <= MOST_OBSERVATIONS:
        return list(trials)
    space, half = parameters.space, MOST_OBSERVATIONS // 2
    order = np.argsort([-space.best_known(trial) for trial in trials], kind="stable")
    chosen = {*order[:half], *order[np.linspace(half, len(order) - 1, half).astype(int)]}
    if len(space.objectives) > 1:  # the latest lie along the Pareto front, which one score does not show
        chosen.update(range(len(trials) - half, len(trials)))
    running = [index for index, trial in enumerate(trials) if trial.status == "running"]
    return [trials[index] for index in sorted(chosen.union(running[-half:]))]


def _candidates(
    parameters: Parameters, sampler: SearchSampler, trials: Sequence[Trial], seed: int
) -> Iterator[Proposal]:
    space, remembered = parameters.space, _remembered(parameters, trials[0])
    if len(trials) == 1:  # the best that the store holds costs nothing, and sets the bar at every rung
        yield from (parameters.propose(best.drawn["params"]) for best in space.ranked(remembered)[:1])
    if remembered:
        own_runs = {trial.runs[:1] for trial in trials}
        remembered = [trial for trial in remembered if trial.runs[:1] not in own_runs]
    history = [
        as_optuna_trial(trial, space.objectives)
        for trial in most_telling(parameters, [*trials, *remembered])
        if trial.drawn.get("params") or trial.number == 0  # one made again from its confirmation has none
    ]
    draw = Draw(parameters, space.objectives, history, seed, len(trials))
    # Among few choices, a sampler keeps coming back to the best.
    for each, attempts in ((sampler, _GUIDED_DRAWS), (Random(), _RANDOM_DRAWS)):
        study = each.study(draw)
        yield from (parameters.draw(study.ask()) for _ in range(attempts))
    # Nearly all is tried, so look through what there is.
    if count(Block(parameters.axes)) <= MAX_TRIALS:
        for changes in every_value(Block(parameters.axes)):
            config = space.change(space.base, changes)
            yield Proposal(config, parameters.notes(parameters.params_of(config)))


def _remembered(parameters: Parameters, base: Trial) -> list[Trial]:
    return [
        base.model_copy(
            update={
                "runs": tuple(entry["runs"]),
                "status": entry["status"],
                "scores": entry["scores"],
                "curve": (None,) * (entry["reached"] - 1) + (entry["best"],),
                "drawn": parameters.notes(entry["params"]),
            }
        )
        for entry in base.drawn.get("memory", [])
    ]
