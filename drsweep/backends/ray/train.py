"""Training one run on several workers, through Ray Train.

Only the workers import torch. `TorchTrainer` would import it in the trial and in Train's controller
too, and its rendezvous would listen on every interface; so the process group is set up here.
"""

import ipaddress
import os
import socket
import tempfile
import uuid
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from drsweep.backends.ray.cluster import log_to_dashboard
from drsweep.runs.spec import Allocation, Outcome, Report, RunSpec, crash

_PEER_TIMEOUT = timedelta(minutes=30)  # a peer may be filling its node's cache


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs


class _SharedGpusConfig(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def train_on_workers(spec: RunSpec, allocation: Allocation, report: Report) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="drsweep-train-") as scratch:
        trainer = DataParallelTrainer(
            partial(_train_as_one_worker, spec, allocation, report),
            backend_config=_SharedGpusConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=allocation.gpus > 0,
                resources_per_worker={"CPU": allocation.cpus},
            ),
            run_config=ray.train.RunConfig(name=spec.title, storage_path=scratch),
        )
        try:
            outcome: Outcome = trainer.fit().return_value  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            # When a peer dies the others raise too, so a crash and a lost node look alike.
            return crash(str(error), worker_died=True)
    return outcome


def _train_as_one_worker(spec: RunSpec, allocation: Allocation, report: Report) -> Outcome:
    import torch
    import torch.distributed as dist
    from ray.train.torch import get_device

    from drsweep.runs.worker import train

    log_to_dashboard()
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    rank, host = ray.train.get_context().get_world_rank(), ray.util.get_node_ip_address()
    _keep_to_interface_of(host)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=_rendezvous(host, rank, allocation.workers),
        rank=rank,
        world_size=allocation.workers,
        timeout=_PEER_TIMEOUT,
    )
    outcome = train(spec, allocation, report, device)
    dist.destroy_process_group()
    return outcome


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
