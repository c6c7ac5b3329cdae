"""The Ray Tune script that an expert would write by hand, which the sweeps are timed against.

It reuses its actors, indexes tensors in memory, and uses channels-last and fused Adam. It saves nothing. It
takes drsweep's CCT as a plain module, and starts its Ray as drsweep does, so that it calls nobody.
"""

import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drsweep.dotted import flatten


def save_photos(store_folder: Path, sizes: list[int], file: Path) -> None:
    """Give the script the photos of a store's only hub, at each size."""
    from drsweep.hub.load import load_hub
    from drsweep.store import open_store
    from drsweep.store.hubs import read_hub

    store = open_store(str(store_folder))
    hub, arrays = read_hub(store, store.children("hubs")[0]), dict[str, Any]()
    for size in sizes:
        for split, rows in load_hub(store, hub, size).items():
            arrays |= {f"{split}_{size}": rows.images, f"{split}_labels": rows.labels}
    np.savez(file, **arrays)


def search(
    photos: str,
    base: dict[str, Any],
    space: dict[str, Any],
    callbacks: Any = (),
    deadline: float = 0,
    **tuning: Any,
) -> None:
    """Run one Tuner. `base` and `space` have the dotted keys of a sweep file."""
    from drsweep.backends.ray.local import private_start

    with tempfile.TemporaryDirectory() as folder, ExitStack() as on_exit:
        with private_start(Path(folder, "home")):
            import ray
            from ray import tune

            on_exit.enter_context(ray.init(address="local", include_dashboard=False))
        tuning |= {"time_budget_s": deadline - time.time()} if deadline else {}
        results = tune.Tuner(
            lambda config: train(photos, flatten(base) | config),
            param_space=space,
            tune_config=tune.TuneConfig(metric="qwk", mode="max", reuse_actors=True, **tuning),
            run_config=tune.RunConfig(storage_path=folder, callbacks=list(callbacks), verbose=0),
        ).fit()
        if results.errors:
            raise results.errors[0]


def train(photos: str, config: dict[str, Any]) -> None:
    import torch
    from ray import tune
    from torch.nn import functional

    from drsweep.models import Task
    from drsweep.models.cct import CCT
    from drsweep.training.dense import subsample_before_pointwise_convolutions

    torch.set_num_threads(1)
    torch.manual_seed(0)
    arrays, size, batch_size = np.load(photos), config["image_size"], config["batch_size"]
    images, val_images = (
        torch.from_numpy(arrays[f"{s}_{size}"]).permute(0, 3, 1, 2) / 255 for s in ("train", "val")
    )
    labels, val_labels = torch.from_numpy(arrays["train_labels"]), arrays["val_labels"]
    options = {key.removeprefix("model."): value for key, value in config.items() if key.startswith("model.")}
    network = CCT(**options).build(Task(5, size)).to(memory_format=torch.channels_last)
    subsample_before_pointwise_convolutions(network)  # or some configs would crash the process
    kinds: dict[str, Any] = {
        "adam": partial(torch.optim.Adam, fused=True),
        "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
        "nadam": torch.optim.NAdam,
        "adamax": torch.optim.Adamax,
        "rmsprop": torch.optim.RMSprop,
    }
    losses: dict[str, Any] = {
        "cross_entropy": functional.cross_entropy,
        "bce": functional.binary_cross_entropy_with_logits,
        "mse": lambda logits, truth: functional.mse_loss(logits.softmax(1), truth),
        "mae": lambda logits, truth: functional.l1_loss(logits.softmax(1), truth),
        "msle": lambda logits, truth: functional.mse_loss(logits.softmax(1).log1p(), truth.log1p()),
    }
    optimizer = kinds[config["optimizer"]](network.parameters(), config["optimizer.lr"])
    loss = losses[config["loss"]]
    one_hot = functional.one_hot(labels, 5).float()
    for _ in range(config["epochs"]):
        network.train()
        for rows in torch.randperm(len(labels)).split(batch_size):
            optimizer.zero_grad()
            loss(network(images[rows]), one_hot[rows]).backward()
            optimizer.step()
        network.eval()
        with torch.inference_mode():
            predicted = torch.cat([network(batch).argmax(1) for batch in val_images.split(256)]).numpy()
        tune.report({"qwk": _kappa(val_labels, predicted)})


def _kappa(labels: Any, predicted: Any) -> float:
    by_chance = np.square(labels[:, None] - predicted).mean()
    return float(1 - np.square(labels - predicted).mean() / by_chance)
