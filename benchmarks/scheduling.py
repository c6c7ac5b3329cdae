"""What scheduling costs: sweeps of trials that train almost nothing, and of ten times as many.

    python -m benchmarks.scheduling [--trials 20] [--repeats 2]

A trial is one step of a tiny network, with all the bookkeeping of a real one. The driver's own CPU time for
each further trial bounds how many workers it can keep busy.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import typer

from benchmarks.timing import ratio
from drsweep.backends.ray.cluster import connect
from drsweep.commands.launch import launch
from drsweep.commands.prepare import prepare
from drsweep.progress import Progress

HUB = {"sources": [{"name": "phantom", "patients": 20}], "size": 8, "split": {"val": 0.25, "test": 0.25}}
BASE = {"image_size": 4, "epochs": 1, "model": {"name": "mlp", "depth": 1, "width": 4}}


def wall_and_driver_seconds(folder: Path, trials: int, turn: int) -> tuple[float, float]:
    rates = [1e-3 * (1 + number / 1e4) for number in range(trials)]
    search = {"strategy": "grid", "axes": {"optimizer.lr": rates}}
    seed = trials + turn  # so that no sweep finds another's runs in the store
    document = {"name": f"of-{seed}", "hub": "hub.yaml", "seeds": [seed], "base": BASE, "search": search}
    (folder / "sweep.yaml").write_text(json.dumps(document))
    wall, driver = time.perf_counter(), time.process_time()
    launch(folder / "sweep.yaml", store=folder / "store")
    return time.perf_counter() - wall, time.process_time() - driver


def main(trials: int = 20, repeats: int = 2) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["DRSWEEP_CACHE"] = str(folder / "cache")
        (folder / "hub.yaml").write_text(json.dumps(HUB))
        prepare(folder / "hub.yaml", store=folder / "store", address="inline")
        with connect(None, Progress()):
            wall_and_driver_seconds(folder, 1, 0)  # imports Tune
            turns = [
                (
                    *wall_and_driver_seconds(folder, trials, turn),
                    *wall_and_driver_seconds(folder, 10 * trials, turn),
                )
                for turn in range(repeats)
            ]
    few, few_driver, many, many_driver = zip(*turns, strict=True)
    each = (median(many_driver) - median(few_driver)) / (9 * trials)
    print(f"{trials:,} trials: {median(few):.1f} s")
    print(f"{10 * trials:,} trials: {median(many):.1f} s, {ratio(many, few)} the time")
    print(f"A trial costs the driver {each * 1000:.0f} ms of CPU: runs of 10 s fill {10 / each:.0f} workers")


if __name__ == "__main__":
    typer.run(main)
