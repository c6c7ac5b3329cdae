"""Studies in order: each varies one axis, and its pick is the base of the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from drsweep.digest import digest
from drsweep.options import Config, Json, option, register, required
from drsweep.search.axes import label, value_at
from drsweep.search.strategy import Example, Proposal, Space, Strategy
from drsweep.store.sweeps import Study, StudyRow, Trial

_COSTS = ("multiply_adds", "parameters", "steps")


@dataclass(frozen=True)
class LadderStudy:
    axis: str = required("A dotted key of `base`, or `hub`.")
    values: tuple[Any, ...] = required(
        "What to try. The incumbent competes too.", min_length=1, max_length=100
    )
    tolerance: float | None = option(None, "Replaces the ladder's tolerance for this study.", ge=0)
    pick: Any = option(None, "Go on with this value, whatever the scores are.")

    def __post_init__(self) -> None:
        if self.pick is not None and self.pick not in self.values:
            raise ValueError(f"pick: {label(self.pick)} is not among the values. Add it to them.")


class _Step(NamedTuple):
    study: LadderStudy
    incumbent: Config
    candidates: list[tuple[str, Config]]
    """Labels and configs, the incumbent's among them."""
    pick: Config | None


@register("ladder")
@dataclass(frozen=True)
class Ladder(Strategy):
    studies: tuple[LadderStudy, ...] = required("The studies, in order.", min_length=1, max_length=100)
    tolerance: float | None = option(
        None, "Pick the cheapest config that scores this close to the best.", ge=0
    )

    compares_trials = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confirm:
            raise ValueError("confirm belongs to a search. For a ladder, list more `seeds`.")

    def examples(self) -> Iterator[Example]:
        for index, study in enumerate(self.studies):
            # `model.kernel` must exist in every model that an earlier study may have picked.
            parents: list[Json] = [{}]
            for earlier in self.studies[:index]:
                if not study.axis.startswith(f"{earlier.axis}."):
                    continue
                if earlier.pick is None:
                    parents += [{earlier.axis: value} for value in earlier.values]
                else:
                    parents = [{earlier.axis: earlier.pick}]
            for value in study.values:
                for parent in parents:
                    yield Example(f"search.studies[{index}]", {**parent, study.axis: value})

    def size(self, space: Space) -> int:
        # Whatever is picked, a study adds the same number of configs, unless its axis has come up before.
        seen, incumbent, again = {digest(space.base)}, space.base, 0
        for index, study in enumerate(self.studies):
            if any(earlier.axis == study.axis for earlier in self.studies[:index]):
                again += len(study.values)
            else:
                seen.update(digest(config) for _, config in _candidates(space, study, incumbent))
            incumbent = space.change(
                incumbent, {study.axis: study.values[0] if study.pick is None else study.pick}
            )
        return len(seen) + again

    def planned_configs(self, space: Space) -> list[Config]:
        configs: dict[str, Config] = {}
        incumbent = space.base
        for study in self.studies:
            configs |= {digest(config): config for _, config in _candidates(space, study, incumbent)}
            if study.pick is None:
                break
            incumbent = space.change(incumbent, {study.axis: study.pick})
        return list(configs.values())

    def propose(self, space: Space, trials: Sequence[Trial]) -> Proposal | None:
        known = {digest(trial.config): trial for trial in trials}
        for step in self._climb(space, known):
            for _, config in step.candidates:
                if digest(config) not in known:
                    return Proposal(config)
        return None

    def tables(self, space: Space, trials: Sequence[Trial]) -> list[Study]:
        known = {digest(trial.config): trial for trial in trials}

        def number(config: Config | None) -> int | None:
            return trial.number if (trial := known.get(digest(config))) else None

        return [
            Study(
                kind="ladder",
                title=f"Study {index}: {step.study.axis}",
                rows=tuple(
                    StudyRow(label=name, trial=trial)
                    for name, config in step.candidates
                    if (trial := number(config)) is not None
                ),
                reference=number(step.incumbent),
                pick=number(step.pick),
                pinned=step.study.pick is not None,
            )
            for index, step in enumerate(self._climb(space, known), start=1)
        ]

    def _climb(self, space: Space, known: dict[str, Trial]) -> Iterator[_Step]:
        """The studies up to the first that cannot be decided yet."""
        incumbent = space.base
        for study in self.studies:
            candidates = _candidates(space, study, incumbent)
            trials = [trial for _, config in candidates if (trial := known.get(digest(config)))]
            # A failed run might have won, so the ladder does not pass it.
            if len(trials) < len(candidates) or any(
                trial.status in ("running", "failed") for trial in trials
            ):
                yield _Step(study, incumbent, candidates, None)
                return
            pick = self._pick(space, study, incumbent, trials)
            yield _Step(study, incumbent, candidates, pick)
            incumbent = pick

    def _pick(self, space: Space, study: LadderStudy, incumbent: Config, trials: list[Trial]) -> Config:
        if study.pick is not None:
            return space.change(incumbent, {study.axis: study.pick})
        ranked = space.ranked(sorted(trials, key=lambda trial: trial.config != incumbent))  # it wins ties
        if not ranked:
            return incumbent
        tolerance = self.tolerance if study.tolerance is None else study.tolerance
        if tolerance is None:
            return ranked[0].config
        merits = [space.merit(trial) or 0 for trial in ranked]
        # Rounded, so that a gap of exactly the tolerance counts as within it.
        close = [
            t for t, merit in zip(ranked, merits, strict=True) if round(merits[0] - merit, 12) <= tolerance
        ]
        return min(close, key=lambda trial: [trial.scores[cost] or 0 for cost in _COSTS]).config


def _candidates(space: Space, study: LadderStudy, incumbent: Config) -> list[tuple[str, Config]]:
    candidates: dict[str, tuple[str, Config]] = {}
    for value in study.values:
        config = space.change(incumbent, {study.axis: value})
        candidates.setdefault(digest(config), (label(value), config))
    if digest(incumbent) in candidates:
        return list(candidates.values())
    current = value_at(incumbent, f"{study.axis}.name") or value_at(incumbent, study.axis)
    return [(label(current), incumbent), *candidates.values()]
