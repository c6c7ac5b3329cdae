"""Other ways to run the grid of `benchmarks.grid`. Each is started as a process, as drsweep is.

    python -m benchmarks.grid_baselines WAY PHOTOS.npz RUNS EPOCHS

The two Ray scripts use drsweep's CCT module, and start their Ray as drsweep does, so that it calls nobody.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

CORES, BATCH_SIZE, IMAGE_SIZE = 2, 256, 16


def learning_rates(runs: int) -> list[float]:
    return [float(f"{rate:.3g}") for rate in np.geomspace(2e-4, 3e-3, runs)]


def bare_loop(photos: str, runs: int, epochs: int) -> None:
    """The limit: drsweep's own loop, one process a core, data in memory, no Ray, nothing saved."""
    with get_context("spawn").Pool(CORES) as pool:
        print(max(pool.map(partial(_train_bare, photos, epochs), learning_rates(runs), chunksize=1)))


def _train_bare(photos: str, epochs: int, lr: float) -> float:
    import torch

    from drsweep.classes import DR_GRADES
    from drsweep.training.config import RunConfig
    from drsweep.training.optimizers import Adam
    from drsweep.training.trainer import Data, Photos, Trainer

    torch.set_num_threads(1)
    arrays = np.load(photos)
    train, val = (
        Photos(arrays[f"{split}_images"], labels, np.arange(len(labels)).astype(str))
        for split in ("train", "val")
        for labels in [arrays[f"{split}_labels"]]
    )
    config = RunConfig(image_size=IMAGE_SIZE, epochs=epochs, batch_size=BATCH_SIZE, optimizer=Adam(lr=lr))
    trainer = Trainer(config, Data(train, val, val, DR_GRADES), 0, "qwk", torch.device("cpu"))
    return max(trainer.run_epoch().val["qwk"] or 0 for _ in range(epochs))


def tune_function(photos: str, runs: int, epochs: int) -> None:
    """A Tune function with a DataLoader, under Tune's default settings."""
    from ray import tune

    def train(config: dict[str, Any]) -> None:
        _usual_loop(photos, epochs, config["lr"], lambda scores, _state: tune.report(scores))

    _search(train, runs)


def tune_over_train(photos: str, runs: int, epochs: int) -> None:
    """Each Tune trial launches a TorchTrainer, which saves a checkpoint every epoch."""
    import ray.train
    import ray.train.torch
    import torch
    from ray import tune
    from ray.tune.integration.ray_train import TuneReportCallback

    def save(scores: dict[str, float], state: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            torch.save(state, Path(folder, "checkpoint.pt"))
            ray.train.report(scores, checkpoint=ray.train.Checkpoint.from_directory(folder))

    def on_worker(config: dict[str, Any]) -> None:
        _usual_loop(photos, epochs, config["lr"], save, ray.train.torch.prepare_model)

    def drive(config: dict[str, Any]) -> None:
        ray.train.torch.TorchTrainer(
            on_worker,
            train_loop_config=config,
            # Just under a core, which leaves room for the trials that drive them, so that two run at once.
            scaling_config=ray.train.ScalingConfig(num_workers=1, resources_per_worker={"CPU": 0.98}),
            run_config=ray.train.RunConfig(
                name=f"train-{tune.get_context().get_trial_id()}",
                storage_path=str(Path(photos).parent / "train"),
                callbacks=[TuneReportCallback()],  # type: ignore[list-item]
            ),
        ).fit()

    _search(tune.with_resources(drive, {"CPU": 0.01}), runs, max_concurrent_trials=CORES)


def _search(trainable: Any, runs: int, **settings: Any) -> None:
    import ray
    from ray import tune

    from drsweep.backends.ray.local import private_start

    with tempfile.TemporaryDirectory() as folder, ExitStack() as on_exit:
        with private_start(Path(folder, "home")):
            on_exit.enter_context(ray.init(address="local", dashboard_host="127.0.0.1"))
        results = tune.Tuner(
            trainable,
            param_space={"lr": tune.grid_search(learning_rates(runs))},
            tune_config=tune.TuneConfig(metric="qwk", mode="max", **settings),
            run_config=tune.RunConfig(storage_path=folder),
        ).fit()
        if results.errors:
            raise results.errors[0]
        print(results.get_best_result(scope="all").config)


def _usual_loop(
    photos: str,
    epochs: int,
    lr: float,
    report: Callable[[dict[str, float], dict[str, Any]], None],
    prepare: Callable[[Any], Any] = lambda network: network,
) -> None:
    import torch
    from sklearn.metrics import cohen_kappa_score
    from torch.utils.data import DataLoader, TensorDataset

    from drsweep.models import Task
    from drsweep.models.cct import CCT

    arrays = np.load(photos)

    def loader(split: str) -> DataLoader[Any]:
        images = torch.from_numpy(arrays[f"{split}_images"]).permute(0, 3, 1, 2).contiguous() / 255
        dataset = TensorDataset(images, torch.from_numpy(arrays[f"{split}_labels"]))
        return DataLoader(dataset, BATCH_SIZE, shuffle=split == "train")

    train, val = loader("train"), loader("val")
    network = prepare(CCT().build(Task(5, IMAGE_SIZE)))
    optimizer = torch.optim.Adam(network.parameters(), lr)
    for _ in range(epochs):
        network.train()
        for images, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            predicted = torch.cat([network(images).argmax(1) for images, _ in val])
        qwk = cohen_kappa_score(arrays["val_labels"], predicted, weights="quadratic")
        report({"qwk": qwk}, {"network": network.state_dict(), "optimizer": optimizer.state_dict()})


WAYS = {way.__name__: way for way in (bare_loop, tune_function, tune_over_train)}

if __name__ == "__main__":
    WAYS[sys.argv[1]](sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
