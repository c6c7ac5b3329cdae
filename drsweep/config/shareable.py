"""A sweep as it is passed around: in a report, where no path may show, or to a cluster, with its files."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from drsweep.config.bundled import bundled_files
from drsweep.config.changes import read_assignment
from drsweep.config.hub_axes import changes_hub, with_hubs_replaced
from drsweep.config.hub_file import locate_hub, read_hub_file
from drsweep.config.sweep import Request, Sweep
from drsweep.config.yaml_file import read_mapping
from drsweep.files import expanded
from drsweep.models.weights_file import configs_beside
from drsweep.options import Json
from drsweep.plugins.loading import PLUGINS
from drsweep.redact import config_without_paths, with_texts_replaced
from drsweep.store import open_store


def with_files_replaced(sweep: Sweep, value: Any, replace: Callable[[Path], str]) -> Any:
    """`value`, with each text in it that names a file beside the sweep's passed through `replace`."""

    def if_a_file(text: str) -> str:
        path = sweep.path.parent / expanded(text)
        return replace(path) if Path(text).suffix and len(text) < 256 and path.is_file() else text

    return with_texts_replaced(value, if_a_file)


def packed_for_job(sweep: Sweep, folder: Path) -> Request:
    """Copy the sweep with its files and plug-ins to a job's folder, and return how the job asks for it."""
    names: dict[Path, str] = {}

    def pack(path: Path) -> str:
        name = names.setdefault(path.resolve(), f"files/{len(names)}/{path.name}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".yaml", ".yml") and "sources" in read_mapping(path):  # its photos stay behind
            (folder / name).write_text(
                json.dumps(read_mapping(path) | {"root": read_hub_file(str(path)).spec.root})
            )
        else:
            for file in (path, *configs_beside(path)):  # weights take their normalisation from these
                (link := (folder / name).with_name(file.name)).unlink(missing_ok=True)
                link.symlink_to(file.resolve())  # weights may not fit in the temporary folder
        return name

    in_full = _with_folders_replaced(sweep, {**sweep.document, "plugins": []}, str)
    document = with_files_replaced(sweep, in_full, lambda path: PLUGINS.option_naming(path) or pack(path))
    for plugin in sweep.plugins:  # as they were checked, whatever has been edited since
        plugin.save(open_store(str(folder)))
        document["plugins"].append(plugin.key)
    (folder / "sweep.yaml").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    overrides = tuple(f"hub.{override}" for override in sweep.hub_overrides)
    return Request(
        "sweep.yaml", overrides, None, None, sweep.smoke, shareable_command(sweep), sweep.typed.store
    )


def shareable_document(sweep: Sweep) -> Json:
    document: Json = _with_folders_replaced(sweep, sweep.document, lambda url: PureWindowsPath(url).name)
    bare: Json = with_files_replaced(sweep, document, lambda path: path.name)
    return bare | ({"plugins": [plugin.entry for plugin in sweep.plugins]} if sweep.plugins else {})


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
        words += ["--set", _without_paths(sweep, assignment)]
    return shlex.join(words + (["--smoke"] if typed.smoke else []))


def _without_paths(sweep: Sweep, assignment: str) -> str:
    key, value = read_assignment(assignment)
    # These keys name folders too, and files that lie elsewhere.
    if any(map(changes_hub, key.split("."))) or key.startswith("plugins"):
        bare = with_texts_replaced(value, lambda text: PureWindowsPath(text).name or text)
    else:
        bare = config_without_paths(with_files_replaced(sweep, value, lambda path: path.name))
    return assignment if bare == value else f"{key}={bare if isinstance(bare, str) else json.dumps(bare)}"


def _with_folders_replaced(sweep: Sweep, document: Json, replace: Callable[[str], str]) -> Any:
    """The document, with each folder that stands where a hub does passed through `replace`."""

    def if_a_folder(name: str) -> str:
        place = locate_hub(name, sweep.path.parent)
        return replace(place) if isinstance(place, str) else name

    return with_hubs_replaced(document, if_a_folder)
