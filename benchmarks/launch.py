"""The fixed cost of a launch: one tiny run on a local Ray, from the command to its table.

    python -m benchmarks.launch [--repeats 3] [--against CHECKOUT]

The floors are processes that only import torch, or only start and stop a stock Ray. A launch imports torch
twice, in the driver and then in the worker. `--against` adds another version of drsweep. All take turns.
"""

import compileall
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

import drsweep
from benchmarks.timing import ratio, seconds_of_module
from drsweep.backends.ray.local import environment, private_start

HUB = {"sources": [{"name": "phantom", "patients": 20}], "size": 16, "split": {"val": 0.25, "test": 0.25}}
SWEEP = {
    "hub": "hub.yaml",
    "base": {"image_size": 16, "epochs": 1},
    "search": {"strategy": "grid", "axes": {"optimizer.lr": [1e-3]}},
}


def launcher(checkout: Path, folder: Path, *options_of_prepare: str) -> Callable[[], float]:
    """Prepare the hub with the drsweep in `checkout`, and return a function that times a launch on it."""

    def seconds_of(*arguments: object) -> float:
        with (
            chdir(checkout),
            environment({"PYTHONPATH": str(checkout), "DRSWEEP_CACHE": str(folder / "cache")}),
        ):
            return seconds_of_module("drsweep", *arguments)

    def seconds_of_a_launch() -> float:
        shutil.rmtree(folder / "store", ignore_errors=True)
        store = shutil.copytree(folder / "prepared", folder / "store")
        return seconds_of("launch", folder / "tiny.yaml", "--store", store)

    compileall.compile_dir(checkout / "drsweep", quiet=1)  # as installing it does
    folder.mkdir()
    (folder / "hub.yaml").write_text(json.dumps(HUB))
    (folder / "tiny.yaml").write_text(json.dumps(SWEEP))
    seconds_of("prepare", folder / "hub.yaml", "--store", folder / "prepared", *options_of_prepare)
    return seconds_of_a_launch


def seconds_of_code(code: str) -> float:
    return seconds_of_module("timeit", "--number=1", "--repeat=1", code)


def seconds_of_a_stock_ray(folder: Path) -> float:
    with private_start(folder / "home"), environment({"RAY_TMPDIR": str(folder)}):
        return seconds_of_code("import ray; ray.init('local'); ray.shutdown()")


def main(
    repeats: int = 3,
    against: Annotated[Path | None, typer.Option(exists=True, help="A folder that holds `drsweep/`.")] = None,
) -> None:
    for name in ("DRSWEEP_ADDRESS", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # short enough for Ray's sockets
        folder = Path(scratch)
        ways: dict[str, Callable[[], float]] = {
            "launch": launcher(Path(drsweep.__file__).parents[1], folder / "ours", "--address=inline"),
            "Importing torch": partial(seconds_of_code, "import torch"),
            "Starting and stopping a stock Ray": partial(seconds_of_a_stock_ray, folder),
        }
        if against:
            ways[f"The same launch in {against}"] = launcher(against.resolve(), folder / "theirs")
        turns = [{way: seconds() for way, seconds in ways.items()} for _ in range(repeats)]
    times = {way: [turn[way] for turn in turns] for way in ways}
    ours = times.pop("launch")
    print(f"A launch of one tiny run takes {median(ours):.1f} s")
    for way, theirs in times.items():
        print(f"{way}: {median(theirs):.1f} s. The launch takes {ratio(ours, theirs)} that time")


if __name__ == "__main__":
    typer.run(main)
