"""Stock Optuna, with its defaults. It starts from the same base as drsweep."""

import math
from collections.abc import Callable
from functools import partial

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.pruners import BasePruner, HyperbandPruner, SuccessiveHalvingPruner
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from benchmarks.search.curves import RecordedTask, ReplayedSearch
from drsweep.options import Json


class StockOptuna(ReplayedSearch):
    def __init__(
        self,
        sampler: Callable[..., BaseSampler],
        pruner: Callable[[int], BasePruner],
        task: RecordedTask,
        seed: int,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._task = task
        self._study = optuna.create_study(  # Hyperband's brackets follow from the name
            study_name=f"seed {seed}", sampler=sampler(seed=seed), pruner=pruner(task.epochs)
        )
        self._study.enqueue_trial(task.base(seed))
        self._distributions: dict[str, BaseDistribution] = {
            key: CategoricalDistribution(axis) if isinstance(axis, list) else FloatDistribution(0, 1)
            for key, axis in task.axes.items()
        }
        self._trials: list[optuna.Trial] = []

    def next_run(self) -> tuple[str, Json] | None:
        if len(self._trials) == len(self._task.values):
            return None
        self._trials.append(trial := self._study.ask(self._distributions))
        return str(trial.number), trial.params

    def on_epoch(self, run: str, losses: list[float], cost: float) -> bool:
        trial = self._trials[int(run)]
        trial.report(min(losses), len(losses))
        if losses[-1] < math.inf and len(losses) == self._task.epochs:
            self._study.tell(trial, min(losses))
        elif losses[-1] == math.inf or trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            return True
        return False


def _halving(epochs: int) -> BasePruner:
    return SuccessiveHalvingPruner(min_resource=1, reduction_factor=4)


PEERS = {
    "tpe+halving": partial(StockOptuna, TPESampler, _halving),
    "random+halving": partial(StockOptuna, RandomSampler, _halving),
    "tpe+hyperband": partial(StockOptuna, TPESampler, lambda epochs: HyperbandPruner(1, epochs)),
}
