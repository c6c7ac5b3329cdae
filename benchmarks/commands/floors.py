"""The least that each command has to do, without drsweep: `python floors.py FUNCTION`.

Each function imports only the libraries that its work cannot do without, and checks and prints nothing.
Photos are decoded on all cores.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

STORE = Path(os.environ.get("DRSWEEP_STORE", ""))
HUB_SIDE, MODEL_SIDE = 64, 32


def store_photos() -> None:
    Path("photos.bin").write_bytes(
        b"".join(_each_photo("photos", lambda image: image.resize((HUB_SIDE,) * 2).tobytes()))
    )


def decode_photos() -> None:
    _each_photo("photos", lambda image: None)


def read_ledger() -> None:
    _tables("hubs/*/photos.parquet")


def list_store() -> None:
    for folder, _, names in os.walk(STORE):
        for name in names:
            Path(folder, name).stat()
    _trials()


def read_one_trial() -> None:
    for run in _records("sweeps/timed/1/trials/000001.json")[0]["runs"]:
        _records(f"runs/{run}/**/*.json")


def read_predictions() -> None:
    _trials()
    _records("runs/*/run.json")
    _tables("runs/*/*/predictions.parquet")


def draw_one_figure() -> None:
    from matplotlib.figure import Figure

    read_predictions()
    figure = Figure()
    figure.subplots().plot(_trials()[0]["curve"])
    figure.savefig("figure.svg")


def copy_one_run() -> None:
    """The predictions fix the exported model's temperature and threshold."""
    run = _trials()[0]["runs"][0]
    _tables(f"runs/{run}/*/predictions.parquet")
    Path("weights").write_bytes(_files(f"runs/{run}/*/weights.safetensors")[0].read_bytes())


def delete_weights() -> None:
    list_store()
    _records("runs/*/run.json")
    for path in _files("runs/*/*/weights.safetensors")[3:]:
        path.unlink()


def train_one_step() -> None:
    _trials()
    _records("runs/*/run.json")
    take_gradients()


def take_gradients() -> None:
    """Of as many photos as `explain` shows."""
    import torch

    _network()(torch.rand(24, 3, MODEL_SIDE, MODEL_SIDE, requires_grad=True)).sum().backward()


def grade_photos() -> None:
    _forward(_network(), _as_tensor("photos"))


def score_runs() -> None:
    from safetensors.torch import load_file

    network, photos = _network(), _as_tensor("other")
    for run in (run for trial in _trials() for run in trial["runs"]):
        network.load_state_dict(load_file(_files(f"runs/{run}/*/weights.safetensors")[0]), strict=False)
        _forward(network, photos)


def _network() -> Any:
    """LeNet-5, with its layers under the names that the runs' weights have."""
    from torch import nn

    return nn.Sequential(
        *(nn.Identity(), nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 5)),
    )


def _forward(network: Any, photos: Any) -> None:
    import torch

    with torch.inference_mode():
        for batch in photos.split(256):
            network(batch)


def _as_tensor(folder: str) -> Any:
    import torch

    pixels = bytearray().join(_each_photo(folder, lambda image: image.resize((MODEL_SIDE,) * 2).tobytes()))
    photos = torch.frombuffer(pixels, dtype=torch.uint8).view(-1, MODEL_SIDE, MODEL_SIDE, 3)
    return photos.permute(0, 3, 1, 2) / 255


def _each_photo(folder: str, work: Callable[[Any], Any]) -> list[Any]:
    from concurrent.futures import ThreadPoolExecutor

    from PIL import Image

    def decoded(path: Path) -> Any:
        with Image.open(path) as image:
            image.load()
            return work(image)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(decoded, Path("..", folder).glob("*/*.jpg")))


def _tables(pattern: str) -> None:
    from pyarrow.parquet import ParquetFile

    for path in _files(pattern):
        ParquetFile(path).read(use_threads=False)


def _trials() -> list[Any]:
    return _records("sweeps/timed/1/trials/*.json")


def _records(pattern: str) -> list[Any]:
    return [json.loads(path.read_bytes()) for path in _files(pattern)]


def _files(pattern: str) -> list[Path]:
    return list(STORE.glob(pattern))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
