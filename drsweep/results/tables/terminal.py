"""The leaderboard as aligned text. A table that is too wide goes on below; nothing is cut off."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import grids
from drsweep.results.tables.layout import GAP, Column, TextTable, has_content, panels, shared_notes
from drsweep.results.tables.summary import damage_notes, summary

_GAP = " " * GAP
_BOLD = Style(bold=True)

Line = list[Segment]


def print_leaderboard(board: Leaderboard) -> None:
    console = Console()
    lines = _lines(board, console.width)
    console.print(Segments(part for line in lines for part in (*line, Segment.line())), crop=False)


def plain_text(board: Leaderboard, width: int = 120) -> str:
    return "".join("".join(part.text for part in line) + "\n" for line in _lines(board, width))


def _lines(board: Leaderboard, width: int) -> Iterator[Line]:
    tables = grids(board)
    shared = shared_notes(tables)
    yield from _wrapped(summary(board), width)
    yield from _wrapped(damage_notes(board), width, _BOLD)
    for grid in tables:
        yield []
        yield from _wrapped([f"{grid.title}: {grid.origin}"], width, _BOLD)
        for columns in panels(grid, width):
            yield []
            yield from _panel(grid, columns)
        if own := [note for note in grid.notes if note not in shared]:
            yield []
            yield from _wrapped(own, width)
    if shared:
        yield []
        yield from _wrapped(shared, width)


def _wrapped(paragraphs: Iterable[str], width: int, style: Style | None = None) -> Iterator[Line]:
    for paragraph in paragraphs:
        for line in textwrap.wrap(paragraph, width, subsequent_indent="  ", break_on_hyphens=False):
            yield [Segment(line, style)]


def _panel(grid: TextTable, columns: Sequence[Column]) -> Iterator[Line]:
    headers = [column.header_lines for column in columns]
    rule = [Segment(_GAP.join("-" * column.width for column in columns))]

    def line(cells: Sequence[str], row: int | None = None) -> Line:
        parts = []
        for column, cell in zip(columns, cells, strict=True):
            padding = " " * (column.width - cell_len(cell))
            text = padding + cell if column.numeric else cell + padding
            parts.append(Segment(text + _GAP, _BOLD if row is None or row in column.best else None))
        while parts and not parts[-1].text.strip():
            parts.pop()
        return [*parts[:-1], *(Segment(last.text.rstrip(), last.style) for last in parts[-1:])]

    for level in range(-max(map(len, headers)), 0):
        yield line([header[level] if len(header) >= -level else "" for header in headers])
    yield rule
    for row in range(grid.height):
        if has_content(columns, row):
            yield line([column.cells[row] for column in columns], row)
