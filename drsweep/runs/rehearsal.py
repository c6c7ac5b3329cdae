"""What a run would cost, counted or timed on random photos. Nothing is fetched or written."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from drsweep.classes import Classes
from drsweep.models import OnBackbone, Task
from drsweep.models.cost import counting_multiply_adds
from drsweep.pieces import COMPUTING_FEATURES
from drsweep.progress import Stage, hearing_stages
from drsweep.runs.end_states import room_for_end_state
from drsweep.store.hubs import SplitName
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Photos
from drsweep.training.trainer import Trainer

_FEWEST_PHOTOS = 4
_LONG_ENOUGH = 0.15
"""Seconds of a step that are timed well enough without trying a larger batch."""
_REPEATED_FOR = 0.1
_MOST_PIXELS_ON_A_CPU = 1024**2
_MOST_MULTIPLY_ADDS_ON_A_CPU = 7e10  # ViT-L at 224 px
MOST_RUNS_ON_A_GPU = 4
# A pass this small leaves a GPU waiting for Python. ResNet-18 at 224 px reaches the limit with 16 photos.
_MULTIPLY_ADDS_IN_A_PASS = 30 * 10**9
_PARAMETERS = 5 * 10**6


class TooSlowToTime(Exception):
    pass


@dataclass(frozen=True)
class Pace:
    """What one kind of network takes, in seconds and bytes."""

    step: float
    """Of an optimizer step, whatever its batch."""
    training_photo: float
    scored_photo: float
    setup: float
    """Building the network, and checking and encoding its weights at the end."""
    frozen_photo: float
    """Computing a photo's frozen features, which is 0 unless they are computed once."""
    orientations: int
    weights: int
    end_state: int

    def seconds(self, config: RunConfig, rows: Mapping[SplitName, int]) -> float:
        photos = rows["train"] * config.train_fraction
        training = np.ceil(photos / config.batch_size) * self.step + photos * self.training_photo
        epoch = training + rows["val"] * self.scored_photo
        return float(self.setup + config.epochs * epoch + rows["test"] * self.scored_photo)

    def feature_seconds(self, rows: Mapping[SplitName, int]) -> float:
        return self.frozen_photo * (self.orientations * rows["train"] + rows["val"] + rows["test"])

    def stored_bytes(self, config: RunConfig, rows: Mapping[SplitName, int], classes: int) -> float:
        predictions = (rows["val"] + rows["test"]) * (8 * classes + 10)
        is_kept = _can_be_extended(config) and self.end_state <= room_for_end_state(
            self.seconds(config, rows)
        )
        return self.weights + is_kept * self.end_state + predictions + 350 * config.epochs + 12_000


def _can_be_extended(config: RunConfig) -> bool:
    """Whether a longer run would have the same last rate. A rehearsal ends too early to show that."""
    steps, epochs = 100, config.epochs
    rates = {
        config.schedule.factor(epochs * steps - 1, steps, n, [1.0] * (epochs - 1))
        for n in (epochs, 2 * epochs)
    }
    return len(rates) == 1


