"""What a cluster has, or may grow to, and how many runs fit in it."""

import math
from dataclasses import dataclass, replace

import ray

from drsweep.config.sweep_file import Resources
from drsweep.errors import InputError
from drsweep.execution.autoscaling import autoscaler_config
from drsweep.execution.job import Allocation
from drsweep.options import Json

_MOST_NODES = 1000  # KubeRay's default is two billion


@dataclass(frozen=True)
class Nodes:
    count: int
    cpus: float
    gpus: float


def present_nodes() -> list[Nodes]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Nodes(1, node.get("CPU", 0), node.get("GPU", 0)) for node in resources]


def possible_nodes() -> list[Nodes]:
    """What the autoscaler may start, with the head. Empty for a cluster of a fixed size."""
    config = autoscaler_config()
    return nodes_allowed_by(config) if config else []


def nodes_allowed_by(config: Json) -> list[Nodes]:
    most, nodes = min(config.get("max_workers", _MOST_NODES), _MOST_NODES), []
    for name, kind in config["available_node_types"].items():
        count = 1 if name == config["head_node_type"] else min(kind.get("max_workers", most), most)
        resources = kind.get("resources", {})
        nodes.append(Nodes(count, resources.get("CPU", 0), resources.get("GPU", 0)))
    return nodes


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
