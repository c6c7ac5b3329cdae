"""`doctor`: check the store, the datasets, the cluster and its nodes, and give each finding with its fix."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Literal, NamedTuple

import torch

from drsweep.backends import INLINE, open_backend
from drsweep.backends.base import Backend, Node
from drsweep.cache import cache_capacity, cache_folder, cache_limit
from drsweep.commands.context import Context, Place, context_of
from drsweep.commands.dispatch import run_or_submit
from drsweep.config.hub_file import load_hub_file
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError
from drsweep.hub.load import array_bytes, shard_bytes
from drsweep.hub.sources.base import Setting
from drsweep.hub.sources.places import NotFound, Places
from drsweep.progress import Progress
from drsweep.runs.exercise import IMAGE_SIZE, Exercise, exercise, families
from drsweep.runs.failures import crash
from drsweep.runs.gpus import Gpu, examine_gpus, gpu_count
from drsweep.store import Store
from drsweep.store.hubs import find_hub
from drsweep.text import size_text

_LIBRARIES = ("ray", "torch", "torchvision", "timm", "numpy", "opencv-python-headless", "albumentations")


class _CacheNeed(NamedTuple):
    """What a node's cache takes to train on a hub at its own size, in bytes."""

    with_shards: int
    least: int
    hub: str


_LARGEST_BUNDLED = _CacheNeed(38 * 10**9, array_bytes(147_000, 224), "The bundled hub merged_224")


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "problem"]
    subject: str
    text: str


@dataclass(frozen=True)
class Machine:
    gpus: list[Gpu]
    cache: str
    cache_capacity: int | None
    """None if the cache cannot be written."""
    cache_limit: int
    versions: dict[str, str]


def doctor(
    *, data: Place | None = None, store: Place | None = None, address: str | None = None, train: bool = False
) -> list[Finding]:
    """Check the store, the datasets, the cluster, its GPUs, versions and cache space.

    Args:
        data: The folder or s3:// prefix that holds the datasets.
        store: The folder or s3:// prefix that holds results.
        address: A Ray cluster. By default this machine alone is checked.
        train: Also train a small model of every family on each device, and compare it with the CPU's.

    Example:
        problems = [each for each in drsweep.doctor() if each.verdict == "problem"]
    """
    with TerminalProgress() as progress:
        context = context_of(store, data, address, progress)
        return run_or_submit(_examine, context, {"submitter": versions(), "train": train}) or []


def _examine(context: Context, submitter: dict[str, str], train: bool) -> list[Finding]:
    """`submitter` holds the versions on the machine where the command was typed."""
    findings, machines = [_store(context.store), *_datasets(context.data)], {}
    needs = _cache_needs(context.store) if findings[0].verdict == "ok" else [_LARGEST_BUNDLED]
    try:
        with open_backend(context.address or INLINE, context.progress) as backend:
            answers = backend.on_each_node(this_machine)
            findings += [Finding("ok", "cluster", f"Nodes: {len(answers)}.")] * bool(context.address)
            for node, answer in answers.items():
                if isinstance(answer, Exception):
                    fix = "Install drsweep's dependencies there."
                    findings.append(Finding("problem", node.name, f"{_last_line(answer)} {fix}"))
                else:
                    findings += _hardware(node, answer, needs)
                    machines[node.name] = answer
            backend.check_shared(context.store, context.data)
            if train:
                context.progress.note("Training a small model of every family. It takes a minute or two.")
                gpus = [gpu for machine in machines.values() for gpu in machine.gpus]
                findings += [*_train_alone(backend), *_train_in_parallel(backend, gpus)]
    except DrsweepError as error:
        findings.append(Finding("problem", "cluster", str(error)))
    installed = {"here": submitter} | {name: machine.versions for name, machine in machines.items()}
    return [*findings, *_differences(installed)]


def versions() -> dict[str, str]:
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for library in _LIBRARIES:
        try:
            found[library] = version(library).partition("+")[0]  # a CPU and a CUDA build may work together
        except PackageNotFoundError:
            found[library] = "missing"
    return found


def this_machine(node: Node) -> Machine:
    return Machine(_gpus_of(node), str(cache_folder()), cache_capacity(), cache_limit(), versions())


