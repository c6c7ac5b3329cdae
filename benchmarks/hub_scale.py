"""Build hubs of 15,000 and 150,000 rows as `merged` is built, from five phantom sources.

    python -m benchmarks.hub_scale FOLDER

Memory is the peak sum of the proportional set sizes of `drsweep prepare` and all of Ray's processes.
FOLDER keeps the hub files and the store, for `drsweep launch --hub FOLDER/rows-150000.yaml`.
"""

import json
import math
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROWS_PER_PHOTO = 0.8 * 13 + 0.2
SOURCES = 5


def hub_file(folder: Path, rows: int) -> Path:
    patients = math.ceil(rows / ROWS_PER_PHOTO / 2 / SOURCES) + 1
    sources = [
        {"name": "phantom", "alias": f"clinic{seed}", "seed": seed, "patients": patients, "photo_size": 64}
        for seed in range(rows, rows + SOURCES)
    ]
    path = folder / f"rows-{rows}.yaml"
    path.write_text(json.dumps({"sources": sources, "recipe": "cctnet", "size": 64, "augment": "cctnet12"}))
    return path


def seconds_and_peak_memory(command: list[str]) -> tuple[float, float]:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command)
    while True:
        used = 0
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                used += member.memory_full_info().pss
        peak = max(peak, used)
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(timeout=1):
                raise subprocess.CalledProcessError(code, command)
            return time.perf_counter() - start, peak / 2**30


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    times = []
    for rows in (15_000, 150_000):
        arguments = ["prepare", str(hub_file(folder, rows)), "--store", str(folder / "store")]
        seconds, memory = seconds_and_peak_memory([sys.executable, "-m", "drsweep", *arguments])
        again, _ = seconds_and_peak_memory([sys.executable, "-m", "drsweep", *arguments])
        print(f"{rows:,} rows: {seconds:.0f} s, peak {memory:.2f} GiB; unchanged, {again:.1f} s", flush=True)
        times.append(seconds)
    print(f"10× the rows take {times[1] / times[0]:.1f}× the time")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
