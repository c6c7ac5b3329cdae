"""Asynchronous successive halving that pauses and promotes (ASHA)."""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass

import numpy as np

from drsweep.options import Config, option, register
from drsweep.search.pruners.base import Pruner, epoch_at, share_done, warmup_of
from drsweep.search.strategy import Judge, Space, cost_of
from drsweep.store.sweeps import Trial

_FIRST_SHARE, _LAST_SHARE, _SPACING = 1 / 50, 1 / 2, 3
_LEAST_REDUCTION = 1.5
_PRIOR_TRIALS = 4
"""A rung starts with an agreement of one half, which weighs as much as this many trials."""

Standing = tuple[float, int]
"""A trial's best score, signed so that less is better, and its number."""


@register("halving")
@dataclass(frozen=True)
class Halving(Pruner):
    """Successive halving. A trial pauses at each rung, and goes on whenever it is among the rung's best."""

    reduction: int | None = option(
        None,
        "One trial in this many passes a rung. By default it follows costs and how well the rung predicts.",
        ge=2,
        le=16,
    )
    min_epochs: int | None = option(
        None, "The base's first rung. By default a fiftieth of its epochs, and past its warm-up.", ge=1
    )
    finish: int = option(3, "At least this many trials are trained to their end.", ge=1, le=100)

    def judge(self, space: Space, finalists: int) -> Judge:
        base = space.base
        first = self.min_epochs or math.ceil(base["epochs"] * _FIRST_SHARE)
        shares = [share_done(base, max(first, math.ceil(warmup_of(base)) + 1))]
        while shares[-1] * _SPACING < _LAST_SHARE:
            shares.append(shares[-1] * _SPACING)
        rungs = [_Rung(share, self.reduction) for share in shares]
        return _HalvingJudge(space, rungs, max(self.finish, finalists))


class _Rung:
    def __init__(self, share: float, reduction: int | None) -> None:
        self.share, self._fixed_reduction = share, reduction
        self.standings: list[Standing] = []
        """Of every trial that has come this far, best first."""
        self.paused: list[Standing] = []
        self._outcomes: dict[int, tuple[float, float]] = {}
        self._agreement: float | None = None

    def place(self, standing: Standing) -> int:
        return bisect_left(self.standings, standing)

    def passes(self, standing: Standing, relative_cost: float) -> bool:
        """A trial that costs twice as much as is typical has half as many places."""
        if self._agreement is None:
            self._agreement = agreement([outcome for _, outcome in sorted(self._outcomes.items())])
        reduction = self._fixed_reduction or max(_LEAST_REDUCTION, 2 * 4**self._agreement * relative_cost)
        return self.place(standing) < len(self.standings) // reduction

    def learn(self, number: int, outcome: tuple[float, float]) -> None:
        """Takes a trial's best score up to this rung, and its best from there to the next."""
        if self._outcomes.get(number) != outcome:
            self._outcomes[number], self._agreement = outcome, None


def agreement(outcomes: list[tuple[float, float]]) -> float:
    """Spearman's correlation, from 0 to 1, drawn towards one half while there are few pairs."""
    from scipy.stats import rankdata

    if (weight := len(outcomes) - 2) <= 0:
        return 0.5
    ranks = rankdata(outcomes, axis=0).T
    correlation = float(np.corrcoef(ranks)[0, 1]) if ranks.std(axis=1).all() else 0
    return max(0, (weight * correlation + _PRIOR_TRIALS / 2) / (weight + _PRIOR_TRIALS))


class _Costs:
    """What trials cost, against the geometric mean of those that are known."""

    def __init__(self) -> None:
        self._known: dict[int, float] = {}
        self._typical = self.least = 1.0

    def record(self, trial: Trial) -> None:
        if trial.number not in self._known and (cost := cost_of(trial)):
            self._known[trial.number] = cost
            costs = np.sort(list(self._known.values()))  # so that their order changes no rounding
            self._typical = costs[0] * np.exp(np.log(costs / costs[0]).mean())
            self.least = costs[0] / self._typical

    def relative(self, number: int) -> float | None:
        if self.least == 1:  # all cost the same so far
            return 1
        return self._known[number] / self._typical if number in self._known else None


