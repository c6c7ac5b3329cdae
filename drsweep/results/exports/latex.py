"""booktabs tables. The file compiles by itself, and can also be pasted or `\\input` into a paper."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import (
    Column,
    Priority,
    TextTable,
    column_notes,
    fitted,
    has_content,
    remainder,
)
from drsweep.results.tables.marks import legend
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.text import slug

# What is still readable on a page. Beyond these, a table goes on in another float.
_CHARACTERS_ACROSS = 135
_LINES_DOWN = 32

_OPENING = r"""% In a paper these tables need \usepackage{booktabs,graphicx}.
% The first and last lines let this file compile alone, and do nothing under \input.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\drsweepend{}\else
  \def\drsweepend{\end{document}}\documentclass{article}\usepackage{booktabs,graphicx}
  \usepackage[margin=2cm]{geometry}\begin{document}\mbox{}\fi"""

_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[*`'"},  # after \\, or as half of a ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': "''",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
    "→": r"$\to$",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    "²": "$^2$",
    "³": "$^3$",
    "·": r"$\cdot$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_ACCENTED = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßœłńśźżćčďěňřšťůžğışőű"
_IN_ANY_FONT = _ACCENTED + _ACCENTED.upper() + "–—‘’“”…"


def as_latex(board: Leaderboard) -> bytes:
    """Return a float for each table, and after them all those with the columns that found no room."""
    writer = _FloatWriter(board)
    main: list[str] = []
    supplement: list[str] = []
    for table in text_tables(board):
        blocks, left_out = fitted(table.columns, _CHARACTERS_ACROSS)
        main += [text for columns in blocks for text in writer.floats(table, columns, table.title)]
        for columns in remainder(table.columns, left_out, _CHARACTERS_ACROSS):
            supplement += writer.floats(
                replace(table, caption=table.caption[:1], advice=[]),
                columns,
                f"{table.title}, further columns",
            )
    if supplement:
        supplement.insert(0, "% The tables' further columns, for a supplement.")
    opening = "\n".join([*(f"% {line}" for line in summary(board)), _OPENING])
    return "\n\n".join([opening, *main, *supplement, "\\drsweepend\n"]).encode()


def escaped(text: str) -> str:
    text = re.sub(r'(?<!\S)"(?=\S)', "“", text)
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", text))))


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii() or character in _IN_ANY_FONT:
        return character
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name if character.islower() else name.title()}$"
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop at this one, so it gets its number.
    return rf"\ifdefined\Umathcode {character}\else(U+{ord(character):04X})\fi{{}}"


class _FloatWriter:
    def __init__(self, board: Leaderboard) -> None:
        self._sweeps = "-".join(sweep.revision.record.name for sweep in board.sweeps)
        self._damage = damage_notes(board)
        self._labels: Counter[str] = Counter()

    def floats(self, table: TextTable, columns: Sequence[Column], title: str) -> Iterator[str]:
        first_baseline = table.height - table.baselines
        rows = [row for row in range(table.height) if has_content(columns, row)]
        trials, baselines = [r for r in rows if r < first_baseline], [r for r in rows if r >= first_baseline]
        for start in range(0, max(len(trials), 1), _LINES_DOWN):
            groups = [trials[start : start + _LINES_DOWN], baselines]
            yield "\n".join(self._float(table, columns, title + " (continued)" * bool(start), groups))

    def _float(
        self, table: TextTable, columns: Sequence[Column], title: str, groups: Sequence[Sequence[int]]
    ) -> Iterator[str]:
        marks = legend(table.marks) if any(column.is_marks for column in columns) else []
        yield from (f"% {line}" for line in (table.origin, *table.advice))
        yield r"\begin{table}[!htbp]"
        yield r"\centering\small\setlength{\tabcolsep}{4pt}"
        yield rf"\caption{{{escaped(' '.join([f'{title}.', *table.caption]))}}}"
        yield rf"\label{{{self._label(title)}}}"
        yield r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from _tabular(columns, groups)
        if notes := [*self._damage, *table.notes, *column_notes(columns), *marks]:
            yield r"\par\smallskip\parbox{\linewidth}{\scriptsize"
            yield from map(escaped, notes)
            yield "}"
        yield r"\end{table}"

    def _label(self, title: str) -> str:
        label = f"tab:{slug(self._sweeps)}:{slug(title)}"
        self._labels[label] += 1
        return label if self._labels[label] == 1 else f"{label}:{self._labels[label]}"


def _tabular(columns: Sequence[Column], groups: Sequence[Sequence[int]]) -> Iterator[str]:
    alignments = ("@{\\,}" * column.is_marks + ("r" if column.numeric else "l") for column in columns)
    yield rf"\begin{{tabular}}{{{''.join(alignments)}}}"
    yield r"\toprule"
    yield " & ".join(map(_header, columns)) + r" \\"
    for rows in filter(None, groups):
        yield r"\midrule"
        yield from (" & ".join(_cell(column, row) for column in columns) + r" \\" for row in rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _header(column: Column) -> str:
    first, *more = map(escaped, column.header_lines)
    lines = r"\\".join([first, *more])
    return rf"\shortstack[{'r' if column.numeric else 'l'}]{{{lines}}}" if more else first


def _cell(column: Column, row: int) -> str:
    text = escaped(column.cells[row])
    if column.is_marks and text:
        return rf"\textsuperscript{{{text}}}"
    if column.numeric and column.priority is not Priority.KEY:
        text = text.replace("-", "$-$")
    return rf"\textbf{{{text}}}" if row in column.best else text
