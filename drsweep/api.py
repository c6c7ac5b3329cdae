"""drsweep from Python, for notebooks. Each function does what the command of its name does."""

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from drsweep.results.board import Leaderboard

Place = str | os.PathLike[str]

DEFAULT_STORE = "drsweep-store"


def launch(
    sweep: Place,
    *,
    hub: Place | None = None,
    data: Place | None = None,
    store: Place | None = None,
    address: str | None = None,
    name: str | None = None,
    set: Mapping[str, object] | None = None,
    smoke: bool = False,
) -> "pd.DataFrame":
    """Run a sweep, or go on with it, and return its leaderboard.

    `set` holds dotted keys, as in `{"base.epochs": 5}`. Raises `drsweep.errors.DrsweepError` where the
    command would not exit with 0. `leaderboard` then still gives what has finished.
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.config.sweep import Request, load_sweep
    from drsweep.execution.dispatch import run_sweep, store_for

    overrides = tuple(f"{key}={json.dumps(value, default=os.fspath)}" for key, value in (set or {}).items())
    named_hub = os.fspath(hub) if hub else None
    loaded = load_sweep(Request(os.fspath(sweep), overrides, named_hub, name, smoke, store=_store_url(store)))
    data_url = os.fspath(data) if data else os.environ.get("DRSWEEP_DATA")
    address = address or os.environ.get("DRSWEEP_ADDRESS") or os.environ.get("RAY_ADDRESS")
    with TerminalProgress() as progress:
        for line in "".join(loaded.inferred_hub_files).splitlines():
            progress.note(line)
        launched = run_sweep(loaded, store_for(loaded, _store_url(store)), data_url, address, progress)
    launched.raise_if_unfinished()
    return _frame(launched.board)


def leaderboard(
    *sweeps: Place, store: Place | None = None, test: bool = False, top: int | None = None
) -> "pd.DataFrame":
    """The rows and columns of `drsweep leaderboard --format csv`. With no sweep, the one launched last."""
    from drsweep.results.leaderboard import build_leaderboard
    from drsweep.results.lookup import find_sweep
    from drsweep.store import open_store

    opened = open_store(_store_url(store))
    revisions = [find_sweep(opened, os.fspath(sweep)) for sweep in sweeps] or [find_sweep(opened, None)]
    return _frame(build_leaderboard(revisions, test=test, top=top))


def _store_url(store: Place | None) -> str:
    return os.fspath(store or os.environ.get("DRSWEEP_STORE") or DEFAULT_STORE)


def _frame(board: "Leaderboard") -> "pd.DataFrame":
    import pandas as pd

    from drsweep.results.records import table_records

    return pd.DataFrame(table_records(board)).astype({"rank": "Int64", "trial": "Int64"})
