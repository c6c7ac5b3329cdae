"""A sweep as it is passed around: in a report, where no path may show, or to a cluster, with its files."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drsweep.config.bundled import bundled_files
from drsweep.config.sweep import Sweep
from drsweep.options import Json


def with_files_replaced(sweep: Sweep, value: Any, replace: Callable[[Path], str]) -> Any:
    """`value`, with each text in it that names a file beside the sweep's passed through `replace`."""
    if isinstance(value, dict):
        return {key: with_files_replaced(sweep, item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [with_files_replaced(sweep, item, replace) for item in value]
    if isinstance(value, str) and Path(value).suffix and len(value) < 256:
        path = sweep.path.parent / Path(value).expanduser()
        return replace(path) if path.is_file() else value
    return value


def shareable_document(sweep: Sweep) -> Json:
    document: Json = with_files_replaced(sweep, sweep.document, lambda path: path.name)
    return document | ({"plugins": [plugin.entry for plugin in sweep.plugins]} if sweep.plugins else {})


def shareable_command(sweep: Sweep, trying_out: bool = False) -> str:
    """The launch as it was typed, with bare names for files. `trying_out` gives one that needs no dataset."""
    typed = sweep.typed
    if trying_out:
        small = ["--set", "search.trials=6", "--set", "base.epochs=8"]
        file = shlex.split(typed.submitted_as)[2] if typed.submitted_as else typed.sweep
        return shlex.join(["drsweep", "launch", file, "--hub", "phantom", "--name", "demo", *small])
    if typed.submitted_as:
        return typed.submitted_as
    is_bundled = sweep.path.resolve() in bundled_files("search_spaces").values()
    words = ["drsweep", "launch", sweep.path.stem if is_bundled else sweep.path.name]
    words += ["--hub", Path(typed.hub).name] if typed.hub else []
    words += ["--name", typed.name] if typed.name else []
    for assignment in typed.overrides:
        key, _, value = assignment.partition("=")
        words += ["--set", f"{key}={with_files_replaced(sweep, value, lambda path: path.name)}"]
    return shlex.join(words + (["--smoke"] if typed.smoke else []))
