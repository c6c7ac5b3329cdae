"""Every combination of the axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from drsweep.options import Config, Json, option, register
from drsweep.search.axes import (
    Block,
    check_combinable,
    check_listable,
    count,
    every_value,
    examples_of,
    parse_axes,
)
from drsweep.search.strategy import Example, Proposal, Space, Strategy
from drsweep.store.sweeps import Trial


@register("grid")
@dataclass(frozen=True)
class Grid(Strategy):
    axes: Json = option({}, "Dotted keys of `base`, or `hub`, each with a list of choices.")

    def __post_init__(self) -> None:
        super().__post_init__()
        axes = parse_axes(self.axes)
        check_combinable(axes)
        check_listable(axes, "a grid", count(Block(axes)))

    @cached_property
    def _cells(self) -> list[Json]:
        return every_value(Block(parse_axes(self.axes)))

    def examples(self) -> Iterator[Example]:
        return examples_of(parse_axes(self.axes))

    def size(self, space: Space) -> int:
        return len(self._cells)

    def planned_configs(self, space: Space) -> list[Config]:
        return [space.change(space.base, cell) for cell in self._cells]

    def propose(self, space: Space, trials: Sequence[Trial]) -> Proposal | None:
        if len(trials) >= len(self._cells):
            return None
        return Proposal(space.change(space.base, self._cells[len(trials)]))
