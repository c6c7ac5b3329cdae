"""The switches of a grid, and the contrast that gives each one's main effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from drsweep.dotted import flatten, varying
from drsweep.results.leaderboard.entries import Entry


@dataclass(frozen=True)
class Switch:
    """An axis with two values."""

    axis: str
    off: Any
    on: Any
    pairs: tuple[tuple[Entry, Entry], ...]
    """Trials, off and on, that differ in nothing else. A missing cell drops its partner too."""

    def weights(self) -> dict[Entry, float]:
        share = 1 / len(self.pairs)
        return {off: -share for off, _ in self.pairs} | {on: share for _, on in self.pairs}


def find_switches(entries: Sequence[Entry]) -> list[Switch]:
    """Find the axes with two values among a grid's trials, given in the order of their proposal."""
    axes = varying(entry.config for entry in entries)
    if len(axes) < 2:  # the table's own differences say it all
        return []
    flats = {entry: flatten(entry.config) for entry in entries}
    switches = [_switch(axis, axes, flats) for axis in axes]
    return [switch for switch in switches if switch and switch.pairs]


def _switch(axis: str, axes: Sequence[str], flats: dict[Entry, dict[str, Any]]) -> Switch | None:
    flats = {entry: flat for entry, flat in flats.items() if axis in flat}
    values = list({repr(flat[axis]): flat[axis] for flat in flats.values()}.values())
    if len(values) != 2:
        return None
    off, on = reversed(values) if values[1] is False or values[1] in (None, "none") else values
    others = [other for other in axes if other != axis and not _follows(other, axis, flats)]
    cells: dict[str, dict[bool, Entry]] = {}
    for entry, flat in flats.items():
        if entry.rank is not None:
            cells.setdefault(repr([flat.get(other) for other in others]), {})[flat[axis] == on] = entry
    return Switch(
        axis, off, on, tuple((cell[False], cell[True]) for cell in cells.values() if len(cell) == 2)
    )


def _follows(option: str, component: str, flats: dict[Entry, dict[str, Any]]) -> bool:
    """Whether the option differs only because it comes with either of the component's two choices."""
    combinations = {repr((flat[component], flat.get(option))) for flat in flats.values()}
    return option.startswith(f"{component}.") and len(combinations) == 2
