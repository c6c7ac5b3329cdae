"""Feeding runs from a large hub: the share of a step spent on data, and the memory of four runs against one.

    python -m benchmarks.feeding STORE

STORE is the one that `benchmarks.hub_scale` leaves. Its largest hub is used.
"""

import sys
import time
from collections.abc import Iterator
from multiprocessing import get_context
from multiprocessing.synchronize import Barrier
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch

from drsweep.hub.load import load_hub
from drsweep.store import open_store
from drsweep.store.hubs import HubRecord, read_hub
from drsweep.training.batches import photo_feed, rows_of
from drsweep.training.config import RunConfig
from drsweep.training.data import Sampler
from drsweep.training.trainer import Data, Photos, Trainer

CPU = torch.device("cpu")


def largest_hub(url: str) -> HubRecord:
    hubs = [read_hub(open_store(url), fingerprint) for fingerprint in open_store(url).children("hubs")]
    return max(hubs, key=lambda hub: sum(hub.summary.counts["train"]))


def data_of(url: str, size: int) -> Data:
    hub = largest_hub(url)
    train = load_hub(open_store(url), hub, size)["train"]
    few = Photos(train.images[:10], train.labels[:10], train.photo[:10])
    return Data(Photos(train.images, train.labels, train.photo), few, few, hub.summary.classes)


def feed_one_epoch(config: RunConfig, data: Data) -> float:
    """Seconds a photo for all that the loop does to get its batches. It does so between steps."""
    images, labels = photo_feed(data.train.images, config.augment, CPU), rows_of(data.train.labels, CPU)
    sampler, started = Sampler(config, data, seed=0), time.perf_counter()
    for rows in sampler.batches(1):
        images(rows), labels(rows)
    return (time.perf_counter() - started) / len(sampler.rows)


def shares_waiting(url: str) -> Iterator[float]:
    data, config = data_of(url, 16), RunConfig()
    some = RunConfig(train_fraction=0.02)  # photos from all over the hub, and enough steps to time
    trainer, rows = Trainer(some, data, 0, "qwk", CPU), len(Sampler(some, data, 0).rows)
    trainer.run_epoch()
    for _ in range(3):
        yield feed_one_epoch(config, data) / (trainer.run_epoch().seconds / rows)


def hold_a_run(url: str, measured: Barrier) -> None:
    torch.set_num_threads(1)
    data, config = data_of(url, 64), RunConfig(image_size=64)
    trainer = Trainer(config, data, 0, "qwk", CPU)
    feed_one_epoch(config, data)  # touches every photo, as an epoch does
    measured.wait()
    measured.wait()
    del trainer


def copies_in_memory(url: str, runs: int, images: Any) -> tuple[float, float]:
    """Of the images, in the processes' proportional set sizes; and each one's own memory, in MB."""
    spawning = get_context("spawn")
    measured = spawning.Barrier(runs + 1)
    processes = [spawning.Process(target=hold_a_run, args=(url, measured)) for _ in range(runs)]
    for process in processes:
        process.start()
    measured.wait()
    maps = [each for process in processes for each in psutil.Process(process.pid).memory_maps()]
    measured.wait()
    resident = sum(each.pss for each in maps if Path(each.path) == Path(images.filename))
    return resident / images.nbytes, sum(each.anonymous for each in maps) / runs / 1e6


def main(url: str) -> None:
    torch.set_num_threads(1)
    shares = list(shares_waiting(url))
    print(f"Share of a CCT step spent on data: {median(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})")
    images = data_of(url, 64).train.images
    for runs in (1, 4):
        copies, own = copies_in_memory(url, runs, images)
        print(f"{runs} at once: {copies:.2f} copies of {images.nbytes / 1e6:,.0f} MB, and {own:.0f} MB each")


if __name__ == "__main__":
    main(sys.argv[1])
