"""booktabs tables. The file compiles by itself, and can also be pasted or `\\input` into a paper."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import grids
from drsweep.results.tables.layout import Column, TextTable, has_content, panels
from drsweep.results.tables.summary import damage_notes, summary

# What fits on a page. Beyond these, a table goes on in a second block or a second float.
_CHARACTERS_ACROSS = 160
_LINES_DOWN = 44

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
    damage = damage_notes(board)
    blocks = ["\n".join([*(f"% {line}" for line in summary(board) + damage), _OPENING])]
    for grid in (replace(each, notes=damage + each.notes) for each in grids(board)):
        parts = panels(grid, _CHARACTERS_ACROSS)
        rows = range(grid.height - grid.baselines)
        step = max(1, _LINES_DOWN // len(parts) - 3)
        blocks += ["\n".join(_float(grid, parts, rows[start : start + step])) for start in rows[::step]]
    return "\n\n".join([*blocks, "\\drsweepend\n"]).encode()


def escaped(text: str) -> str:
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


def _float(grid: TextTable, parts: Sequence[Sequence[Column]], rows: range) -> Iterator[str]:
    continued = " (continued)" if rows.start else ""
    yield r"\begin{table}[!htbp]"
    yield r"\centering\small\setlength{\tabcolsep}{4pt}"
    yield rf"\caption{{{escaped(grid.title)}{continued}. {escaped(grid.origin)}.}}"
    yield r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\shortstack[l]{%"
    for index, columns in enumerate(parts):
        if index:
            yield r"\\[1ex]"
        yield from _tabular(grid, columns, rows)
    yield "}}"
    if grid.notes and rows.stop == grid.height - grid.baselines:
        yield r"\par\smallskip\parbox{\linewidth}{\scriptsize"
        yield from map(escaped, grid.notes)
        yield "}"
    yield r"\end{table}"


def _tabular(grid: TextTable, columns: Sequence[Column], rows: range) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in columns)}}}"
    yield r"\toprule"
    yield " & ".join(map(_header, columns)) + r" \\"
    for group in (rows, range(grid.height - grid.baselines, grid.height)):
        if shown := [row for row in group if has_content(columns, row)]:
            yield r"\midrule"
            yield from (" & ".join(_cell(column, row) for column in columns) + r" \\" for row in shown)
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _header(column: Column) -> str:
    first, *more = map(escaped, column.header_lines)
    lines = r"\\".join([first, *more])
    return rf"\shortstack[{'r' if column.numeric else 'l'}]{{{lines}}}" if more else first


def _cell(column: Column, row: int) -> str:
    text = escaped(column.cells[row])
    if column.numeric and column.topic != "key":
        text = text.replace("-", "$-$")
    return rf"\textbf{{{text}}}" if row in column.best else text
