"""The keys of a sweep file, and reading one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drsweep.config.changes import apply_overrides, read_assignment, with_changes
from drsweep.config.hub_axes import hubs_named_in
from drsweep.config.hub_file import plugin_paths
from drsweep.config.parse import OptionError, parse
from drsweep.config.yaml_file import read_mapping
from drsweep.errors import InputError, located
from drsweep.options import Json, option, required
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.hubs import stored_plugins
from drsweep.plugins.loading import PLUGINS
from drsweep.plugins.modules import locate_plugin
from drsweep.search.grid import Grid
from drsweep.search.strategy import Strategy
from drsweep.store import open_store
from drsweep.store.base import PLAIN_NAME
from drsweep.store.plugins import Plugin
from drsweep.training.config import RunConfig


@dataclass(frozen=True)
class Resources:
    workers: int = option(1, "Processes that train one run together, through DDP.", ge=1, le=1024)
    cpus: int = option(1, "Cores for each worker.", ge=1, le=1024)
    gpus: float | None = option(
        None,
        "GPUs for each worker. A fraction packs runs on one. By default 1 if there are any, "
        "and less for small models.",
        ge=0,
        le=1,
    )
    parallel: int | None = option(None, "The most runs at once. By default as many as fit.", ge=1)
    hang_minutes: float = option(
        30.0, "A run that takes no step for this long is ended, and tried again.", gt=0, le=100_000
    )

    def __post_init__(self) -> None:
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("the workers of one run cannot share a GPU. Use workers: 1, or gpus: 1.")


@dataclass(frozen=True)
class NativeSize:
    """Lowers the base's `image_size` to the size of the hub's photos, as enlarging them adds no detail."""

    at_least: int = option(4, "Smaller photos are still enlarged to this side.", ge=4, le=4096)
    multiple_of: int = option(1, "Round the side down to a multiple of this, such as a patch.", ge=1, le=4096)

    def side(self, wanted: int, stored: int) -> int:
        if stored >= wanted:
            return wanted
        return min(wanted, max(self.at_least, stored - stored % self.multiple_of))


@dataclass(frozen=True)
class Export:
    """The model that a finished launch writes, with the options of `drsweep export`."""

    ensemble: bool = option(False, "All the winner's seeds and folds, as one model.")
    tta: bool = option(False, "Average over each photo's flips and quarter turns.")
    both_eyes: bool = option(False, "Blend each photo's probabilities with its patient's other photos'.")
    operating_point: str | None = option(None, "`sensitivity=90` by default, `specificity=N` or `grade`.")
    output: str | None = option(None, "The folder, from the working folder. By default NAME-model.")


@dataclass(frozen=True)
class SweepFile:
    name: str = required("By default the file's name.")
    hub: str = required("A bundled hub, a fingerprint, or a hub file or folder relative to this file.")
    objective: str | tuple[str, ...] | None = option(
        None,
        "The validation metric to optimise, or a list. By default qwk, or accuracy for unordered classes.",
    )
    seeds: tuple[int, ...] = option(
        (0,), "Each trial is trained once for each.", min_length=1, max_length=100
    )
    folds: int | None = option(
        None, "Cross-validate over all but the test photos of a hub that has no folds itself.", ge=2, le=20
    )
    plugins: tuple[str, ...] = option(
        (), "Your own Python files or packages, which register models, losses and the like."
    )
    base: RunConfig = option(RunConfig(), "The config that the axes vary.")
    native_size: NativeSize | None = option(None, "Train on smaller photos at their own size.")
    search: Strategy = option(Grid(), "How trials are chosen. Without it, the base alone is trained.")
    resources: Resources = option(Resources(), "What one run gets.")
    export: Export | None = option(None, "End a launch by exporting the winner.")

    def __post_init__(self) -> None:
        if not PLAIN_NAME.fullmatch(self.name):
            raise ValueError(
                f'name: "{self.name[:80]}" is not a plain name. Use up to 64 of A-Z a-z 0-9 _ . -, '
                "starting with a letter or digit."
            )
        if len(set(self.seeds)) < len(self.seeds) or not all(0 <= seed < 2**32 for seed in self.seeds):
            raise ValueError("seeds: give different whole numbers from 0 to 4294967295, such as [0, 1, 2].")


def read_sweep_document(path: Path, overrides: Sequence[str], hub: str | None) -> tuple[Json, list[Plugin]]:
    """The file's content after --set and --hub, and its and its hubs' plug-ins, still to be checked."""
    in_base = [text for text in overrides if text.strip().startswith("base.")]
    on_hub = [text for text in overrides if text.startswith("hub.")]
    document = apply_overrides(read_mapping(path), [t for t in overrides if t not in in_base + on_hub])
    if hub is not None:
        document["hub"] = hub
    name = document.pop("name", None)
    document = {"name": path.stem if name is None else name, **document}
    if "init_from" in document:  # it is a key of base, so that it can be an axis, but reads well at the top
        in_base.insert(0, f"base.init_from={json.dumps(document.pop('init_from'))}")
    if isinstance(document.get("plugins"), str):
        document["plugins"] = [document["plugins"]]
    with located(path):
        plugins = _activate_plugins(document, path.parent, [text.removeprefix("hub.") for text in on_hub])
    for key, value in map(read_assignment, in_base):
        if isinstance(base := document.get("base") or {}, dict):
            with located(f"--set {key}"):  # just as an axis would change it
                document["base"] = with_changes(RunConfig, base, {key.removeprefix("base."): value})
    return document, plugins


def _activate_plugins(document: Json, folder: Path, hub_overrides: Sequence[str]) -> list[Plugin]:
    references = document.get("plugins") or []
    with located("plugins"):
        if not isinstance(references, list):
            raise InputError("expected a list of files, as in [attention.py].")
        if references and all(str(each).endswith(".json") for each in references):  # as a job gets them
            plugins = stored_plugins(open_store(str(folder)), references)
            PLUGINS.activate(plugins)
            return plugins
        paths = [locate_plugin(str(reference), folder) for reference in references]
    paths += [path for hub in hubs_named_in(document) for path in plugin_paths(hub, folder, hub_overrides)]
    if not paths:
        PLUGINS.activate([])
        return []
    with located("plugins"):
        return Discovery(list(dict.fromkeys(paths)), folder).plugins


def parse_sweep_document(document: Json) -> SweepFile:
    search = document.get("search")
    if search is not None:
        if not isinstance(search, dict) or "strategy" not in search or "name" in search:
            raise OptionError("search", f"needs `strategy:`, one of {', '.join(Strategy.registry)}.")
        search = {("name" if key == "strategy" else key): value for key, value in search.items()}
    # A heading with nothing under it means the same as no heading.
    written = {key: value for key, value in {**document, "search": search}.items() if value is not None}
    if type(written.get("name")) is int:
        written["name"] = str(written["name"])
    return parse(SweepFile, written)
