"""What it takes to repeat a sweep and its report: the commands and the files, without any path."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import PureWindowsPath

from drsweep.config.yaml_file import as_yaml
from drsweep.options import Json
from drsweep.redact import config_without_paths
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.store.hubs import HubRecord

# A source's options that may hold a slash and yet no path.
_PLAIN_TEXT = ("patient_pattern", "patient", "sheet", "split", "cohort")


def report_command(board: Leaderboard) -> str:
    options = board.options
    words = ["drsweep", "report", board.sweeps[0].revision.record.name, *["--test"] * (board.split == "test")]
    given = {"metrics": ",".join(options.metrics), "by": options.by, "reference": options.reference}
    for name, value in (given | {"margin": options.margin}).items():
        words += [f"--{name}", str(value)] if value else []
    words += [f"--{name.replace('_', '-')}" for name, is_used in asdict(options.method).items() if is_used]
    return shlex.join(words)


def hub_file(record: HubRecord) -> str:
    """Return the file that the hub was first built from, with bare names for its files and folders."""
    spec: Json = record.spec | {"name": record.summary.name, "root": ""}
    spec["sources"] = [dict(_source_options(source)) for source in spec["sources"]]
    spec["split"] = _stated(spec.get("split", {}))
    if "recipe" in spec:
        spec["recipe"] = config_without_paths(spec["recipe"]) or "none"
    remarks = {
        "# Version 0.1.0 built it. A later one may split and crop differently.\n": record.is_from_0_1_0,
        "# It was built with plug-ins. Name their files under `plugins`.\n": spec.pop("plugins", None),
    }
    return "".join(remark for remark, applies in remarks.items() if applies) + as_yaml(_stated(spec))


def _source_options(source: Json) -> Iterator[tuple[str, object]]:
    for key, value in _stated(source).items():
        if isinstance(value, str):
            yield key, value if key in _PLAIN_TEXT else PureWindowsPath(value).name or value
        else:
            yield key, config_without_paths(value)


def _stated(block: Json) -> Json:
    return {key: value for key, value in block.items() if value not in (None, "", [], {})}
