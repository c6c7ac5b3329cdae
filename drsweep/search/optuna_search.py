"""The `optuna` strategy: a sampler proposes trials, and a pruner stops the weak ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from drsweep.options import Config, Json, option, register, required
from drsweep.search.axes import Block, check_combinable, count, examples_of, parse_axes
from drsweep.search.pruners.base import Pruner
from drsweep.search.pruners.halving import Halving
from drsweep.search.samplers.components import TPE, RankGP, SearchSampler
from drsweep.search.strategy import MAX_TRIALS, Example, Judge, Proposal, Space, Strategy
from drsweep.store.sweeps import Trial

if TYPE_CHECKING:  # only a sweep that uses Optuna waits for its import
    from drsweep.search.parameters import Parameters


@register("optuna")
@dataclass(frozen=True)
class Optuna(Strategy):
    trials: int | None = option(50, "How many trials to run, the base included.", ge=1, le=MAX_TRIALS)
    axes: Json = required("Dotted keys of `base`, or `hub`, each with a list of choices or a range.")
    seed: int = option(0, "Seeds the sampler.", ge=0)
    sampler: SearchSampler = option(RankGP(), "What draws the next config.")
    pruner: Pruner = option(Halving(), "What stops weak trials.")
    memory: bool = option(True, "Learn from the trials in this space that other sweeps have in the store.")
    prune: bool = option(True, "Stop weak trials early. A search with several objectives never does.")

    compares_trials = True
    samples = True

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = parse_axes(self.axes)
        check_combinable(axes)
        if not axes:
            raise ValueError("axes: there is nothing to search. Add an axis, or use `strategy: grid`.")

    def examples(self) -> Iterator[Example]:
        return examples_of(parse_axes(self.axes))

    def size(self, space: Space) -> int:
        return int(min(1 + count(Block(parse_axes(self.axes))), MAX_TRIALS))

    def planned_configs(self, space: Space) -> list[Config]:
        return [space.base]

    def propose(self, space: Space, trials: Sequence[Trial]) -> Proposal | None:
        from drsweep.search.sampling import sample

        parameters = self.parameters(space)
        if not trials:
            return Proposal(space.base, parameters.notes(parameters.params_of(space.base)))
        # A search that version 0.1.0 began keeps its sampler, which can propose a lost trial again.
        sampler = TPE() if any(trial.drsweep == "0.1.0" for trial in trials) else self.sampler
        return sample(parameters, sampler, trials, self.seed)

    def prunes(self, space: Space) -> bool:
        return self.prune and len(space.objectives) == 1

    def judge(self, space: Space) -> Judge | None:
        finalists = self.confirm.top if self.confirm else 0
        return self.pruner.judge(space, finalists) if self.prunes(space) else None

    def prunes_finalists(self, space: Space) -> bool:
        return self.prune and super().prunes_finalists(space)

    def parameters(self, space: Space) -> "Parameters":
        from drsweep.search.parameters import Parameters

        if space not in self._parameters:
            self._parameters[space] = Parameters(space, parse_axes(self.axes))
        return self._parameters[space]

    @cached_property
    def _parameters(self) -> dict[Space, "Parameters"]:
        return {}