def rehearse(config: RunConfig, classes: Classes, rows: int, objective: str, device: torch.device) -> Pace:
    """Time ever larger batches, until one takes long enough or is that of a run on so many `rows`."""
    if device.type == "cpu" and config.image_size**2 > _MOST_PIXELS_ON_A_CPU:
        raise TooSlowToTime
    if isinstance(config.model, OnBackbone):  # random weights take as long
        config = replace(config, model=replace(config.model, pretrained=False, weights=None))
    config = replace(config, train_fraction=1.0, early_stopping=None)
    whole = max(2, min(config.batch_size, rows))
    photos, smaller = min(_FEWEST_PHOTOS, whole), None
    while True:
        timed = _Timed(config, classes, photos, objective, device)
        if photos == whole or timed.step + timed.features / 4 > _LONG_ENOUGH:
            break
        smaller, photos = timed, min(whole, photos * (16 if timed.step < 0.01 and not timed.features else 4))
    each_photo = timed.step / photos
    if smaller and photos < whole:  # the optimizer's share does not grow with the batch
        slope = (timed.step - smaller.step) / (photos - smaller.photos)
        each_photo = min(each_photo, max(each_photo / 2, slope))
    started = time.perf_counter()
    result = timed.trainer.result()
    timed.trainer.verify(result)
    state = len(timed.trainer.end_state() or b"")
    # With frozen weights a run stores those that train, which are a third of its state under Adam.
    weights = (
        (state or len(timed.trainer.checkpoint())) // 3 if result.has_frozen_weights else len(result.weights)
    )
    return Pace(
        step=timed.step - each_photo * photos,
        training_photo=each_photo,
        scored_photo=min(timed.scoring / photos, each_photo),
        setup=timed.building + time.perf_counter() - started,
        frozen_photo=timed.features / max(1, timed.tables * photos),
        orientations=max(0, timed.tables - 1),
        weights=weights,
        end_state=state,
    )


class _Timed:
    """A run whose epoch is one step on that many photos, and the seconds that each part of it took."""

    def __init__(
        self, config: RunConfig, classes: Classes, photos: int, objective: str, device: torch.device
    ) -> None:
        self.photos, self.features, self.tables = photos, 0.0, 0
        side = config.image_size
        images = np.random.default_rng(0).integers(256, size=(photos, side, side, 3), dtype=np.uint8)
        split = Photos(images, np.arange(photos) % len(classes), np.arange(photos).astype(np.str_))
        test = Photos(split.images[:2], split.labels[:2], split.photo[:2])
        started = time.perf_counter()
        with hearing_stages(self._hear):
            self.trainer = Trainer(config, Data(split, split, test, classes), 0, objective, device)
        self.building = time.perf_counter() - started - self.features
        if (
            device.type == "cpu"
            and not self.tables
            and self.trainer.cost.multiply_adds > _MOST_MULTIPLY_ADDS_ON_A_CPU
        ):
            raise TooSlowToTime
        epochs = [self._epoch()]  # the first warms up, and counts only if it takes very long
        while (
            sum(epochs[0]) < 2
            and sum(map(sum, epochs[1:])) < _REPEATED_FOR
            and len(epochs) < min(5, config.epochs + 1)
        ):
            epochs.append(self._epoch())
        self.step, self.scoring = map(float, np.median(epochs[1:] or epochs, axis=0))

    def _epoch(self) -> tuple[float, float]:
        started = time.perf_counter()
        self.trainer.train(1)
        stepped = time.perf_counter()
        self.trainer.run_epoch()
        return stepped - started, time.perf_counter() - stepped

    def _hear(self, stage: Stage) -> None:
        if stage.name == COMPUTING_FEATURES and stage.done in (0, stage.total):
            self.features += time.perf_counter() * (1 if stage.done else -1)
            self.tables += stage.done // self.photos


def runs_per_gpu(configs: Iterable[RunConfig]) -> int:
    """`MOST_RUNS_ON_A_GPU` if every config is small, and otherwise 1."""
    return MOST_RUNS_ON_A_GPU if all(map(_is_small, configs)) else 1


def _is_small(config: RunConfig) -> bool:
    side, photos = config.image_size, min(config.batch_size, config.micro_batch or config.batch_size)
    try:
        with torch.random.fork_rng(devices=[]):
            network = config.model.build(Task(config.loss.output_count(5), side)).eval()
            if sum(weight.numel() for weight in network.parameters()) > _PARAMETERS:
                return False
            with counting_multiply_adds() as counted:
                network(torch.zeros(1, 3, side, side))
    except Exception:  # it cannot train either, and its trial will say why
        return True
    return counted.total * photos <= _MULTIPLY_ADDS_IN_A_PASS
