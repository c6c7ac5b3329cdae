"""Checking that every node of a cluster sees the same store and data as the driver."""

import socket
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from drsweep.errors import InputError
from drsweep.store import Store, StoreError, open_store


def check_shared(store: Store, data: str | None, future_worker: dict[str, float] | None = None) -> None:
    """`future_worker` is the resources of one that the autoscaler must first start, to ask it too."""
    if not ray.is_initialized():
        return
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
