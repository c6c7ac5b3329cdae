"""A launch on a real Ray that believes it has three GPUs. Its workers train on the CPU, or fail as told."""

import os
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import drsweep
from drsweep.backends.ray.local import private_start


def mock_the_gpus() -> None:
    """Runs in each worker process as it starts."""
    import torch

    from drsweep.runs import worker
    from drsweep.runs.spec import gpu_id
    from drsweep.training import devices

    real_step, cpu = devices._small_step, torch.device("cpu")

    def step(device: torch.device) -> torch.Tensor:
        if device.type == "cuda" and gpu_id(device.index) == "0":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return real_step(cpu)

    def train(*arguments: Any) -> Any:
        if gpu_id(0) == "1":
            raise torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered")
        return worker.train(arguments[0], arguments[1], arguments[2], cpu)

    patch.object(devices, "_small_step", step).start()
    patch.object(worker, "train_alone", train).start()


if __name__ == "__main__":
    sweep, store = sys.argv[1:]
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    with private_start(Path(sweep).with_name("home")):
        import ray

        hook = {"worker_process_setup_hook": "benchmarks.faults.mock_gpus.mock_the_gpus"}
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=3,
            include_dashboard=False,
            log_to_driver=False,
            runtime_env=hook,
            _temp_dir=str(Path(sweep).with_name("ray")),
        )
    changes = {"search.axes.model.kernel": [1, 2, 3], "base.epochs": 2, "resources.gpus": 1}
    drsweep.launch(sweep, store=store, set=changes)
