"""Build hubs of 15,000 and 150,000 rows as `merged` is built, from five phantom sources.

    python -m benchmarks.hub_scale FOLDER

Memory is the peak sum of the proportional set sizes of `drsweep prepare` and all of Ray's processes.
FOLDER keeps the hub files and the store, for `drsweep launch --hub FOLDER/rows-150000.yaml`.
"""

import json
import math
import sys
from pathlib import Path

from benchmarks.usage import usage_of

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


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    times = []
    for rows in (15_000, 150_000):
        arguments = ["prepare", str(hub_file(folder, rows)), "--store", str(folder / "store")]
        seconds, memory = usage_of([sys.executable, "-m", "drsweep", *arguments])
        again, _ = usage_of([sys.executable, "-m", "drsweep", *arguments])
        print(
            f"{rows:,} rows: {seconds:.0f} s, peak {memory / 2**30:.2f} GiB; unchanged, {again:.1f} s",
            flush=True,
        )
        times.append(seconds)
    print(f"10× the rows take {times[1] / times[0]:.1f}× the time")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
