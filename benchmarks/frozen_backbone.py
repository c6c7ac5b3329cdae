"""20 linear heads on one frozen backbone against 1, each from the command to the leaderboard.

    python -m benchmarks.frozen_backbone DATA

DATA is the folder that holds RetinaMNIST. The hub and the weights are in the store before the clock starts,
and each launch has an empty cache. The backbone's weights are random, which costs as much as any.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch

from drsweep.execution.pretrained import store_pretrained
from drsweep.models.zoo import Timm
from drsweep.options import Json
from drsweep.store import open_store

MODEL: Json = {"backbone": "resnet18", "weights": "weights.pt", "frozen": True}


def seconds_of(folder: Path, *arguments: str) -> float:
    command = [sys.executable, "-m", "drsweep", *arguments, "--store", str(folder / "store")]
    started = time.perf_counter()
    environment = os.environ | {"DRSWEEP_CACHE": tempfile.mkdtemp(dir=folder)}
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def sweep_file(folder: Path, runs: int) -> str:
    rates = [1e-3 * 1.2**run for run in range(runs)]
    sweep = {
        "hub": "retinamnist",
        "seeds": [runs],  # so that neither sweep finds the other's run in the store
        "base": {"image_size": 128, "epochs": 20, "batch_size": 64, "model": {"name": "timm", **MODEL}},
        "search": {"strategy": "grid", "axes": {"optimizer.lr": rates}},
    }
    (file := folder / f"heads-{runs}.yaml").write_text(json.dumps(sweep))
    return str(file)


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save(timm.create_model(MODEL["backbone"]).state_dict(), folder / MODEL["weights"])
        store_pretrained(Timm(**MODEL), open_store(str(folder / "store")), folder)
        seconds_of(folder, "prepare", "retinamnist", "--data", data)
        one, twenty = (seconds_of(folder, "launch", sweep_file(folder, n), "--data", data) for n in (1, 20))
    print(f"20 runs take {twenty / one:.2f}× the time of 1: {twenty:.1f} s against {one:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1])
