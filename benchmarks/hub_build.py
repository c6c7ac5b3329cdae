"""Time the build of a hub of full-size photos, with this checkout and with another.

    python -m benchmarks.hub_build DATA_FOLDER OTHER_CHECKOUT [--photos 150]

The photos are IDRiD's, scaled to 4288×2848 if they are smaller. `crop` is the quickest recipe, so it shows
the cost of finding copies at its largest. Memory is measured by `usage.py`.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import cv2

from benchmarks.usage import usage_of

FULL_SIZE = (4288, 2848)


def write_photos(data: Path, folder: Path, count: int) -> None:
    for number, path in enumerate(sorted(data.glob("**/1. Original Images/a. Training Set/*.jpg"))[:count]):
        (target := folder / str(number % 5)).mkdir(parents=True, exist_ok=True)
        photo = cv2.imread(str(path))
        assert photo is not None, f"{path} cannot be read"
        cv2.imwrite(str(target / path.name), cv2.resize(photo, FULL_SIZE), [cv2.IMWRITE_JPEG_QUALITY, 60])


def main(data: Path, checkouts: list[Path], count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(data, Path(scratch, "photos"), count)
        os.chdir(scratch)  # or Python would find the checkout in the working folder first
        Path("hub.yaml").write_text("sources: [{name: folders, path: photos}]\nrecipe: crop\nsize: 224\n")
        times = []
        for number, checkout in enumerate(checkouts):
            os.environ["PYTHONPATH"] = str(checkout)
            command = [sys.executable, "-m", "drsweep", "prepare", "hub.yaml", "--store", f"store-{number}"]
            seconds, memory = usage_of(command)
            print(f"{checkout}: {seconds:.1f} s, peak {memory / 2**30:.2f} GiB", flush=True)
            times.append(seconds)
    print(f"This checkout takes {times[0] / times[1]:.2f}× the time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--photos", type=int, default=150)
    arguments = parser.parse_args()
    main(arguments.data.resolve(), [Path(__file__).parents[1], arguments.other.resolve()], arguments.photos)
