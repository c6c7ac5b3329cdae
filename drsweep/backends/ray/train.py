"""Training one run on several workers, through Ray Train.

Only the workers import torch. `TorchTrainer` would import it in the trial and in Train's controller
too, and its rendezvous would listen on every interface; so the process group is set up here.
"""

import ipaddress
import logging
import os
import socket
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from drsweep.backends.base import T
from drsweep.backends.ray.cluster import log_to_dashboard
from drsweep.backends.ray.watch import this_site, watched
from drsweep.runs.spec import Allocation, Outcome, Report, RunSpec

if TYPE_CHECKING:
    import torch

_PEER_TIMEOUT = timedelta(minutes=30)  # a peer may be filling its node's cache


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs


class _SharedGpusConfig(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def train_on_workers(spec: RunSpec, allocation: Allocation, report: Report) -> Outcome:
    """Raises RuntimeError if a worker raises or dies. The others then raise too, so the two look alike."""
    scaling = ray.train.ScalingConfig(
        num_workers=allocation.workers,
        use_gpu=allocation.gpus > 0,
        resources_per_worker={"CPU": allocation.cpus},
    )
    return _run_on_workers(partial(_train, spec, allocation, report), scaling, spec.title)


def run_on_a_free_pair(task: Callable[["torch.device"], T], use_gpu: bool) -> T | None:
    """Run a task on two workers, on two nodes where that is possible. Return None if two are not free."""
    free = ray.available_resources()
    if free.get("CPU", 0) < 2 or (use_gpu and free.get("GPU", 0) < 2):
        return None
    for name in ("ray.train", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    scaling = ray.train.ScalingConfig(
        num_workers=2, use_gpu=use_gpu, resources_per_worker={"CPU": 1}, placement_strategy="SPREAD"
    )
    return _run_on_workers(task, scaling, "drsweep doctor")


def _run_on_workers(task: Callable[["torch.device"], T], scaling: ray.train.ScalingConfig, name: str) -> T:
    with tempfile.TemporaryDirectory(prefix="drsweep-train-") as scratch:
        trainer = DataParallelTrainer(
            partial(_run_as_one_worker, task),
            backend_config=_SharedGpusConfig(),
            scaling_config=scaling,
            run_config=ray.train.RunConfig(name=name, storage_path=scratch),
        )
        try:
            result: T = trainer.fit().return_value  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            raise RuntimeError(str(error)) from None
    return result


def _train(spec: RunSpec, allocation: Allocation, report: Report, device: "torch.device") -> Outcome:
    from drsweep.runs.worker import train

    gpu_index = device.index if device.type == "cuda" else None
    with watched(spec.run, allocation, gpu_index):
        return replace(train(spec, allocation, report, device), site=this_site(gpu_index))


def _run_as_one_worker(task: Callable[["torch.device"], T]) -> T:
    import torch
    import torch.distributed as dist
    from ray.train.torch import get_device

    log_to_dashboard()
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    context, host = ray.train.get_context(), ray.util.get_node_ip_address()
    rank, workers = context.get_world_rank(), context.get_world_size()
    _keep_to_interface_of(host)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=_rendezvous(host, rank, workers),
        rank=rank,
        world_size=workers,
        timeout=_PEER_TIMEOUT,
    )
    result = task(device)
    dist.destroy_process_group()
    return result


def _rendezvous(host: str, rank: int, workers: int) -> Any:
    from torch._C._distributed_c10d import FileStore, TCPStore

    if ipaddress.ip_address(host).is_loopback:
        # All are on this machine, and a TCPStore would ask a DNS server for the name of its address.
        file = Path(tempfile.gettempdir(), f"drsweep-rendezvous-{uuid.uuid4().hex}")
        return FileStore(broadcast_from_rank_zero(str(file)), workers)
    listener = (
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]) if rank == 0 else None
    )
    leader, port = broadcast_from_rank_zero(listener and listener.getsockname()[:2])
    return TCPStore(
        leader, port, workers, rank == 0, master_listen_fd=listener.detach() if listener else None
    )


def _keep_to_interface_of(host: str) -> None:
    """Left alone, gloo and NCCL listen wherever the host's name points."""
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
