"""Optuna's own pruners, which judge a live study that mirrors the trials. They stop a trial for good."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drsweep.options import option, register
from drsweep.search.pruners.base import Pruner, epoch_at, share_done
from drsweep.search.strategy import Judge, Space
from drsweep.store.sweeps import Trial

if TYPE_CHECKING:  # only a sweep that uses Optuna waits for its import
    import optuna


@register("hyperband")
@dataclass(frozen=True)
class Hyperband(Pruner):
    """Optuna's HyperbandPruner, which hedges between brackets that judge early and late."""

    reduction: int = option(3, "One trial in this many passes each rung.", ge=2, le=16)
    min_epochs: int = option(1, "The earliest rung, in the base's epochs.", ge=1)

    def judge(self, space: Space, finalists: int) -> Judge:
        from optuna.pruners import HyperbandPruner

        epochs = space.base["epochs"]
        pruner = HyperbandPruner(min(self.min_epochs, epochs), epochs, self.reduction)
        return _StudyJudge(space, pruner, has_rungs=True)


@register("median")
@dataclass(frozen=True)
class MedianStopping(Pruner):
    """Optuna's MedianPruner, which stops a trial that falls below the median of the completed ones."""

    startup_trials: int = option(5, "Prune nothing until this many trials have completed.", ge=1)
    min_epochs: int = option(1, "Prune nothing before this many of the base's epochs.", ge=1)

    def judge(self, space: Space, finalists: int) -> Judge:
        from optuna.pruners import MedianPruner

        return _StudyJudge(space, MedianPruner(self.startup_trials, self.min_epochs), has_rungs=False)


class _StudyJudge(Judge):
    """A step is an epoch of the base. Each trial reports its best score at the same share of its schedule."""

    def __init__(self, space: Space, pruner: "optuna.pruners.BasePruner", has_rungs: bool) -> None:
        from drsweep.search.optuna_study import new_study

        self._space, self._has_rungs = space, has_rungs
        self._study = new_study(space.objectives, pruner=pruner)
        self._live: dict[int, optuna.Trial] = {}
        self._steps: dict[int, list[tuple[int, int]]] = {}  # those still to report, with their epochs
        self._losing: set[int] = set()

    def record(self, trial: Trial) -> None:
        from optuna.trial import TrialState

        if trial.number not in self._steps:
            base = self._space.base
            epochs = {
                step: epoch_at(trial.config, share_done(base, step)) for step in range(1, base["epochs"])
            }
            self._steps[trial.number] = [(step, epoch) for step, epoch in epochs.items() if epoch][::-1]
            self._live[trial.number] = self._study.ask()
        live, steps = self._live.get(trial.number), self._steps[trial.number]
        if live is None:  # it has ended before, and is getting a lost run back
            return
        self._losing.discard(trial.number)
        while steps and steps[-1][1] <= len(trial.curve):
            step, epoch = steps.pop()
            best = self._space.best_of(trial.curve[:epoch])
            live.report(self._space.signed(best) if math.isfinite(best) else math.nan, step)
            # A trial joins one of Hyperband's rungs only by being asked about there.
            if (self._has_rungs or trial.status == "running") and live.should_prune():
                self._losing.add(trial.number)
        if (merit := self._space.merit(trial)) is not None:
            self._study.tell(self._live.pop(trial.number), self._space.signed(merit))
        elif trial.status not in ("running", "failed"):
            self._study.tell(self._live.pop(trial.number), state=TrialState.PRUNED)

    def should_stop(self, trial: Trial) -> bool:
        return trial.number > 0 and trial.number in self._losing  # the base always finishes
