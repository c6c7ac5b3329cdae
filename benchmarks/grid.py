"""A grid of CCT runs from the command to the leaderboard, against an expert's Ray script and a bare loop.

    python -m benchmarks.grid [--runs 24] [--epochs 30] [--repeats 1]

All train the same model on the same phantom photos, which are prepared beforehand. The ways take turns, each
in a process of its own.
"""

import json
import os
import shutil
import tempfile
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import typer

from benchmarks import expert
from benchmarks.timing import ratio, seconds_of_call, seconds_of_module

CORES = 2
BASE = {"image_size": 16, "batch_size": 256, "loss": "cross_entropy", "optimizer": "adam"}


def expert_script(photos: str, base: dict[str, Any], rates: list[float]) -> None:
    expert.search(photos, base, {"optimizer.lr": {"grid_search": rates}})


def bare_loop(photos: str, base: dict[str, Any], rates: list[float]) -> None:
    """The limit: drsweep's own loop, one process a core, data in memory, no Ray, nothing saved."""
    with get_context("spawn").Pool(CORES) as pool:
        pool.map(partial(_train_bare, photos, base), rates, chunksize=1)


def _train_bare(photos: str, base: dict[str, Any], lr: float) -> None:
    import torch

    from drsweep.classes import DR_GRADES
    from drsweep.training.config import RunConfig
    from drsweep.training.optimizers import Adam
    from drsweep.training.trainer import Data, Photos, Trainer

    torch.set_num_threads(1)
    arrays, size = np.load(photos), base["image_size"]
    train, val = (
        Photos(arrays[f"{split}_{size}"], labels, np.arange(len(labels)).astype(str))
        for split in ("train", "val")
        for labels in [arrays[f"{split}_labels"]]
    )
    config = RunConfig(size, base["epochs"], base["batch_size"], optimizer=Adam(lr=lr))
    trainer = Trainer(config, Data(train, val, val, DR_GRADES), 0, "qwk", torch.device("cpu"))
    while not trainer.finished:
        trainer.run_epoch()


def main(runs: int = 24, epochs: int = 30, repeats: int = 1) -> None:
    base, rates = BASE | {"epochs": epochs}, [float(f"{rate:.3g}") for rate in np.geomspace(2e-4, 3e-3, runs)]
    ours, experts, bare = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["DRSWEEP_CACHE"] = str(folder / "cache")
        seconds_of_module("drsweep", "prepare", "phantom", "--store", folder / "hub", "--address", "inline")
        expert.save_photos(folder / "hub", [16], photos := folder / "photos.npz")
        sweep = {
            "hub": "phantom",
            "base": base,
            "search": {"strategy": "grid", "axes": {"optimizer.lr": rates}},
        }
        (folder / "grid.yaml").write_text(json.dumps(sweep))
        for repeat in range(repeats):
            store = shutil.copytree(folder / "hub", folder / f"store-{repeat}")
            ours.append(seconds_of_module("drsweep", "launch", folder / "grid.yaml", "--store", store))
            experts.append(seconds_of_call("benchmarks.grid", "expert_script", str(photos), base, rates))
            bare.append(seconds_of_call("benchmarks.grid", "bare_loop", str(photos), base, rates))
    print(f"{runs} runs of {epochs} epochs take drsweep {median(ours):.0f} s")
    print(f"The expert's script: {median(experts):.0f} s. drsweep is {ratio(experts, ours)} as fast")
    print(f"The bare loop: {median(bare):.0f} s. drsweep takes {ratio(ours, bare)} its time")


if __name__ == "__main__":
    typer.run(main)
