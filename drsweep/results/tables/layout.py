"""Tables of text, which the terminal, Markdown, LaTeX and the report each draw, and what fits a width."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from rich.cells import cell_len

from drsweep.results.tables.marks import Mark, legend

# How narrow the rows' names may be wrapped: to keep a table in one block, to show the clinical scores,
# and to show any other column.
_NARROWEST_NAME, _NARROW_NAME, _WIDE_NAME = 12, 18, 44


COMPARISON = "comparison"
"""The group of a table's differences, p-values and verdicts."""


class Priority(IntEnum):
    """The order in which columns are given room. The first two are never left out."""

    KEY = auto()
    ALWAYS = auto()
    OBJECTIVE = auto()
    CLINICAL = auto()
    DIFFERENCE_INTERVAL = auto()
    P_VALUE = auto()
    RANKED_BY = auto()
    ACCURACY = auto()
    SIZE = auto()
    SETTING = auto()
    DETAIL = auto()


@dataclass(frozen=True, eq=False)
class Column:
    priority: Priority
    header: str
    cells: list[str]
    numeric: bool = False
    best: frozenset[int] = frozenset()
    brief: str | None = None
    """The header where room is short."""
    note: str = ""
    """Explains the column wherever it is shown."""
    group: str = ""
    """Columns of one priority and group are never parted."""
    follows: "Column | None" = None
    """The column that this one belongs to, as an interval does to its score."""
    is_marks: bool = False
    wraps: bool = False
    limit: int | None = None
    """The width that its cells are wrapped to."""

    @property
    def short_header(self) -> str:
        return self.header if self.brief is None else self.brief

    @property
    def gap(self) -> int:
        """The spaces before it."""
        return 1 if self.follows else 2

    @cached_property
    def width(self) -> int:
        """In characters, with the header broken into words."""
        cells = max(map(cell_len, self.cells), default=0)
        return max([min(cells, self.limit or cells), *map(cell_len, self._words)])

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
        return self.short_header.replace("_", "_ ").split()


@dataclass(frozen=True)
class TextTable:
    title: str
    origin: str
    """The sweeps and hubs that it comes from."""
    columns: list[Column]
    caption: list[str]
    """What its numbers are, in sentences that a paper could print."""
    notes: list[str] = field(default_factory=list)
    """What any reader must know besides, such as that the hub is synthetic."""
    advice: list[str] = field(default_factory=list)
    """What only the sweep's owner needs, such as why a trial failed."""
    marks: dict[str, Mark] = field(default_factory=dict)
    """Those of its rows, by letter."""
    baselines: int = 0
    """How many of the last rows are majority baselines."""

    @property
    def height(self) -> int:
        return len(self.columns[0].cells)


class FittedColumns(NamedTuple):
    blocks: list[list[Column]]
    """One, unless the columns that are never left out need more. Each starts with the rows' names."""
    left_out: list[Column]


def fitted(columns: Sequence[Column], width: int) -> FittedColumns:
    """Choose the columns that fit in `width` characters. More width only ever adds to them."""
    keys = [column for column in columns if column.priority is Priority.KEY]
    groups = _groups(column for column in columns if column not in keys)
    needed = [group for group in groups if group[0].priority is Priority.ALWAYS]

    def room(name: int) -> int:
        return width + keys[0].gap - width_of(_narrowed(keys, name))

    is_one_block = sum(map(width_of, needed)) <= room(_NARROWEST_NAME)
    parts = _packed(needed, room(_NARROWEST_NAME if is_one_block else _NARROW_NAME))
    optional = groups[len(needed) :]
    while optional:
        name = _NARROW_NAME if optional[0][0].priority <= Priority.CLINICAL else _WIDE_NAME
        if width_of(parts[0] + optional[0]) > room(name):
            break
        parts[0] += optional.pop(0)
    blocks = []
    for part in parts:
        name = _NARROWEST_NAME + max(0, room(_NARROWEST_NAME) - width_of(part))
        blocks.append(_narrowed([column for column in columns if column in keys or column in part], name))
    return FittedColumns(blocks, [column for group in optional for column in group])


def remainder(columns: Sequence[Column], left_out: Sequence[Column], width: int) -> list[list[Column]]:
    """Return blocks that hold the columns which `fitted` has left out, each with the score it belongs to."""
    keys = [column for column in columns if column.priority is Priority.KEY]
    wanted = {*left_out, *(column.follows for column in left_out)}
    if any(column.priority is Priority.P_VALUE for column in left_out):  # it is read with its verdict
        wanted |= {column for column in columns if column.group == COMPARISON}
    rest = [column for column in columns if column in wanted]
    return [keys + part for part in _packed([rest], width - width_of(_narrowed(keys, _WIDE_NAME))) if part]


def _groups(columns: Iterable[Column]) -> list[list[Column]]:
    groups: dict[object, list[Column]] = {}
    for column in sorted(columns, key=lambda column: column.priority):
        groups.setdefault((column.priority, column.group or column.follows or column), []).append(column)
    return list(groups.values())


def _packed(groups: Sequence[list[Column]], room: int) -> list[list[Column]]:
    """Put each group in the first block that has room for it. One that fits in none is cut between scores."""
    parts: list[list[Column]] = [[]]
    for group in groups:
        home = next((part for part in parts if width_of(part + group) <= room), None)
        if home is not None:
            home += group
            continue
        if parts[-1] and width_of(group) <= room:
            parts.append([])
        for column in (column for column in group if column.follows not in group):
            together = [column, *(other for other in group if other.follows is column)]
            if parts[-1] and width_of(parts[-1] + together) > room:
                parts.append([])
            parts[-1] += together
    return parts


def _narrowed(columns: Sequence[Column], limit: int) -> list[Column]:
    return [replace(column, limit=limit) if column.wraps else column for column in columns]


def width_of(columns: Iterable[Column]) -> int:
    return sum(column.gap + column.width for column in columns)


def has_content(columns: Sequence[Column], row: int) -> bool:
    """A block leaves out the rows of which it would show only the names."""
    return any(column.cells[row] for column in columns if column.priority is not Priority.KEY)


def column_notes(columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(column.note for column in columns if column.note))


def all_notes(table: TextTable) -> list[str]:
    """Return all that is said under a table that shows every column."""
    return [*table.notes, *table.caption, *column_notes(table.columns), *legend(table.marks), *table.advice]


def split_notes(
    tables: Sequence[TextTable], shown: Sequence[Sequence[Column]]
) -> tuple[list[list[str]], list[str]]:
    """Return each table's own notes, and those that a page gives once for all of them."""
    notes = [
        [*table.notes, *table.caption, *column_notes(columns), *table.advice]
        for table, columns in zip(tables, shown, strict=True)
    ]
    uses = Counter(note for each in notes for note in dict.fromkeys(each))
    marks = {letter: mark for table in tables for letter, mark in table.marks.items()}
    shared = [note for note, count in uses.items() if count > 1]
    return [[note for note in each if uses[note] == 1] for each in notes], [*legend(marks), *shared]
