"""A leaderboard as a file. A format's writer is imported when it is used, so `--help` can list them."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from drsweep.results.leaderboard.board import Leaderboard


class TableFormat(NamedTuple):
    extension: str
    writer: str
    """The function in `drsweep.results` that turns a leaderboard into the file's bytes."""
    is_text: bool = True


FORMATS = {
    "table": TableFormat(".txt", "tables.terminal:as_text"),
    "csv": TableFormat(".csv", "exports.data:as_csv"),
    "json": TableFormat(".json", "exports.data:as_json"),
    "parquet": TableFormat(".parquet", "exports.data:as_parquet", is_text=False),
    "markdown": TableFormat(".md", "exports.markdown:as_markdown"),
    "latex": TableFormat(".tex", "exports.latex:as_latex"),
    "xlsx": TableFormat(".xlsx", "exports.workbook:as_xlsx", is_text=False),
}


def render(board: "Leaderboard", format: str) -> bytes:
    content: bytes = resolve_name(f"drsweep.results.{FORMATS[format].writer}")(board)
    return content
