"""Records graders' learning curves, in the form that `benchmarks.search` replays.

    python -m benchmarks.record_curves cct DATA OUT.npz [CONFIGS]
    python -m benchmarks.record_curves heads DATA OUT.npz [CONFIGS]

`cct` trains random configs of cct.yaml's space on half of RetinaMNIST's training photos. `heads` trains
classifiers on the features of a frozen ResNet-18 on IDRiD. The base comes first. Every config then gets a
second seed, the best ones first.
Each run is appended to OUT.jsonl as it ends, so the command can be interrupted and given again.
"""

import csv
import json
import math
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import Tensor, nn

from drsweep.classes import DR_GRADES
from drsweep.config.sweep import Request, load_sweep
from drsweep.options import Json
from drsweep.search.axes import value_at
from drsweep.training.trainer import Data, Diverged, Photos, Trainer

CCT_EPOCHS, HEAD_EPOCHS = 12, 40
CCT_CORNER = {"model.stride": [2, 3, 4], "model.heads": [1, 2], "model.blocks": [1, 2]}
"""The cheaper part of the space."""
HEAD_AXES: Json = {
    "batch_size": [16, 32, 64, 128],
    "dropout": {"low": 0.0, "high": 0.8},
    "hidden": [0, 64, 256],
    "loss": ["cross_entropy", "regression"],
    "lr": {"low": 1e-5, "high": 1.0, "log": True},
    "optimizer": ["Adam", "SGD", "RMSprop"],
    "weight_decay": {"low": 1e-6, "high": 1e-1, "log": True},
}
HEAD_BASE = dict(zip(HEAD_AXES, (64, 0.0, 0, "cross_entropy", 1e-3, "Adam", 1e-4), strict=True))


class Run(NamedTuple):
    val: list[float]
    """QWK after each epoch. A run that diverges has fewer."""
    test: list[float]
    """The test QWK of the epoch with the best validation QWK so far."""
    multiply_adds: int


class Task(NamedTuple):
    axes: Json
    base: Json
    epochs: int
    train: Callable[[Json, int], Run]


def cct_task(data: Path) -> Task:
    sweep, arrays = load_sweep(Request("cct", hub="retinamnist")), np.load(data / "retinamnist.npz")

    @cache
    def photos(split: str, side: int) -> Photos:
        resized = [
            np.asarray(Image.fromarray(each).resize((side, side))) for each in arrays[f"{split}_images"]
        ]
        labels = arrays[f"{split}_labels"][:, 0].astype(np.int64)
        return Photos(np.stack(resized), labels, np.arange(len(labels)).astype(str))

    def train(values: Json, seed: int) -> Run:
        config = sweep.run_config(
            sweep.change(sweep.base, {**values, "epochs": CCT_EPOCHS, "train_fraction": 0.5})
        )
        train, val, test = (photos(split, config.image_size) for split in ("train", "val", "test"))
        trainer = Trainer(config, Data(train, val, test, DR_GRADES), seed, "qwk", torch.device("cpu"))
        run = Run([], [], trainer.cost.multiply_adds)
        with suppress(Diverged):
            while not trainer.finished:
                score = trainer.run_epoch().val["qwk"] or 0.0
                is_best = score > max(run.val, default=-math.inf)
                run.test.append(trainer.result().test_scores["qwk"] or 0.0 if is_best else run.test[-1])
                run.val.append(score)
        return run

    axes = sweep.document["search"]["axes"] | CCT_CORNER
    base = {key: value_at(sweep.base, f"{key}.name") or value_at(sweep.base, key) for key in axes} | {
        "model.stride": 2
    }
    return Task(axes, base, CCT_EPOCHS, train)


@cache
def idrid_features(data: Path) -> list[tuple[Tensor, Tensor]]:
    """Standardised features and grades of the training, validation and test photos."""
    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = create_transform(**resolve_model_data_config(backbone))
    root, parts = data / "idrid" / "B. Disease Grading", []
    folders, files = (sorted((root / name).iterdir()) for name in ("1. Original Images", "2. Groundtruths"))
    for folder, file in zip(folders, files, strict=True):
        rows = list(csv.reader(file.read_text().splitlines()))[1:]
        with torch.no_grad():
            outputs = [backbone(transform(Image.open(folder / f"{row[0]}.jpg"))[None]) for row in rows]
        parts.append((torch.cat(outputs), torch.tensor([int(row[1]) for row in rows])))
    (features, grades), test = parts
    is_val = torch.arange(len(grades)) % 4 == 0
    splits = [(features[~is_val], grades[~is_val]), (features[is_val], grades[is_val]), test]
    mean, deviation = splits[0][0].mean(0), splits[0][0].std(0) + 1e-2
    return [((inputs - mean) / deviation, labels) for inputs, labels in splits]


