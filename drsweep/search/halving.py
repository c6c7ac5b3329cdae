"""Successive halving on stored learning curves, which compares trials at like points of their schedules."""

import math
from collections.abc import Sequence

from drsweep.options import Config
from drsweep.search.strategy import Space
from drsweep.store.sweeps import Trial

REDUCTION = 3  # a third of the trials pass each rung


def rungs(config: Config) -> tuple[int, int]:
    """The epochs at which a trial is judged: about a ninth and a third of its way, past its warm-up."""
    first = max(2, math.ceil(config["epochs"] / REDUCTION**2), math.ceil(_warmup(config)) + 1)
    return first, first * REDUCTION


def best_so_far(space: Space, trial: Trial, epoch: int) -> float:
    """What the trial would score if it ended at that epoch, signed so that more is better."""
    return max((space.signed(score) for score in trial.curve[:epoch] if score is not None), default=-math.inf)


def loses_at_its_rung(space: Space, trial: Trial, trials: Sequence[Trial]) -> bool:
    """Whether the trial has just reached a rung, and is not among the best third of those that got as far."""
    epoch, own_rungs = len(trial.curve), rungs(trial.config)
    if epoch not in own_rungs or epoch >= trial.config["epochs"]:
        return False
    scores = []
    for rival in trials:
        like = _like_epoch(epoch, trial.config, rival.config)
        # One that was pruned sooner still belongs to the field of the first rung.
        if len(rival.curve) >= like or (rival.status == "pruned" and epoch == own_rungs[0]):
            scores.append(best_so_far(space, rival, like))
    passing = sorted(scores, reverse=True)[: max(1, len(scores) // REDUCTION)]
    return best_so_far(space, trial, epoch) < passing[-1]


def _like_epoch(epoch: int, config: Config, other: Config) -> int:
    """The epoch at which `other` has done the same share of its training. A warm-up epoch counts as half."""
    own_lag, other_lag = (min(_warmup(each), each["epochs"]) / 2 for each in (config, other))
    share = (epoch - own_lag) / (config["epochs"] - own_lag)
    return max(1, int(round(other_lag + share * (other["epochs"] - other_lag), 6)))


def _warmup(config: Config) -> float:
    return float(config["schedule"].get("warmup", 0))
