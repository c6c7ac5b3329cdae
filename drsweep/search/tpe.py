"""The `optuna` strategy: TPE proposes, and successive halving stops weak trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drsweep.options import Config, Json, option, register, required
from drsweep.search.axes import Block, check_combinable, count, examples_of, parse_axes
from drsweep.search.strategy import MAX_TRIALS, Example, Proposal, Space, Strategy
from drsweep.store.sweeps import Trial


@register("optuna")
@dataclass(frozen=True)
class Optuna(Strategy):
    trials: int | None = option(50, "How many trials to run, the base included.", ge=1, le=MAX_TRIALS)
    axes: Json = required("Dotted keys of `base`, or `hub`, each with a list of choices or a range.")
    seed: int = option(0, "Seeds the sampler.", ge=0)
    prune: bool = option(True, "Stop weak trials early. A search with several objectives never does.")

    compares_trials = True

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
        from drsweep.search import tpe_sampling  # only a sweep that uses Optuna waits for its import

        axes = parse_axes(self.axes)
        if not trials:
            return Proposal(space.base, tpe_sampling.describe_base(space, axes))
        return tpe_sampling.sample(space, axes, trials, self.seed)

    def prunes(self, space: Space) -> bool:
        return self.prune and len(space.objectives) == 1

    def should_stop(self, space: Space, trial: Trial, trials: Sequence[Trial]) -> bool:
        from drsweep.search.halving import loses_at_its_rung

        # The base is what the search has to beat, so it always finishes.
        return trial.number > 0 and loses_at_its_rung(space, trial, trials)
