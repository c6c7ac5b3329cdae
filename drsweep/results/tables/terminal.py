"""The leaderboard as aligned text. Each table is one block, with as many columns as the width allows."""

import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import Column, TextTable, fitted, has_content, split_notes
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.results.tables.winner import winners_of
from drsweep.results.tables.wording import metric_name, score_text
from drsweep.text import counted, one_line

_BOLD, _DIM = Style(bold=True), Style(dim=True)
_TEXT_WIDTH = 120

Line = list[Segment]


def print_leaderboard(board: Leaderboard) -> None:
    console = Console()
    lines = _lines(board, console.width, console.width)
    console.print(Segments(part for line in lines for part in (*line, Segment.line())), crop=False)


def plain_text(board: Leaderboard, width: int | None = None) -> str:
    """Return what a terminal of that width shows. Without a width, the tables have every column."""
    lines = _lines(board, width or sys.maxsize, width or _TEXT_WIDTH)
    return "".join("".join(part.text for part in line) + "\n" for line in lines)


def as_text(board: Leaderboard) -> bytes:
    return plain_text(board).encode()


def _lines(board: Leaderboard, width: int, text_width: int) -> Iterator[Line]:
    def paragraphs(texts: Iterable[str], style: Style | None = None) -> Iterator[Line]:
        for text in texts:
            for line in textwrap.wrap(text, text_width, subsequent_indent="  ", break_on_hyphens=False):
                yield [Segment(line, style)]

    tables = text_tables(board)
    fits = [fitted(table.columns, width) for table in tables]
    own, shared = split_notes(tables, [[column for block in fit.blocks for column in block] for fit in fits])
    if most := max((len(fit.left_out) for fit in fits), default=0):
        more = f"{'up to ' * (len(fits) > 1)}{counted(most, 'more column')}"
        shared.append(f"A wider terminal, or --format markdown, shows {more}.")
    yield from paragraphs(summary(board))
    yield from paragraphs(damage_notes(board), _BOLD)
    for index, (table, fit, notes) in enumerate(zip(tables, fits, own, strict=True)):
        is_new_origin = not index or table.origin != tables[index - 1].origin
        yield []
        yield from paragraphs([f"{table.title}: {table.origin}" if is_new_origin else table.title], _BOLD)
        for columns in fit.blocks:
            yield []
            yield from _block(table, columns)
        if notes:
            yield []
            yield from paragraphs(notes)
    if shared and (len(tables) > 1 or not own[0]):
        yield []
    yield from paragraphs(shared)
    for winner in winners_of(board):
        yield []
        yield from paragraphs([f"{winner.standing}: {', '.join(winner.settings) or winner.name}."], _BOLD)
        for place, scoring in winner.scorings[len(board.splits) - 1 :]:
            scores = [f"{metric_name(name)} {score_text(m.value)}" for name, m in scoring.measures.items()]
            yield from paragraphs([one_line(f"On {place}: {', '.join(scores)}.")])


def _block(table: TextTable, columns: Sequence[Column]) -> Iterator[Line]:
    def line(cells: Sequence[str], styles: Sequence[Style | None]) -> Line:
        parts: Line = []
        for column, cell, style in zip(columns, cells, styles, strict=True):
            gap, padding = " " * column.gap * bool(parts), " " * (column.width - cell_len(cell))
            parts.append(Segment(gap + (padding + cell if column.numeric else cell + padding), style))
        while parts and not parts[-1].text.strip():
            parts.pop()
        return [*parts[:-1], *(Segment(last.text.rstrip(), last.style) for last in parts[-1:])]

    headers = [column.header_lines for column in columns]
    for level in range(-max(map(len, headers)), 0):
        yield line([each[level] if len(each) >= -level else "" for each in headers], [_BOLD] * len(columns))
    yield [Segment("-" * (sum(column.gap + column.width for column in columns) - columns[0].gap), _DIM)]
    for row in range(table.height):
        if has_content(columns, row):
            styles = [_BOLD if row in column.best else None for column in columns]
            wrapped = (_wrapped(column.cells[row], column.width) for column in columns)
            yield from (line(cells, styles) for cells in zip_longest(*wrapped, fillvalue=""))


def _wrapped(text: str, width: int) -> list[str]:
    """Break a name between its settings if that is enough, and otherwise between or within words."""
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for setting in re.split(r"(?<=,) ", text):
        words = [setting] if cell_len(setting) <= width else setting.split()
        for piece in (piece for word in words for piece in chop_cells(word, width)):
            joined = f"{lines[-1]} {piece}".lstrip()
            lines[-1:] = [joined] if cell_len(joined) <= width else [lines[-1], piece]
    return lines
