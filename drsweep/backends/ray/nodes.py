"""Running a task on every node, and checking that all see the driver's store and datasets."""

import socket
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from drsweep.backends.base import Node, T
from drsweep.errors import InputError
from drsweep.store import Store, StoreError, open_store


def on_each_node(
    task: Callable[[Node], T], timeout: float = 300, only_with_gpus: bool = False
) -> dict[Node, T | Exception]:
    """Run a task on every node, in a process of its own that sees all of the node's GPUs."""
    remote: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(lambda node: task(node))
    asked = {
        node: remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote(
            node
        )
        for node in live_nodes()
        if node.gpus or not only_with_gpus
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=timeout)
    answers: dict[Node, T | Exception] = {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer, timeout=0.5)
        except (RayError, TimeoutError) as error:
            ray.cancel(answer, force=True)
            answers[node] = error
    return answers


def live_nodes() -> list[Node]:
    return [
        Node(
            f"{node['NodeManagerHostname']} {node['NodeID'][:6]}",  # nodes on one machine share its name
            node["Resources"].get("CPU", 0),
            int(node["Resources"].get("GPU", 0)),
            node["NodeID"],
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def check_shared(store: Store, data: str | None, future_worker: dict[str, float] | None = None) -> None:
    """`future_worker` is the resources of one that the autoscaler must first start, to ask it too."""
    here = ray.get_runtime_context().get_node_id()
    placements: list[dict[str, Any]] = [
        {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)}
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    if future_worker:
        placements.append(future_worker)
    if not placements:
        return
    raw = open_store(data) if data else None
    with store.probe() as probe:
        look, listing = ray.remote(_problem_here), raw.children() if raw else []
        problems = ray.get([look.options(**where).remote(store, probe, raw, listing) for where in placements])
    if problem := next(filter(None, problems), None):
        raise InputError(problem)


def _problem_here(store: Store, probe: str, raw: Store | None, listing: list[str]) -> str | None:
    node = f"The node {socket.gethostname()}"
    remedy = "Use an s3:// prefix that its AWS settings reach, or a folder on a shared file system."
    try:
        if not store.exists(probe):
            return f"{node} cannot see the store {store}. {remedy}"
        if raw and raw.children() != listing:
            return f"{node} cannot see the data in {raw}. {remedy}"
    except StoreError as error:
        return f"{node} cannot reach {error} {remedy}"
    return None
