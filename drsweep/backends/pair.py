"""Running a task in two processes on this machine that torch.distributed joins, without Ray.

`torch.multiprocessing.spawn` would run the user's script again in each.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from drsweep.backends.base import T

_TIMEOUT = timedelta(minutes=2)


def run_in_two_processes(task: Callable[[torch.device], T], use_gpu: bool) -> T:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    settings = {
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory(prefix="drsweep-pair-") as scratch, ExitStack() as on_exit:
        folder, processes = Path(scratch), []
        (folder / "task").write_bytes(pickle.dumps((task, use_gpu)))
        for rank in range(2):
            with (folder / f"log-{rank}").open("wb") as log:
                command = [sys.executable, "-m", __name__, scratch, str(rank)]
                process = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
            on_exit.callback(process.wait)
            on_exit.callback(process.kill)
            processes.append(process)
        while (codes := [process.poll() for process in processes]) != [0, 0]:
            for rank, code in enumerate(codes):
                if code:
                    raise RuntimeError(
                        f"Exit code {code}.\n{(folder / f'log-{rank}').read_text(errors='replace')}"
                    )
            time.sleep(0.1)
        result: T = pickle.loads((folder / "result-0").read_bytes())
    return result


def _run_as_one(folder: Path, rank: int) -> None:
    task, use_gpu = pickle.loads((folder / "task").read_bytes())
    device = torch.device("cuda", rank) if use_gpu else torch.device("cpu")
    if use_gpu:
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    rendezvous = (folder / "rendezvous").as_uri()
    dist.init_process_group("nccl" if use_gpu else "gloo", rendezvous, _TIMEOUT, world_size=2, rank=rank)
    (folder / f"result-{rank}").write_bytes(pickle.dumps(task(device)))
    dist.destroy_process_group()


if __name__ == "__main__":
    _run_as_one(Path(sys.argv[1]), int(sys.argv[2]))
