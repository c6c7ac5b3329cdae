"""A grid of CCT runs from the command to the leaderboard, against a bare loop and two Ray scripts.

    python -m benchmarks.grid [--runs 24] [--epochs 30] [--repeats 3] [--against bare_loop ...]

All train the same model on the same phantom photos, which are prepared beforehand. The ways take turns.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import typer

from benchmarks.grid_baselines import BATCH_SIZE, IMAGE_SIZE, WAYS, learning_rates
from benchmarks.timing import ratio, seconds_of_module
from drsweep.hub.load import load_hub
from drsweep.store import open_store
from drsweep.store.hubs import read_hub


def prepare(folder: Path, runs: int, epochs: int) -> None:
    seconds_of_module("drsweep", "prepare", "phantom", "--store", folder / "hub")
    store = open_store(str(folder / "hub"))
    splits = load_hub(store, read_hub(store, store.children("hubs")[0]), IMAGE_SIZE)
    arrays = {
        f"{name}_{part}": getattr(rows, part)
        for name, rows in splits.items()
        for part in ("images", "labels")
    }
    np.savez(folder / "photos.npz", **arrays)
    sweep = {
        "hub": "phantom",
        "base": {"image_size": IMAGE_SIZE, "epochs": epochs, "batch_size": BATCH_SIZE},
        "search": {"strategy": "grid", "axes": {"optimizer.lr": learning_rates(runs)}},
    }
    (folder / "grid.yaml").write_text(json.dumps(sweep))


def main(
    runs: int = 24,
    epochs: int = 30,
    repeats: int = 3,
    against: Annotated[list[str] | None, typer.Option(help="By default all the ways.")] = None,
) -> None:
    times: dict[str, list[float]] = {way: [] for way in ("drsweep", *(against or WAYS))}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["DRSWEEP_CACHE"] = str(folder / "cache")
        prepare(folder, runs, epochs)
        for repeat in range(repeats):
            store = shutil.copytree(folder / "hub", folder / f"store-{repeat}")
            for way, taken in times.items():
                launch = ("drsweep", "launch", folder / "grid.yaml", "--store", store)
                other = ("benchmarks.grid_baselines", way, folder / "photos.npz", runs, epochs)
                taken.append(seconds_of_module(*(launch if way == "drsweep" else other)))
                print(f"{way}: {taken[-1]:.1f} s", file=sys.stderr, flush=True)
    ours = times.pop("drsweep")
    print(f"{runs} runs of {epochs} epochs take drsweep {median(ours):.0f} s")
    for way, theirs in times.items():
        verdict = (
            f"takes {ratio(ours, theirs)} its time"
            if way == "bare_loop"
            else f"is {ratio(theirs, ours)} as fast"
        )
        print(f"{way}: {median(theirs):.0f} s. drsweep {verdict}")


if __name__ == "__main__":
    typer.run(main)
