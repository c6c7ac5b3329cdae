"""Checking the store, the datasets, the cluster and its nodes, each finding with its fix."""

import os
import platform
import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Literal

from drsweep.config.hub_file import load_hub_file
from drsweep.errors import DrsweepError
from drsweep.execution.cluster import connect
from drsweep.hub.load import cache_folder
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
    name: str
    cores: float
    gpus: list[str]
    has_nvidia_driver: bool
    cache: str
    free_cache: int | None
    """None if the cache cannot be written."""
    versions: dict[str, str]


def examine(
    store: Store, data: str | None, address: str | None, submitter: dict[str, str] | None = None
) -> Iterator[Finding]:
    """`submitter` is the versions on the machine that sent this check to the cluster."""
    yield _store(store)
    yield from _datasets(data)
    machines = [] if address else [this_machine()]
    if address:
        try:
            with connect(address, Progress()):
                yield from _cluster(store, data, machines)
        except DrsweepError as error:
            yield Finding("problem", "cluster", str(error))
    for machine in machines:
        yield from _hardware(machine)
    yield from _differences(
        {"here": submitter or versions()} | {each.name: each.versions for each in machines}
    )


def versions() -> dict[str, str]:
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for library in _LIBRARIES:
        try:
            found[library] = version(library).partition("+")[0]  # a CPU and a CUDA build may work together
        except PackageNotFoundError:
            found[library] = "missing"
    return found


def this_machine(name: str | None = None, cores: float | None = None) -> Machine:
    import torch

    cache = cache_folder()
    existing = next(folder for folder in (cache, *cache.absolute().parents) if folder.exists())
    return Machine(
        name=name or socket.gethostname(),
        cores=(os.cpu_count() or 1) if cores is None else cores,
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


def _cluster(store: Store, data: str | None, machines: list[Machine]) -> Iterator[Finding]:
    """Also adds each node to `machines`."""
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from drsweep.execution.capacity import possible_nodes
    from drsweep.execution.visibility import check_shared

    nodes = [node for node in ray.nodes() if node["Alive"]]
    growth = f" It may grow to {sum(kind.count for kind in grown)}." if (grown := possible_nodes()) else ""
    yield Finding("ok", "cluster", f"Nodes: {len(nodes)}.{growth}")
    look: Any = ray.remote(num_cpus=0, max_calls=1)(this_machine)
    asked = {
        name: look.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(name, node["Resources"].get("CPU", 0))
        for node in nodes
        for name in [f"{node['NodeName']} {node['NodeID'][:6]}"]  # nodes on one machine share a name
    }
    for name, answer in asked.items():
        try:
            machines.append(ray.get(answer, timeout=120))
        except (RayError, TimeoutError) as error:
            cause = str(error).strip().splitlines()[-1]
            yield Finding("problem", name, f"{cause} Install drsweep's dependencies there.")
    check_shared(store, data)


def _hardware(machine: Machine) -> Iterator[Finding]:
    if machine.has_nvidia_driver and not machine.gpus:
        advice = (
            "It has an NVIDIA driver, but torch sees no GPU. Install a torch built for that driver's CUDA."
        )
        yield Finding("problem", machine.name, advice)
    yield Finding("ok", machine.name, f"Cores: {machine.cores:g}. GPUs: {', '.join(machine.gpus) or 'none'}.")
    fix = "Set DRSWEEP_CACHE to a folder on a larger, writable disk."
    if machine.free_cache is None:
        yield Finding("problem", machine.name, f"The cache {machine.cache} cannot be written. {fix}")
        return
    space = f"The cache {machine.cache} has {machine.free_cache / 1e9:.1f} GB free."
    is_tight = machine.free_cache < _ENOUGH_CACHE
    yield Finding("note" if is_tight else "ok", machine.name, f"{space} {fix}" if is_tight else space)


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
