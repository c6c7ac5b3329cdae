"""What a cluster has, or may grow to, and how many runs fit in it."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import ray

from drsweep.backends.ray.nodes import live_nodes
from drsweep.config.yaml_file import parse_yaml
from drsweep.errors import InputError
from drsweep.options import Json
from drsweep.runs.spec import Allocation, Site

if TYPE_CHECKING:
    from drsweep.config.sweep_file import Resources

_MOST_NODES = 1000  # KubeRay's default is two billion


@dataclass(frozen=True)
class NodeGroup:
    count: int
    cpus: float
    gpus: float


def present_nodes(unusable: Iterable[Site] = ()) -> list[NodeGroup]:
    """The nodes that are there now, less these GPUs."""
    lost = Counter(site.node_id for site in unusable)
    return [NodeGroup(1, node.cpus, (node.gpus or 0) - lost[node.id]) for node in live_nodes()]


def possible_nodes() -> list[NodeGroup]:
    """What the autoscaler may start, with the head. Empty for a cluster of a fixed size."""
    config = autoscaler_config()
    return nodes_allowed_by(config) if config else []


def usable_nodes() -> list[NodeGroup]:
    return possible_nodes() or present_nodes()


def nodes_allowed_by(config: Json) -> list[NodeGroup]:
    most, nodes = min(config.get("max_workers", _MOST_NODES), _MOST_NODES), []
    for name, kind in config["available_node_types"].items():
        count = 1 if name == config["head_node_type"] else min(kind.get("max_workers", most), most)
        resources = kind.get("resources", {})
        nodes.append(NodeGroup(count, resources.get("CPU", 0), resources.get("GPU", 0)))
    return nodes


def allocate(
    wanted: "Resources",
    nodes: list[NodeGroup],
    shrink: bool = False,
    runs_per_gpu: Callable[[], int] = lambda: 1,
) -> Allocation:
    """With `shrink`, a run takes the workers that there are instead of being refused."""
    total_cpus, total_gpus = (sum(n.count * n.cpus for n in nodes), sum(n.count * n.gpus for n in nodes))
    gpus = min(total_gpus, 1) if wanted.gpus is None else wanted.gpus
    if shrink:
        wanted, gpus = replace(wanted, cpus=1), gpus if total_gpus else 0
    if wanted.gpus is None and gpus and wanted.workers == 1:
        gpus = _default_share(wanted, nodes, runs_per_gpu)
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
    parallel = min(room // workers, wanted.parallel or room)
    return Allocation(workers, wanted.cpus, gpus, parallel, wanted.hang_minutes * 60)


def _default_share(wanted: "Resources", nodes: list[NodeGroup], runs_per_gpu: Callable[[], int]) -> float:
    """Ray fills one GPU before it uses the next, so runs share only as far as they can fill them all."""
    with_gpus = [node for node in nodes if node.gpus]
    filled = min(int(node.cpus // wanted.cpus // node.gpus) for node in with_gpus)
    if wanted.parallel:
        filled = min(filled, int(wanted.parallel // sum(node.count * node.gpus for node in with_gpus)))
    sharing = min(filled, runs_per_gpu()) if filled > 1 else 1
    return math.floor(100 / sharing) / 100


def workers_that_fit(nodes: list[NodeGroup], cpus: int, gpus: float) -> int:
    def on_one(node: NodeGroup) -> int:
        return int(min(node.cpus // cpus, gpu_slots([replace(node, count=1)], gpus) if gpus else math.inf))

    return sum(node.count * on_one(node) for node in nodes)


def gpu_slots(nodes: list[NodeGroup], share: float) -> int:
    """How many such shares of a GPU there are. A share never spans two GPUs."""
    return sum(node.count * int(node.gpus) for node in nodes) * math.floor(round(1 / share, 6))


_HEAD = "node:__internal_head__"


_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def autoscaler_config() -> Json | None:
    """In the form of a cluster launcher's file. None for a cluster of a fixed size."""
    context = ray.get_runtime_context()
    port = str(context.gcs_address).rpartition(":")[2]
    if any(node["NodeID"] == context.get_node_id() and _HEAD in node["Resources"] for node in ray.nodes()):
        return _config_on_head(port)
    on_head: Any = ray.remote(num_cpus=0, resources={_HEAD: 0.001})(_config_on_head)
    config: Json | None = ray.get(on_head.remote(port))
    return config


def _config_on_head(gcs_port: str) -> Json | None:
    for process in psutil.process_iter(["cmdline"]):
        options = dict(word.split("=", 1) for word in process.info["cmdline"] or () if "=" in word)
        if options.get("--gcs-address", "").endswith(f":{gcs_port}") and "--autoscaling-config" in options:
            config: Json = parse_yaml(Path(options["--autoscaling-config"]).expanduser().read_bytes())
            return config
    if "RAY_CLUSTER_NAME" in os.environ and _NAMESPACE.exists():
        from ray.autoscaler._private.kuberay.autoscaling_config import AutoscalingConfigProducer

        with suppress(OSError):  # KubeRay lets the head read its RayCluster only if autoscaling is on
            return dict(AutoscalingConfigProducer(os.environ["RAY_CLUSTER_NAME"], _NAMESPACE.read_text())())
    return None
