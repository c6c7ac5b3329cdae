"""What a cluster has, or may grow to, and how many runs fit in it."""

import math
from dataclasses import dataclass, replace

import ray

from drsweep.config.sweep_file import Resources
from drsweep.errors import InputError
from drsweep.execution.job import Allocation

_UNLIMITED_NODES = 64  # stands in for a node type that has no max_workers


@dataclass(frozen=True)
class Nodes:
    count: int
    cpus: float
    gpus: float


def present_nodes() -> list[Nodes]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Nodes(1, node.get("CPU", 0), node.get("GPU", 0)) for node in resources]


def possible_nodes() -> list[Nodes]:
    """What the autoscaler may start. Empty for a cluster of a fixed size."""
    from ray._private.state import state  # Ray Data reads it the same way; there is no public call

    config = state.get_cluster_config()
    return [
        Nodes(
            group.max_count if group.max_count >= 0 else _UNLIMITED_NODES,
            group.resources.get("CPU", 0),
            group.resources.get("GPU", 0),
        )
        for group in (config.node_group_configs if config else [])
        if group.max_count
    ]


def allocate(wanted: Resources, nodes: list[Nodes], shrink: bool = False) -> Allocation:
    """With `shrink`, a run takes the workers that there are instead of being refused."""
    total_cpus, total_gpus = (sum(n.count * n.cpus for n in nodes), sum(n.count * n.gpus for n in nodes))
    gpus = min(total_gpus, 1) if wanted.gpus is None else wanted.gpus
    if shrink:
        wanted, gpus = replace(wanted, cpus=1), gpus if total_gpus else 0
    room = workers_that_fit(nodes, wanted.cpus, gpus)
    workers = max(1, min(wanted.workers, room)) if shrink else wanted.workers
    if workers > room:
        each = f"{wanted.cpus} CPU{f' and {gpus:g} GPU' if gpus else ''}"
        raise InputError(
            f"resources: a run needs {workers} × ({each}), but the cluster, with {total_cpus:g} CPU and "
            f"{total_gpus:g} GPU, has room for {room}. Ask for less, as in --set resources."
            f"{f'workers={room}' if room else 'gpus=0' if gpus and not total_gpus else 'cpus=1'}, "
            "or give the --address of a larger cluster."
        )
    return Allocation(workers, wanted.cpus, gpus, min(room // workers, wanted.parallel or room))


def workers_that_fit(nodes: list[Nodes], cpus: int, gpus: float) -> int:
    def on_one(node: Nodes) -> int:
        # A fraction never spans two GPUs.
        by_gpus = int(node.gpus) * math.floor(round(1 / gpus, 6)) if gpus else math.inf
        return int(min(node.cpus // cpus, by_gpus))

    return sum(node.count * on_one(node) for node in nodes)
