"""Proving a cluster's GPUs, and keeping runs off those that fail."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from drsweep.backends.base import Node
from drsweep.backends.ray.nodes import on_each_node
from drsweep.backends.ray.watch import this_site
from drsweep.runs.spec import Site

QUARANTINE_SECONDS = 600
_SECONDS_TO_GET_A_GPU = 30


def unusable_gpus() -> dict[Site, str]:
    """The GPUs of the present nodes that cannot take a small training step, each with its cause and fix."""
    problems: dict[Site, str] = {}
    for answer in on_each_node(_examine, timeout=180, only_with_gpus=True).values():
        # A node that gives no answer may only be leaving. If it stays, its workers prove their own GPUs.
        problems |= {} if isinstance(answer, Exception) else answer
    return problems


def _examine(node: Node) -> dict[Site, str]:
    from drsweep.runs.gpus import examine_gpus

    gpus = examine_gpus(node.gpus or 0)
    return {this_site(index): gpu.problem for index, gpu in enumerate(gpus) if gpu.problem}


class _Placeholder:
    def gpu(self) -> str:
        return str(ray.get_gpu_ids()[0])


@dataclass
class _Hold:
    actor: Any
    share: float
    run: str | None
    until: float


class Quarantine:
    """Ray hands a freed GPU to the next run, whether or not it works. So an idle actor occupies a bad one."""

    def __init__(self) -> None:
        self._holds: list[_Hold] = []
        self._threads: list[threading.Thread] = []

    @property
    def is_settling(self) -> bool:
        """Whether a GPU is still being occupied. A run that started now might get it."""
        return any(thread.is_alive() for thread in self._threads)

    def held_share(self) -> float:
        """The GPUs that are occupied, after releasing those whose time is up."""
        self._release([hold for hold in self._holds if hold.until < time.monotonic()])
        return sum(hold.share for hold in self._holds)

    def hold(self, site: Site, share: float, run: str | None = None) -> None:
        """Occupy a share of a GPU: for a while if `run` failed on it, and otherwise until `close`."""
        earlier = self._threads[-1:]
        self._threads.append(
            threading.Thread(target=self._occupy, args=(site, share, run, earlier), daemon=True)
        )
        self._threads[-1].start()

    def acquit(self, run: str) -> None:
        """Release the GPUs on which a run failed, as it has failed elsewhere too."""
        self._release([hold for hold in self._holds if hold.run == run])

    def close(self) -> None:
        self._release(list(self._holds))

    def _occupy(self, site: Site, share: float, run: str | None, earlier: list[threading.Thread]) -> None:
        """Ray cannot be asked for a certain GPU, so free ones are taken until that one comes."""
        for thread in earlier:
            thread.join()
        on_its_node = NodeAffinitySchedulingStrategy(site.node_id, soft=False)
        placeholder: Any = ray.remote(_Placeholder).options(
            num_cpus=0, num_gpus=share, scheduling_strategy=on_its_node
        )
        taken = []
        with suppress(RayError, TimeoutError):
            while True:
                taken.append(placeholder.remote())
                if ray.get(taken[-1].gpu.remote(), timeout=_SECONDS_TO_GET_A_GPU) == site.gpu:
                    until = time.monotonic() + QUARANTINE_SECONDS if run else math.inf
                    self._holds.append(_Hold(taken.pop(), share, run, until))
                    break
        for actor in taken:
            ray.kill(actor)

    def _release(self, holds: list[_Hold]) -> None:
        for hold in holds:
            self._holds.remove(hold)
            ray.kill(hold.actor)
