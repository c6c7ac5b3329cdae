"""How long `drsweep leaderboard` takes, from the process's start, as a sweep grows.

    TMPDIR=/dev/shm python -m benchmarks.leaderboard

Each sweep is a search over 13 axes with one run a trial, which is the most trials that so many runs can
make. Its runs are copies of a dozen simulated ones, each under its own id and with its own config.
The largest has 300,000 files, which take minutes to write and delete unless TMPDIR is in memory.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from drsweep.digest import digest
from drsweep.store import open_store
from drsweep.store.keys import run_key
from drsweep.store.runs import find_run
from drsweep.store.sweeps import Trial
from tests.results import factory

REPEATS = 3


def full_size(trial: Trial) -> Trial:
    """With a curve of 100 epochs and notes on 13 axes, as a real trial's record has."""
    notes = {
        kind: {f"axis_{i}": each["optimizer.lr"] for i in range(13)} for kind, each in trial.drawn.items()
    }
    return trial.model_copy(update={"curve": trial.curve * 25, "drawn": notes})


def write_sweep(folder: Path, runs: int, photos: int) -> None:
    """Past the store's interface, whose care to sync each file would take minutes."""
    store, hubs = open_store(str(folder)), [factory.Hub(photos=photos)]
    models = factory.search(store, "models", trials=15, hubs=hubs).trials
    models = [(trial, find_run(store, trial.runs[0])) for trial in models if trial.status == "completed"]
    models = [(full_size(trial), run) for trial, run in models]
    revision = factory.Sweep(store, "timed", hubs=hubs).revision
    (folder / revision.key("trials")).mkdir()
    for number in range(runs):
        trial, model = models[number % len(models)]
        config = trial.config | {"optimizer": trial.config["optimizer"] | {"lr": 1e-4 * (1 + number / runs)}}
        run = model.model_copy(update={"id": digest(config), "config": config})
        trial = trial.model_copy(update={"number": number, "config": config, "runs": (run.id,)})
        predictions = folder / run.file("predictions.parquet")
        predictions.parent.mkdir(parents=True)
        predictions.hardlink_to(folder / model.file("predictions.parquet"))
        (folder / run_key(run.id)).write_text(run.model_dump_json())
        (folder / revision.key(f"trials/{number:06}.json")).write_text(trial.model_dump_json())


def seconds(folder: Path) -> float:
    command = [sys.executable, "-m", "drsweep", "leaderboard", "timed", "--top", "20", "--store", str(folder)]
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, nargs="+", default=[12, 1_000, 10_000, 100_000])
    parser.add_argument("--photos", type=int, default=2_000, help="in the validation split")
    arguments = parser.parse_args()
    print("   runs  seconds  ratio to the line above")
    previous = None
    for runs in arguments.runs:
        with tempfile.TemporaryDirectory() as folder:
            write_sweep(Path(folder), runs, arguments.photos)
            taken = seconds(Path(folder))
            print(f"{runs:7,}  {taken:7.2f}" + (f"  {taken / previous:.1f}" if previous else ""), flush=True)
        previous = taken


if __name__ == "__main__":
    main()