def _cache_needs(store: Store) -> list[_CacheNeed]:
    """Those of the largest bundled hub, and of the store's largest."""
    needs = []
    for hub in filter(None, store.map(partial(find_hub, store), store.children("hubs"))):
        least = array_bytes(sum(shard.rows for shard in hub.shards), hub.summary.size)
        needs.append(_CacheNeed(least + shard_bytes(hub), least, f"The store's hub {hub.summary.name}"))
    return [*sorted(needs)[-1:], _LARGEST_BUNDLED]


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


def _hardware(node: Node, machine: Machine, needs: list[_CacheNeed]) -> Iterator[Finding]:
    for gpu in machine.gpus:
        if gpu.problem:
            yield Finding(
                "problem", node.name, f"GPU {gpu.id} ({gpu.description}) cannot be used. {gpu.problem}"
            )
    usable = [gpu.description for gpu in machine.gpus if not gpu.problem]
    yield Finding("ok", node.name, f"Cores: {node.cpus:g}. GPUs: {'; '.join(usable) or 'none'}.")
    fix = "Set DRSWEEP_CACHE to a folder on a larger, writable disk."
    if machine.cache_capacity is None:
        yield Finding("problem", node.name, f"The cache {machine.cache} cannot be written. {fix}")
        return
    room, limit = size_text(machine.cache_capacity), size_text(machine.cache_limit)
    space = f"The cache {machine.cache} has room for {room}, and evicts past {limit}."
    for need in needs:
        space += (
            f" {need.hub} takes about {size_text(need.with_shards)}, and at least {size_text(need.least)}."
        )
    is_tight = machine.cache_capacity < max(needs).with_shards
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


def _gpus_of(node: Node) -> list[Gpu]:
    return examine_gpus(gpu_count() if node.gpus is None else node.gpus)


def _train_alone(backend: Backend) -> Iterator[Finding]:
    for node, answer in backend.on_each_node(_exercise_devices).items():
        if isinstance(answer, Exception):
            yield Finding("problem", node.name, f"Training ended with: {_last_line(answer)}")
        else:
            for device, results in answer.items():
                yield from _training_findings(node.name, device, results)


def _exercise_devices(node: Node) -> dict[str, list[Exercise]]:
    """Every family on the CPU and on the first GPU of each model. The other GPUs train the first family."""
    results, models = {"the CPU": exercise(torch.device("cpu"))}, set()
    for index, gpu in enumerate(_gpus_of(node)):
        if not gpu.problem:
            with torch.cuda.device(index):
                names = families()[:1] if gpu.description in models else None
                results[f"GPU {gpu.id}"] = exercise(torch.device("cuda", index), names)
            models.add(gpu.description)
    return results


def _train_in_parallel(backend: Backend, gpus: list[Gpu]) -> Iterator[Finding]:
    use_gpu = len(gpus) >= 2 and not any(gpu.problem for gpu in gpus)
    devices = "two GPUs" if use_gpu else "two cores"
    try:
        results = backend.on_two_workers(exercise, use_gpu)
    except RuntimeError as error:
        fix = "Check that the nodes reach each other on all ports, and set NCCL_DEBUG=INFO for more."
        cause = crash(str(error), worker_died=True).reason or ""
        yield Finding("problem", "DDP", f"On {devices}: {cause.splitlines()[0]} {fix}")
        return
    if results is None:
        yield Finding("note", "DDP", f"Not tried, as {devices} are not free.")
    else:
        yield from _training_findings("DDP", devices, results)


def _training_findings(subject: str, device: str, results: list[Exercise]) -> Iterator[Finding]:
    for precision in dict.fromkeys(result.precision for result in results):
        title = f"On {device} in {precision}"
        tried = [result for result in results if result.precision == precision]
        for result in tried:
            if result.problem:
                yield Finding("problem", subject, f"{title}, {result.family} fails. {result.problem}")
        if passed := [result for result in tried if not result.problem]:
            speeds = ", ".join(f"{result.family} {result.photos_per_second:,.0f}" for result in passed)
            errors = [result.error for result in passed if result.error is not None]
            agreement = (
                f" Outputs and gradients are within {max(errors):.2%} of plain float32." if errors else ""
            )
            text = (
                f"{title}, these train and resume. Photos a second at {IMAGE_SIZE} px: {speeds}.{agreement}"
            )
            yield Finding("ok", subject, text)


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
