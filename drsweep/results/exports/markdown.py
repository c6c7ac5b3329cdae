"""GitHub's Markdown."""

import re
from collections.abc import Iterator

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import Column, TextTable, all_notes
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.text import one_line

# What is harmless where it stands is left alone, so that the file reads well as text too.
_MARKUP = re.compile(r"[\\`*|<>&~$#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def as_markdown(board: Leaderboard) -> bytes:
    blocks = [escaped(line) for line in summary(board) + damage_notes(board)]
    for table in text_tables(board):
        blocks += [f"### {escaped(table.title)}", escaped(table.origin), "\n".join(_lines(table))]
        if notes := all_notes(table):
            blocks.append("\n".join(f"- {escaped(note)}" for note in notes))
    return ("\n\n".join(blocks) + "\n").encode()


def _lines(table: TextTable) -> Iterator[str]:
    columns = [_aligned(column) for column in table.columns]
    for cells in zip(*columns, strict=True):
        yield f"| {' | '.join(cells)} |"


def _aligned(column: Column) -> list[str]:
    header, *cells = map(escaped, [column.header, *column.cells])
    cells = [f"**{cell}**" if row in column.best else cell for row, cell in enumerate(cells)]
    width = max(3, *map(len, [header, *cells]))
    if column.numeric:
        return [text.rjust(width) for text in [header, "-" * (width - 1) + ":", *cells]]
    return [text.ljust(width) for text in [header, "-" * width, *cells]]


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
