"""A leaderboard as a file. Each format's libraries are imported only when it is asked for."""

from importlib import import_module

from drsweep.results.board import Leaderboard

_WRITERS = {
    "csv": ("data", "as_csv"),
    "json": ("data", "as_json"),
}


def render(board: Leaderboard, format: str) -> bytes:
    module, function = _WRITERS[format]
    content: bytes = getattr(import_module(f"{__name__}.{module}"), function)(board)
    return content
