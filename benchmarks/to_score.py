"""From the command to a validation score on RetinaMNIST, against an expert's Optuna and ASHA script.

    python -m benchmarks.to_score DATA [--seeds 5] [--seconds 60] [--epochs 30]

Both search the axes of the bundled `cct` sweep from its base, on photos that are prepared beforehand. The
script runs first, for `--seconds` with each seed. The score to reach is the median of its best QWKs, so that
nobody chooses it. drsweep then runs with each seed until an epoch reaches that score, or for twice as long.
"""

import math
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median, median_low
from typing import Any

import typer

from benchmarks import expert
from benchmarks.timing import seconds_of_call, seconds_of_module
from drsweep.config.bundled import bundled_files
from drsweep.config.yaml_file import read_mapping
from drsweep.dotted import flatten

SWEEP = read_mapping(bundled_files("search_spaces")["cct"])


def expert_script(log: str, seed: int, epochs: int, deadline: float, photos: str) -> None:
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray reads it at import
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    class Log(tune.Callback):
        def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any) -> None:
            _note(log, result["qwk"])

    axes = SWEEP["search"]["axes"]
    space = {
        key: tune.choice(axis) if isinstance(axis, list) else tune.loguniform(axis["low"], axis["high"])
        for key, axis in axes.items()
    }
    base = flatten(SWEEP["base"])
    expert.search(
        photos,
        {"epochs": epochs},
        space,
        [Log()],
        search_alg=OptunaSearch(points_to_evaluate=[{key: base[key] for key in axes}], seed=seed),
        scheduler=ASHAScheduler(max_t=epochs, grace_period=1, reduction_factor=4),
        num_samples=-1,
        max_concurrent_trials=len(os.sched_getaffinity(0)),
        deadline=deadline,
    )


def our_search(
    log: str, seed: int, epochs: int, deadline: float, store: str, data: str, target: float
) -> None:
    import drsweep
    from drsweep.errors import DrsweepError
    from drsweep.scheduling.coordinator import Coordinator

    on_epoch = Coordinator.on_epoch

    def watched(coordinator: Coordinator, run: str, curve: Any) -> bool:
        _note(log, best := max(filter(None, curve), default=0))
        if best >= target or time.time() > deadline:
            coordinator.halt.request("the benchmark")
        return on_epoch(coordinator, run, curve)

    Coordinator.on_epoch = watched  # type: ignore[assignment, method-assign]
    changes = {"base.epochs": epochs, "search.seed": seed, "search.trials": 10_000}
    with suppress(DrsweepError):
        drsweep.launch("cct", hub="retinamnist", store=store, data=data, set=changes)


def _note(log: str, score: float) -> None:
    with Path(log).open("a") as file:
        print(time.time(), score, file=file)


def _timeline(
    way: str, log: Path, seed: int, epochs: int, seconds: float, *more: Any
) -> list[tuple[float, float]]:
    """Run one search, and return each epoch's score after its seconds from the start of the process."""
    started = time.time()
    seconds_of_call("benchmarks.to_score", way, str(log), seed, epochs, started + seconds, *more)
    lines = (line.split() for line in log.read_text().splitlines())
    return [
        (float(when) - started, float(score)) for when, score in lines if float(when) <= started + seconds
    ]


def main(data: Path, seeds: int = 5, seconds: float = 60, epochs: int = 30) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, inline = Path(scratch), ("--address", "inline")
        os.environ["DRSWEEP_CACHE"] = str(folder / "cache")
        seconds_of_module(
            "drsweep", "prepare", "retinamnist", "--data", data, "--store", folder / "hub", *inline
        )
        expert.save_photos(
            folder / "hub", SWEEP["search"]["axes"]["image_size"], photos := folder / "photos.npz"
        )
        theirs = [
            _timeline("expert_script", folder / f"theirs-{seed}", seed, epochs, seconds, str(photos))
            for seed in range(seeds)
        ]
        target, ours = median_low(max(score for _, score in line) for line in theirs), []
        for seed in range(seeds):
            more = str(shutil.copytree(folder / "hub", folder / f"store-{seed}")), str(data), target
            ours.append(_timeline("our_search", folder / f"ours-{seed}", seed, epochs, 2 * seconds, *more))
    print(f"Seconds to a validation QWK of {target:.3f}, for each seed (inf: not reached):")
    medians = []
    for name, lines in (("the expert's script", theirs), ("drsweep", ours)):
        times = [min((when for when, score in line if score >= target), default=math.inf) for line in lines]
        first = median(min(when for when, score in line if score) for line in lines)
        listed = ", ".join(f"{each:.0f}" for each in times)
        print(f"  {name}: {listed}. Its first score came after {first:.0f} s")
        medians.append(median(times))
    print(f"By the medians, drsweep is {medians[0] / medians[1]:.2f}× as fast")


if __name__ == "__main__":
    typer.run(main)
