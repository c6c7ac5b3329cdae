"""20 linear heads on one frozen backbone against 1, each from the command to the leaderboard.

    python -m benchmarks.frozen_backbone DATA

DATA is the folder that holds RetinaMNIST. The hub and the weights are in the store before the clock starts,
and each launch has an empty cache. The backbone's weights are random, which costs as much as any.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import timm
import torch

from benchmarks.timing import ratio, seconds_of_module
from drsweep.models.zoo import Timm
from drsweep.options import Json
from drsweep.runs.pretrained import store_pretrained
from drsweep.store import open_store

REPEATS = 3
MODEL: Json = {"backbone": "resnet18", "weights": "weights.pt", "frozen": True}


def seconds_of_launch(folder: Path, runs: int) -> float:
    sweep = {
        "hub": "retinamnist",
        "base": {"image_size": 128, "epochs": 20, "batch_size": 64, "model": {"name": "timm", **MODEL}},
        "search": {"strategy": "grid", "axes": {"optimizer.lr": [1e-3 * 1.2**run for run in range(runs)]}},
    }
    (folder / "heads.yaml").write_text(json.dumps(sweep))
    with tempfile.TemporaryDirectory() as fresh:
        os.environ["DRSWEEP_CACHE"] = f"{fresh}/cache"
        store = shutil.copytree(folder / "store", f"{fresh}/store")
        return seconds_of_module("drsweep", "launch", folder / "heads.yaml", "--store", store)


def main(data: str) -> None:
    os.environ["DRSWEEP_DATA"] = data
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save(timm.create_model(MODEL["backbone"]).state_dict(), folder / MODEL["weights"])
        store_pretrained(Timm(**MODEL), open_store(str(folder / "store")), folder)
        seconds_of_module("drsweep", "prepare", "retinamnist", "--store", folder / "store")
        turns = [(seconds_of_launch(folder, 1), seconds_of_launch(folder, 20)) for _ in range(REPEATS)]
    one, twenty = zip(*turns, strict=True)
    print(
        f"20 runs take {ratio(twenty, one)} the time of 1: {median(twenty):.1f} s against {median(one):.1f} s"
    )


if __name__ == "__main__":
    main(sys.argv[1])
