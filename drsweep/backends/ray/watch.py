"""Training a run under a watchdog, and finding out afterwards why its worker died."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import ray

from drsweep.backends.base import Node
from drsweep.backends.ray.nodes import on_each_node
from drsweep.imports import import_for_good
from drsweep.runs.failures import crash
from drsweep.runs.spec import Allocation, Outcome, Site, gpu_id
from drsweep.runs.watchdog import read_last_words, watching_worker

_SECONDS_FOR_ANSWERS = 15


def this_site(gpu_index: int | None) -> Site:
    gpu = None if gpu_index is None else gpu_id(gpu_index)
    return Site(socket.gethostname(), gpu, ray.get_runtime_context().get_node_id())


@contextmanager
def watched(run: str, allocation: Allocation, gpu_index: int | None) -> Iterator[None]:
    """Train inside this block. The GPU is proved here too, as its node may have joined since the launch."""
    site, file = this_site(gpu_index), _folder() / f"{run}-{os.getpid()}"
    with watching_worker(allocation.hang_seconds, site, file, keeps_gpu_faults=allocation.workers > 1):
        import_for_good("drsweep.runs.worker")
        from drsweep.runs.gpus import release_gpu_memory
        from drsweep.training.devices import prove_gpu

        if gpu_index is not None:
            prove_gpu(gpu_index)
        yield
        release_gpu_memory()


def post_mortem(run: str, error: str, workers: int) -> Outcome:
    """The outcome of a run whose worker died with Ray's `error`, from what it left on its node."""
    answers = on_each_node(partial(_collect, run), _SECONDS_FOR_ANSWERS)
    found = [each for answer in answers.values() if isinstance(answer, list) for each in answer]
    for site, last_words in found:
        if last_words:
            return crash(last_words, worker_died=True, site=site)
    # Under DDP the survivors are killed too, so a silent death names no node.
    return crash(error, worker_died=True, site=found[0][0] if found and workers == 1 else None)


def _collect(run: str, _node: Node) -> list[tuple[Site, str]]:
    found = []
    for file in _folder().glob(f"{run}-*"):
        with suppress(OSError, ValueError):  # nodes on one machine may share the folder
            found.append(read_last_words(file))
            file.unlink()
    return found


def _folder() -> Path:
    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name(), f"drsweep-stacks-{context.get_job_id()}")