class _HalvingJudge(Judge):
    def __init__(self, space: Space, rungs: list[_Rung], finish: int) -> None:
        self._space, self._rungs, self._finish = space, rungs, finish
        self._listed: dict[int, list[tuple[list[Standing], Standing]]] = {}  # where each trial stands
        self._running: dict[int, Trial] = {}
        self._costs = _Costs()
        self._is_base_paused = self._is_ending = False

    def record(self, trial: Trial) -> None:
        # Version 0.1.0 pruned for good, so a search that it finished stays finished.
        is_paused = trial.status == "pruned" and trial.drsweep != "0.1.0"
        self._list(trial, is_paused)
        self._learn_from(trial)
        self._costs.record(trial)
        self._running.pop(trial.number, None)
        if trial.status == "running":
            self._running[trial.number] = trial
        if trial.number == 0:
            self._is_base_paused = is_paused

    def should_stop(self, trial: Trial) -> bool:
        if trial.number == 0 and self._is_ending:
            return False
        standing, cost = self._standing(trial, len(trial.curve)), self._costs.relative(trial.number)
        at_hand = [rung for rung, epoch in self._rungs_of(trial.config) if epoch == len(trial.curve)]
        # Where costs differ, a trial's own is known once it has paused.
        return any(cost is None or not rung.passes(standing, cost) for rung in at_hand)

    def next_to_resume(self, is_ending: bool) -> int | None:
        self._is_ending = is_ending
        for rung in reversed(self._rungs):
            for standing in rung.paused:
                if not rung.passes(standing, self._costs.least):
                    break
                if rung.passes(standing, self._costs.relative(standing[1]) or 1):
                    return standing[1]
        if not is_ending:
            return None
        if self._is_base_paused:  # it is what the search has to beat, so it always finishes
            return 0
        for rung in self._rungs:
            if any(len(t.curve) < (epoch_at(t.config, rung.share) or 0) for t in self._running.values()):
                return None  # the rung's field is not complete yet
            if rung.paused and rung.place(rung.paused[0]) < self._finish:
                return rung.paused[0][1]
        return None

    def _list(self, trial: Trial, is_paused: bool) -> None:
        for standings, standing in self._listed.pop(trial.number, []):
            del standings[bisect_left(standings, standing)]
        reached = [
            (rung, epoch) for rung, epoch in self._rungs_of(trial.config) if _has_reached(trial, epoch)
        ]
        listed = [(rung.standings, self._standing(trial, epoch)) for rung, epoch in reached]
        if is_paused and reached:
            listed.append((reached[-1][0].paused, listed[-1][1]))
        for standings, standing in listed:
            insort(standings, standing)
        self._listed[trial.number] = listed

    def _learn_from(self, trial: Trial) -> None:
        rungs = self._rungs_of(trial.config)
        ends = [*(epoch for _, epoch in rungs), trial.config["epochs"]][1:]
        for (rung, epoch), end in zip(rungs, ends, strict=True):
            if _has_reached(trial, end):
                before, after = (
                    self._space.best_of(part) for part in (trial.curve[:epoch], trial.curve[epoch:end])
                )
                rung.learn(trial.number, (before, after))

    def _standing(self, trial: Trial, epoch: int) -> Standing:
        """A trial that will have no result comes last, which frees its place for another."""
        has_result = trial.status in ("running", "pruned", "completed")
        return -self._space.best_of(trial.curve[:epoch]) if has_result else math.inf, trial.number

    def _rungs_of(self, config: Config) -> list[tuple[_Rung, int]]:
        """The rungs at which a run of this config can be compared with others, and their epochs."""
        return [(rung, epoch) for rung in self._rungs if (epoch := epoch_at(config, rung.share))]


def _has_reached(trial: Trial, epoch: int) -> bool:
    return epoch <= len(trial.curve) or trial.status == "completed"  # `early_stopping` may have cut it short
