"""Naming a trial by what it is, as in `lr 6.5e-3, regression`, for tables, sentences and legends."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from drsweep.dotted import flatten, short_names, value_text, varying
from drsweep.results.leaderboard.board import Leaderboard, Row, Table
from drsweep.results.leaderboard.entries import Entry
from drsweep.text import listed, one_line

# A search has too many axes for a name. These tend to matter most, and the others have columns of their own.
_LEADING = ("model", "model.backbone", "optimizer.lr", "loss")
_FEW_AXES, _AXES_OF_A_SEARCH = 3, 2
_SPEAK_FOR_THEMSELVES = ("model", "model.backbone", "loss", "optimizer")
_ONLY_A_NUMBER = re.compile(r"trial \d+( again)?")
_TRIALS_COMPARED = 100


class TrialNames:
    """The names of a board's trials. They are the same under any `--top`."""

    def __init__(self, board: Leaderboard) -> None:
        self._board = board

    @cached_property
    def axes(self) -> list[str]:
        """The options in which the board's trials differ, from the most telling on."""
        configs = []
        for sweep in self._board.sweeps:
            entries = list(sweep.entries.values())
            spread_out = entries[:: 1 + len(entries) // _TRIALS_COMPARED]
            configs += [entry.config for entry in (*entries[:_TRIALS_COMPARED], *spread_out)]
        return sorted(varying(configs), key=lambda axis: (*_LEADING, axis).index(axis))

    @cached_property
    def named_axes(self) -> list[str]:
        """Those that a name holds. A grid's cells cannot be told apart without all of them."""
        is_grid = [sweep.revision.record.strategy for sweep in self._board.sweeps] == ["grid"]
        return self.axes if is_grid or len(self.axes) <= _FEW_AXES else self.axes[:_AXES_OF_A_SEARCH]

    def label(self, table: Table, row: Row) -> str | None:
        """Return the name that the sweep's file gave the row, if it has one."""
        if not row.label or (table.kind != "ablation" and _ONLY_A_NUMBER.fullmatch(row.label)):
            return None
        return one_line(_without_null(row.label) if table.kind == "ladder" else row.label)

    def in_table(self, table: Table, row: Row) -> str:
        return self.label(table, row) or self._by_settings(row.entry)

    def alone(self, entry: Entry) -> str:
        """Return a name that needs no table around it. In a ladder, it says what changed since the start."""
        for table in self._board.tables:
            if table.kind == "ladder":
                start = (table.incumbent or table.rows[0].entry).config
                return listed(changes(entry.config, start)) or "the starting config"
            for row in table.rows:
                if row.entry is entry:
                    return self.in_table(table, row)
        return self._by_settings(entry)

    def distinct(self, entries: Sequence[Entry]) -> list[str]:
        """Return names for a legend, with the trial's number where two would be the same."""
        names = [self.alone(entry) for entry in entries]
        return [
            name if names.count(name) == 1 else f"{name} (trial {entry.trial.number})"
            for entry, name in zip(entries, names, strict=True)
        ]

    def _by_settings(self, entry: Entry) -> str:
        named = settings(entry.config, self.named_axes, self.axes) or settings(entry.config, ["model"])
        return ", ".join(named)


def settings(config: Mapping[str, Any], axes: Sequence[str], among: Sequence[str] = ()) -> list[str]:
    """Return the config's values of those axes in words. `among` are all axes that they must differ from."""
    flat, known = flatten(config), among or axes
    names = dict(zip(known, short_names(known), strict=True))
    found = []
    for axis in axes:
        is_block = any(key.startswith(f"{axis}.") for key in flat)
        if axis in flat or is_block:
            found.append(_setting(axis, names[axis], flat.get(axis, True)))
    return [*map(one_line, found)]


def changes(config: Mapping[str, Any], before: Mapping[str, Any]) -> list[str]:
    return settings(config, varying([before, config]))


def _setting(axis: str, name: str, value: object) -> str:
    if value is None or isinstance(value, bool):
        return name if value else f"no {name}"
    return (
        setting_text(value)
        if isinstance(value, str) and axis in _SPEAK_FOR_THEMSELVES
        else f"{name} {setting_text(value)}"
    )


def setting_text(value: object) -> str:
    """Return an option's value for reading: `6.5e-3` for a rate that was drawn, and `none` for null."""
    if isinstance(value, str):
        return value
    if not isinstance(value, float):
        return _without_null(value_text(value))
    # A number that someone typed keeps its digits.
    rounded = value if float(f"{value:.4g}") == value else float(f"{value:.2g}")
    return re.sub(r"\.?0*e-0?", "e-", f"{rounded:.3e}") if 0 < abs(rounded) < 0.01 else f"{rounded:g}"


def _without_null(text: str) -> str:
    return re.sub(r"\bnull\b", "none", text)
