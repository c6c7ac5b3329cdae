"""Stored trials as Optuna's."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import optuna
from optuna.distributions import BaseDistribution, json_to_distribution
from optuna.trial import FrozenTrial, TrialState

from drsweep.metrics import direction, signed
from drsweep.store.sweeps import Trial

_parse_distribution = lru_cache(maxsize=4096)(json_to_distribution)


def new_study(
    objectives: Sequence[str],
    name: str = "drsweep",  # Hyperband's brackets follow from it
    sampler: optuna.samplers.BaseSampler | None = None,
    pruner: optuna.pruners.BasePruner | None = None,
) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(
        study_name=name,
        directions=["maximize" if direction(objective) > 0 else "minimize" for objective in objectives],
        sampler=sampler or optuna.samplers.RandomSampler(),
        pruner=pruner,
    )


def distributions_of(trial: Trial) -> dict[str, BaseDistribution]:
    return {name: _parse_distribution(text) for name, text in trial.drawn.get("distributions", {}).items()}


def as_optuna_trial(trial: Trial, objectives: Sequence[str], whole_curve: bool = False) -> FrozenTrial:
    """Without `whole_curve` it reports one step, its last, with its best score so far."""
    scores = [score for name in objectives if (score := trial.scores.get(name)) is not None]
    curve = {epoch: score for epoch, score in enumerate(trial.curve, 1) if score is not None}
    if curve and not whole_curve:
        curve = {len(trial.curve): max(curve.values(), key=lambda score: signed(objectives[0], score))}
    if trial.status == "completed" and len(scores) == len(objectives):
        state = TrialState.COMPLETE
    elif trial.status in ("running", "failed"):
        state = TrialState.RUNNING if trial.status == "running" else TrialState.FAIL
    else:
        state = TrialState.PRUNED
        if trial.status != "pruned" and not whole_curve:
            curve = {}  # a trial that was pruned without a score ranks last, so samplers avoid what diverges
    return FrozenTrial(  # `create_trial` would validate every value again at each proposal
        number=trial.number,
        trial_id=-1,
        datetime_start=(now := datetime.now()),
        datetime_complete=now if state.is_finished() else None,
        system_attrs={},
        state=state,
        value=None,
        values=scores if state == TrialState.COMPLETE else None,
        params=trial.drawn.get("params", {}),
        distributions=distributions_of(trial),
        intermediate_values=curve if len(objectives) == 1 else {},
        user_attrs={"trial": trial.number, "status": trial.status},
    )


def latest_score(trial: FrozenTrial) -> float:
    """A trial's value, or else its last report. It is NaN if the trial has neither."""
    if trial.values:
        return float(trial.values[0])
    return math.nan if trial.last_step is None else trial.intermediate_values[trial.last_step]


def as_completed(trial: FrozenTrial) -> FrozenTrial:
    """A pruned trial as if its last report were its value, for a sampler that ignores pruned trials."""
    if trial.state != TrialState.PRUNED or math.isnan(score := latest_score(trial)):
        return trial
    return optuna.create_trial(params=trial.params, distributions=trial.distributions, value=score)