def heads_task(data: Path) -> Task:
    def train(values: Json, seed: int) -> Run:
        (inputs, labels), val, test = idrid_features(data)
        torch.manual_seed(seed)
        regression, hidden = values["loss"] == "regression", values["hidden"]
        layers = [nn.Linear(inputs.shape[1], hidden), nn.ReLU()] if hidden else []
        last = nn.Linear(hidden or inputs.shape[1], 1 if regression else len(DR_GRADES))
        head = nn.Sequential(*layers, nn.Dropout(values["dropout"]), last)
        rates = {key: values[key] for key in ("lr", "weight_decay")}
        optimizer = getattr(torch.optim, values["optimizer"])(head.parameters(), **rates)

        @torch.no_grad()
        def qwk(features: Tensor, grades: Tensor) -> float:
            outputs = head.eval()(features)
            answers = (outputs[:, 0] + 2).round().clamp(0, 4).long() if regression else outputs.argmax(1)
            observed = (answers - grades).square().float().mean()
            return float(1 - observed / (answers[:, None] - grades).square().float().mean())

        run = Run([], [], sum(weight.numel() for weight in head.parameters() if weight.ndim > 1))
        for _ in range(HEAD_EPOCHS):
            for rows in torch.randperm(len(labels)).split(values["batch_size"]):
                outputs = head.train()(inputs[rows])
                if regression:
                    loss = (outputs[:, 0] + 2 - labels[rows]).square().mean()
                else:
                    loss = nn.functional.cross_entropy(outputs, labels[rows])
                if not loss.isfinite():
                    return run
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            score = qwk(*val)
            run.test.append(qwk(*test) if score > max(run.val, default=-math.inf) else run.test[-1])
            run.val.append(score)
        return run

    return Task(HEAD_AXES, HEAD_BASE, HEAD_EPOCHS, train)


def values_of(task: Task, number: int) -> Json:
    generator = random.Random(number)

    def draw(axis: Any) -> Any:
        if isinstance(axis, list):
            return generator.choice(axis)
        low, high, share = axis["low"], axis["high"], generator.random()
        return low * (high / low) ** share if axis.get("log") else low + (high - low) * share

    return {key: draw(axis) for key, axis in task.axes.items()} if number else task.base


def read_runs(out: Path) -> dict[tuple[int, int], Run]:
    log = out.with_suffix(".jsonl")
    lines = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return {(number, seed): Run(*run) for number, seed, run in lines}


def missing_runs(out: Path, configs: int) -> Iterator[tuple[int, int]]:
    runs = read_runs(out)
    yield from ((number, 0) for number in range(configs) if (number, 0) not in runs)
    runs = read_runs(out)
    best_first = sorted(range(configs), key=lambda number: -max(runs[number, 0].val, default=-1))
    yield from ((number, 1) for number in best_first if (number, 1) not in runs)


def record(task: Task, out: Path, number: int, seed: int) -> None:
    run = task.train(values_of(task, number), seed)
    with out.with_suffix(".jsonl").open("a") as log:
        print(json.dumps([number, seed, run]), file=log)


def write_arrays(name: str, task: Task, out: Path) -> None:
    """A loss is 1 − QWK, and a choice is given by its place in its axis."""
    runs = read_runs(out)
    numbers = sorted(number for number, seed in runs if seed == 0)

    def losses(seed: int, split: str) -> list[Any]:
        table = np.full((len(numbers), 1 + task.epochs), np.nan)
        for row, number in zip(table, numbers, strict=True):
            if run := runs.get((number, seed)):
                row[1 : 1 + len(run.val)] = 1 - np.array(getattr(run, split))
        return [table]

    hp = [
        [
            axis.index(values[key]) if isinstance(axis, list) else values[key]
            for key, axis in task.axes.items()
        ]
        for values in (values_of(task, number) for number in numbers)
    ]
    np.savez_compressed(
        out,
        tasks=[name],
        hp_names=list(task.axes),
        axes=json.dumps(task.axes),
        hp=[hp],
        multiply_adds=[[runs[number, 0].multiply_adds for number in numbers]],
        valid_loss=losses(0, "val"),
        test_loss=losses(0, "test"),
        second_valid_loss=losses(1, "val"),
        second_test_loss=losses(1, "test"),
    )


TASKS = {"cct": cct_task, "heads": heads_task}


def main(name: str, data: str, out: str, configs: str = "200") -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # saturated networks are otherwise several times slower
    task = TASKS[name](Path(data))
    for number, seed in missing_runs(Path(out), int(configs)):
        record(task, Path(out), number, seed)
    write_arrays(name, task, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
