"""The base, and the base with one change at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drsweep.digest import digest
from drsweep.errors import suggest
from drsweep.options import Changes, Config, Json, option, register
from drsweep.search.axes import check_listable, count, every_value, label, parse_axes
from drsweep.search.strategy import Example, Proposal, Space, Strategy
from drsweep.store.sweeps import Study, StudyRow, Trial

_BASE = "base"


@register("ablation")
@dataclass(frozen=True)
class Ablation(Strategy):
    axes: Json = option({}, "Dotted keys of `base`, or `hub`. Each value listed makes one row.")
    variants: dict[str, Json] = option({}, "Named rows, each with its changes to the base.")
    reference: str = option(_BASE, "The row that the others are compared with.")

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = parse_axes(self.axes)
        check_listable(axes, "an ablation", sum(map(count, axes.values())) + len(self.variants))
        if not axes and not self.variants:
            raise ValueError("an ablation needs `axes` or `variants`.")
        if self.confirm:
            raise ValueError("confirm belongs to a search. For an ablation, list more `seeds`.")
        if _BASE in self.variants:
            raise ValueError(f'variants: "{_BASE}" is the name of the unchanged row. Choose another.')
        if self.reference not in (rows := self._changes()):
            raise ValueError(
                f'reference: there is no row "{self.reference}". {suggest(self.reference, rows)}'
            )

    def examples(self) -> Iterator[Example]:
        for name, changes in self._changes().items():
            yield Example(f"search.variants: {name}" if name in self.variants else "search.axes", changes)

    def size(self, space: Space) -> int:
        return len(self.planned_configs(space))

    def planned_configs(self, space: Space) -> list[Config]:
        return list({digest(config): config for config in self._rows(space).values()}.values())

    def propose(self, space: Space, trials: Sequence[Trial]) -> Proposal | None:
        # By config and not by place, since the order of the variants is no part of the revision.
        known = {digest(trial.config) for trial in trials}
        new = (config for config in self._rows(space).values() if digest(config) not in known)
        return next(map(Proposal, new), None)

    def tables(self, space: Space, trials: Sequence[Trial]) -> list[Study]:
        numbers = {digest(trial.config): trial.number for trial in trials}
        started = {name: numbers.get(digest(config)) for name, config in self._rows(space).items()}
        # Rows with one config are one row, under the user's own name for it if there is one.
        names: dict[int, str] = {}
        for name, number in started.items():
            if number is not None and (number not in names or name in self.variants):
                names[number] = name
        rows = tuple(StudyRow(label=name, trial=number) for number, name in names.items())
        return [Study(kind="ablation", title="Ablation", rows=rows, reference=started[self.reference])]

    def _changes(self) -> dict[str, Changes]:
        single_changes = {
            f"{key}: {label(value)}": {key: value}
            for key, axis in parse_axes(self.axes).items()
            for value in every_value(axis)
        }
        return {_BASE: {}, **single_changes, **self.variants}

    def _rows(self, space: Space) -> dict[str, Config]:
        return {name: space.change(space.base, changes) for name, changes in self._changes().items()}
