"""A leaderboard as a file."""

from drsweep.results.exports import data, latex, markdown, workbook
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.terminal import plain_text

_WRITERS = {
    "table": lambda board: plain_text(board).encode(),
    "csv": data.as_csv,
    "json": data.as_json,
    "parquet": data.as_parquet,
    "markdown": markdown.as_markdown,
    "latex": latex.as_latex,
    "xlsx": workbook.as_xlsx,
}


def render(board: Leaderboard, format: str) -> bytes:
    return _WRITERS[format](board)
