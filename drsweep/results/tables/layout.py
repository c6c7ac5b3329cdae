"""Grids of text, which the terminal, Markdown, LaTeX and the report each draw, and how they are cut."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rich.cells import cell_len

GAP = 2

Topic = Literal["key", "scores", "comparison", "external", "costs", "axes", "sources"]


@dataclass(frozen=True)
class Column:
    topic: Topic
    """Keys name the row. Columns of one topic stay together when a grid is too wide."""
    header: str
    cells: list[str]
    numeric: bool = False
    best: frozenset[int] = frozenset()

    @cached_property
    def width(self) -> int:
        """In characters, with the header broken into words."""
        return max(map(cell_len, [*self.cells, *self._words]))

    @property
    def header_lines(self) -> list[str]:
        """Broken at spaces and after underscores, so that a long name does not widen a column of digits."""
        lines = [""]
        for word in self._words:
            joined = lines[-1] + (word if lines[-1][-1:] in "_" else f" {word}")
            lines[-1:] = [joined] if cell_len(joined) <= self.width else [lines[-1], word]
        return lines

    @property
    def _words(self) -> list[str]:
        return self.header.replace("_", "_ ").split()


@dataclass(frozen=True)
class TextTable:
    title: str
    origin: str
    columns: list[Column]
    baselines: int
    """How many of the last rows are majority baselines."""
    notes: list[str]

    @property
    def height(self) -> int:
        return len(self.columns[0].cells)


def panels(grid: TextTable, limit: int) -> list[list[Column]]:
    """The grid cut into parts of at most `limit` characters, to stand under each other."""
    keys = [column for column in grid.columns if column.topic == "key"]
    room = limit + GAP - width_of(keys)
    parts: list[list[Column]] = []
    for topic in dict.fromkeys(column.topic for column in grid.columns if column.topic != "key"):
        columns = [column for column in grid.columns if column.topic == topic]
        if home := next((part for part in parts if width_of(part + columns) <= room), None):
            home += columns
            continue
        parts.append(columns[:1])
        for column in columns[1:]:
            if width_of([*parts[-1], column]) > room:
                parts.append([])
            parts[-1].append(column)
    return [keys + part for part in parts]


def width_of(columns: Sequence[Column]) -> int:
    return sum(column.width + GAP for column in columns)


def has_content(columns: Sequence[Column], row: int) -> bool:
    """A panel leaves out the rows of which it would show only the names."""
    return any(column.cells[row] for column in columns if column.topic != "key")


def shared_notes(tables: Sequence[TextTable]) -> list[str]:
    """The notes that several tables have, which a page gives once."""
    uses = Counter(note for grid in tables for note in grid.notes)
    return [note for note, count in uses.items() if count > 1]
