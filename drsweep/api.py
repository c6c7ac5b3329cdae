"""The commands, for Python. Each takes the command's options as keywords, and is imported when first used.

`store`, `data` and `address` have the command line's defaults. Where a command prints a leaderboard or
grades, its function returns a pandas DataFrame. Where it would not exit with 0, the function raises
`drsweep.errors.DrsweepError`.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

_OWN_MODULE = (
    "audit clean doctor evaluate explain export init launch leaderboard predict prepare report show status"
)
MODULES = {name: name for name in _OWN_MODULE.split()} | {"stop": "status", "delete": "clean"}
MODULES |= dict.fromkeys(["histories", "load_model", "predictions", "study"], "python_only")
"""The module of `drsweep.commands` that holds each function."""


def command(name: str) -> Callable[..., Any]:
    """Import the function of that name from `drsweep.commands`."""
    function: Callable[..., Any] = getattr(import_module(f"drsweep.commands.{MODULES[name]}"), name)
    return function


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in MODULES:
        raise AttributeError(f'drsweep has no function "{name}"')

    @wraps(command(name))
    def function(*arguments: Any, **options: Any) -> Any:
        return _as_frame(command(name)(*arguments, **options))

    return function


def _as_frame(result: Any) -> Any:
    if type(result).__name__ not in ("Leaderboard", "Predicted"):  # by name, as importing them takes long
        return result
    import pandas as pd

    if type(result).__name__ == "Predicted":
        return pd.DataFrame(result.rows)
    from drsweep.results.exports.rows import table_records

    return pd.DataFrame(table_records(result)).astype({"rank": "Int64", "trial": "Int64"})
