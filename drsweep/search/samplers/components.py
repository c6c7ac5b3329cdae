"""The samplers that a sweep file can name. Each sets up an Optuna study whose `ask` gives the next draw.

Only a sweep that samples waits for Optuna's import.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drsweep.options import Component, option, register

if TYPE_CHECKING:
    from optuna import Study
    from optuna.samplers import BaseSampler
    from optuna.trial import FrozenTrial

    from drsweep.search.parameters import Parameters


class Draw(NamedTuple):
    """What a sampler is told when a trial is wanted."""

    parameters: "Parameters"
    objectives: tuple[str, ...]
    history: Sequence["FrozenTrial"]
    search_seed: int
    number: int

    def seed(self, stream: int = 0) -> int:
        """A seed for this trial alone, so that a relaunch draws what an unbroken launch would."""
        return int(np.random.SeedSequence([self.search_seed, self.number]).generate_state(2)[stream])

    def study(self, sampler: "BaseSampler", trials: Sequence["FrozenTrial"] = ()) -> "Study":
        from drsweep.search.optuna_study import new_study

        study = new_study(self.objectives, sampler=sampler)
        study.add_trials(trials)
        return study


@dataclass(frozen=True)
class SearchSampler(Component, ABC, kind="sampler"):
    @abstractmethod
    def study(self, draw: Draw) -> "Study":
        """A study to ask for the next trial's values. It is asked again if they have been tried."""


@register("rank_gp")
@dataclass(frozen=True)
class RankGP(SearchSampler):
    """A Gaussian process on the ranks of all trials, paused ones too. Several objectives get `tpe`."""

    def study(self, draw: Draw) -> "Study":
        from drsweep.search.samplers.rank_gp import RankGPSampler

        if len(draw.objectives) > 1:
            return TPE().study(draw)
        return draw.study(RankGPSampler(draw))


@register("tpe")
@dataclass(frozen=True)
class TPE(SearchSampler):
    """Optuna's multivariate TPESampler."""

    startup_trials: int = option(10, "Draw at random until this many trials have ended.", ge=1)

    def study(self, draw: Draw) -> "Study":
        from optuna.samplers import TPESampler

        sampler = TPESampler(
            n_startup_trials=self.startup_trials, seed=draw.seed(), multivariate=True, group=True
        )
        return draw.study(sampler, draw.history)


@register("gp")
@dataclass(frozen=True)
class GP(SearchSampler):
    """Optuna's GPSampler. A pruned trial counts with the best score that it reached."""

    startup_trials: int = option(10, "Draw at random until this many trials have ended.", ge=1)

    def study(self, draw: Draw) -> "Study":
        from optuna.samplers import GPSampler

        from drsweep.search.optuna_study import as_completed

        sampler = GPSampler(
            n_startup_trials=self.startup_trials, seed=draw.seed(), warn_independent_sampling=False
        )
        return draw.study(sampler, [as_completed(trial) for trial in draw.history])


@register("qmc")
@dataclass(frozen=True)
class QMC(SearchSampler):
    """A scrambled Sobol sequence, which covers the space more evenly than random draws."""

    def study(self, draw: Draw) -> "Study":
        from drsweep.search.samplers.cube import SobolSampler

        return draw.study(SobolSampler(draw))


@register("random")
@dataclass(frozen=True)
class Random(SearchSampler):
    """Optuna's RandomSampler."""

    def study(self, draw: Draw) -> "Study":
        from optuna.samplers import RandomSampler

        return draw.study(RandomSampler(seed=draw.seed(stream=1)))
