"""Successive halving, by Optuna's pruner on a study rebuilt from the stored learning curves."""

import math
from collections.abc import Sequence

import optuna
from optuna.trial import TrialState

from drsweep.search.strategy import Space
from drsweep.store.sweeps import Trial

REDUCTION = 3  # a third of the trials pass each rung


def rungs(epochs: int) -> tuple[int, int]:
    """The epochs after which trials are compared: about a ninth and a third of the way."""
    first = max(2, math.ceil(epochs / REDUCTION**2))  # one epoch says too little
    return first, first * REDUCTION


def best_so_far(space: Space, trial: Trial, epoch: int) -> float:
    """Signed so that more is better. It is what the trial would score if it ended there."""
    return max((space.signed(score) for score in trial.curve[:epoch] if score is not None), default=-math.inf)


def loses_at_its_rung(space: Space, trial: Trial, trials: Sequence[Trial]) -> bool:
    epoch, at = len(trial.curve), rungs(space.base["epochs"])
    if epoch not in at or epoch >= trial.config["epochs"]:
        return False

    def rung_scores(of: Trial, epochs: int) -> dict[str, float]:
        # The pruner keeps its memory under these names.
        return {
            f"completed_rung_{i}": best_so_far(space, of, rung) for i, rung in enumerate(at) if rung <= epochs
        }

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=at[0], reduction_factor=REDUCTION)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.add_trials(
        optuna.create_trial(state=TrialState.PRUNED, system_attrs=rung_scores(rival, len(rival.curve)))
        for rival in trials
        if rival.number != trial.number and len(rival.curve) >= epoch
    )
    study.add_trial(optuna.create_trial(state=TrialState.WAITING, system_attrs=rung_scores(trial, epoch - 1)))
    contender = study.ask()
    contender.report(best_so_far(space, trial, epoch), epoch)
    return contender.should_prune()
