"""`doctor`: check the store, the datasets, the cluster and its nodes, and give each finding with its fix."""

import os
import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Literal

from drsweep.backends import INLINE, open_backend
from drsweep.backends.base import Node
from drsweep.cache import cache_folder
from drsweep.commands.context import Context, Place, context_of
from drsweep.commands.dispatch import run_or_submit
from drsweep.config.hub_file import load_hub_file
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError
from drsweep.hub.sources.base import Setting
from drsweep.hub.sources.places import NotFound, Places
from drsweep.progress import Progress
from drsweep.store import Store

_LIBRARIES = ("ray", "torch", "torchvision", "timm", "numpy", "opencv-python-headless", "albumentations")
_ENOUGH_CACHE = 10 * 10**9  # the merged hub at 64 px and a few smaller sizes need about half of it


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "problem"]
    subject: str
    text: str


@dataclass(frozen=True)
class Machine:
    gpus: list[str]
    has_nvidia_driver: bool
    cache: str
    free_cache: int | None
    """None if the cache cannot be written."""
    versions: dict[str, str]


def doctor(
    *, data: Place | None = None, store: Place | None = None, address: str | None = None
) -> list[Finding]:
    """Check the store, the datasets, the cluster, its GPUs, versions and cache space.

    Args:
        data: The folder or s3:// prefix that holds the datasets.
        store: The folder or s3:// prefix that holds results.
        address: A Ray cluster. By default this machine alone is checked.

    Example:
        problems = [each for each in drsweep.doctor() if each.verdict == "problem"]
    """
    with TerminalProgress() as progress:
        context = context_of(store, data, address, progress)
        return run_or_submit(_examine, context, {"submitter": versions()}) or []


def _examine(context: Context, submitter: dict[str, str]) -> list[Finding]:
    """`submitter` holds the versions on the machine where the command was typed."""
    findings, machines = [_store(context.store), *_datasets(context.data)], {}
    try:
        with open_backend(context.address or INLINE, context.progress) as backend:
            answers = backend.on_each_node(this_machine)
            findings += [Finding("ok", "cluster", f"Nodes: {len(answers)}.")] * bool(context.address)
            for node, answer in answers.items():
                if isinstance(answer, Exception):
                    cause = str(answer).strip().splitlines()[-1]
                    findings.append(
                        Finding("problem", node.name, f"{cause} Install drsweep's dependencies there.")
                    )
                else:
                    findings += _hardware(node, answer)
                    machines[node.name] = answer.versions
            backend.check_shared(context.store, context.data)
    except DrsweepError as error:
        findings.append(Finding("problem", "cluster", str(error)))
    return [*findings, *_differences({"here": submitter} | machines)]


def versions() -> dict[str, str]:
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for library in _LIBRARIES:
        try:
            found[library] = version(library).partition("+")[0]  # a CPU and a CUDA build may work together
        except PackageNotFoundError:
            found[library] = "missing"
    return found


def this_machine() -> Machine:
    import torch

    cache = cache_folder()
    existing = next(folder for folder in (cache, *cache.absolute().parents) if folder.exists())
    return Machine(
        gpus=[torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        has_nvidia_driver=shutil.which("nvidia-smi") is not None,
        cache=str(cache),
        free_cache=shutil.disk_usage(existing).free
        if existing.is_dir() and os.access(existing, os.W_OK)
        else None,
        versions=versions(),
    )


def _store(store: Store) -> Finding:
    try:
        store.check_writable()
        sweeps = len(store.children("sweeps"))
    except DrsweepError as error:
        return Finding("problem", "store", str(error))
    return Finding("ok", "store", f"{store} can be read and written. Sweeps in it: {sweeps}.")


def _datasets(data: str | None) -> Iterator[Finding]:
    places = Places(data)
    for spec in map(load_hub_file, ("merged", "retinamnist")):
        for source in spec.sources:
            try:
                listing = source.read(Setting(places, spec.classes, {}, False, False, Progress()))
            except NotFound as absence:
                yield Finding("note", source.title, f"Not found: {absence}. {source.where_to_get}")
            except DrsweepError as error:
                yield Finding("problem", source.title, str(error))
            else:
                lost = sum(rejection.lost for rejection in listing.rejected)
                missing = (
                    f" {lost:,} more are in its labels but not on disk: unpack it again." if lost else ""
                )
                yield Finding(
                    "note" if lost else "ok", source.title, f"{len(listing.photos):,} photos.{missing}"
                )


def _hardware(node: Node, machine: Machine) -> Iterator[Finding]:
    if machine.has_nvidia_driver and not machine.gpus:
        advice = (
            "It has an NVIDIA driver, but torch sees no GPU. Install a torch built for that driver's CUDA."
        )
        yield Finding("problem", node.name, advice)
    yield Finding("ok", node.name, f"Cores: {node.cpus:g}. GPUs: {', '.join(machine.gpus) or 'none'}.")
    fix = "Set DRSWEEP_CACHE to a folder on a larger, writable disk."
    if machine.free_cache is None:
        yield Finding("problem", node.name, f"The cache {machine.cache} cannot be written. {fix}")
        return
    space = f"The cache {machine.cache} has {machine.free_cache / 1e9:.1f} GB free."
    is_tight = machine.free_cache < _ENOUGH_CACHE
    yield Finding("note" if is_tight else "ok", node.name, f"{space} {fix}" if is_tight else space)


def _differences(by_machine: dict[str, dict[str, str]]) -> Iterator[Finding]:
    agreed = []
    for library in ("python", *_LIBRARIES):
        found = {name: each[library] for name, each in by_machine.items()}
        if len(set(found.values())) == 1 and found["here"] != "missing":
            agreed.append(f"{library} {found['here']}")
        else:
            where = ", ".join(f"{version} ({name})" for name, version in found.items())
            fix = "Install the same everywhere, with `pip install --constraint constraints.txt`."
            yield Finding("problem", "versions", f"{library}: {where}. {fix}")
    yield Finding("ok", "versions", f"{', '.join(agreed)}.")
