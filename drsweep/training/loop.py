"""The training loop, for one process and for DDP alike."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from drsweep.metrics import Scores, higher_is_better
from drsweep.models import Task
from drsweep.training.allocator import reuse_freed_memory
from drsweep.training.augment import Augment
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Photos, Rows, Sampler
from drsweep.training.feed import rows_of, to_device
from drsweep.training.grading import Graded, Thresholds, fit_thresholds, grade
from drsweep.training.network import Infeasible, Network
from drsweep.training.optimizers import Descent
from drsweep.training.saving import decode_checkpoint, encode_checkpoint, encode_weights, snapshot
from drsweep.training.workers import Workers

__all__ = ["Cost", "Data", "Diverged", "Epoch", "Infeasible", "Photos", "Result", "Trainer"]


class Diverged(Exception):
    """The loss or the outputs are no longer finite."""


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_adds: int
    steps: int


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    learning_rate: float
    """At the epoch's last step."""
    gradient_norm: float | None
    """At the epoch's first step."""
    val: Scores
    predicted: tuple[int, ...]
    seconds: float


@dataclass(frozen=True)
class Result:
    best_epoch: int
    weights: bytes
    thresholds: Thresholds | None
    precision: str
    val: Graded
    test: Graded


class Trainer:
    """One run. Under torch.distributed, every rank makes the same calls, `checkpoint` aside."""

    def __init__(
        self,
        config: RunConfig,
        data: Data,
        seed: int,
        objective: str,
        device: torch.device,
        pretrained: Path | None = None,
        initial_weights: bytes | None = None,
    ) -> None:
        config.check(data.classes)
        import_module("sklearn.metrics")  # now, or a process's first epoch would seem a second slower
        if config.model.pretrained_weights() and pretrained is None:
            raise ValueError(f'model "{config.model.name}" needs its pretrained weights')
        if device.type == "cpu":
            reuse_freed_memory()
        self._config, self._data, self._seed, self._objective = config, data, seed, objective
        self._device, self._workers = device, Workers(device)
        self._sampler = Sampler(config, data, seed)
        task = Task(config.loss.output_count(len(data.classes)), config.image_size, pretrained)
        with self._seeded(epoch=0, rank=0):
            self._network = network = Network(config, task, device, self._workers, initial_weights)
        self._parallel = self._workers.in_parallel(network.trained)
        self._descent = Descent(config.optimizer, network.whole, config.model.head_learning_rate())
        self._scaler = torch.GradScaler(device.type, enabled=network.dtype == torch.float16)
        self._train_feed = network.feed(data.train, config.augment, data.cache)
        self._val_feed = network.feed(data.val, Augment(), data.cache)
        self._labels = rows_of(data.train.labels, device)
        self._class_weights = to_device(self._sampler.class_weights().astype(np.float32), device)
        normed = any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in network.trained.modules())
        self._fewest_photos = 2 if normed else 1
        self._best: dict[str, Any] = {}
        self.history: list[Epoch] = []
        parameters = sum(weight.numel() for weight in network.whole.parameters())
        self.cost = Cost(parameters, network.multiply_adds, config.epochs * self._sampler.steps_per_epoch)

    @property
    def finished(self) -> bool:
        done, patience = len(self.history), self._config.early_stopping or math.inf
        return bool(done >= self._config.epochs or done - self._best.get("epoch", 0) >= patience)

    def run_epoch(self) -> Epoch:
        started, number = time.perf_counter(), len(self.history) + 1
        with self._seeded(number, self._workers.rank):
            loss, lr_factor, gradient_norm = self._train(number)
            outputs = self._network.outputs(self._val_feed, len(self._data.val.labels))
        if not (math.isfinite(loss) and outputs.isfinite().all()):
            what = "outputs are" if math.isfinite(loss) else "loss is"
            raise Diverged(f"the {what} not finite in epoch {number}. Try a lower learning rate.")
        val = self._grade(outputs, self._data.val, self._thresholds(outputs))
        watched = dict.fromkeys((self._objective, "qwk", "accuracy", "auc"))
        epoch = Epoch(
            number=number,
            loss=loss,
            learning_rate=self._config.optimizer.lr * lr_factor,
            gradient_norm=gradient_norm if math.isfinite(gradient_norm) else None,
            val={name: val.scores[name] for name in watched if name in val.scores},
            predicted=tuple(np.bincount(val.predicted, minlength=len(self._data.classes)).tolist()),
            seconds=time.perf_counter() - started,
        )
        self.history.append(epoch)
        if not self._best or self._merit(epoch) > self._merit(self.history[self._best["epoch"] - 1]):
            weights = snapshot(self._network.trained.state_dict())
            self._best = {"epoch": number, "weights": weights, "outputs": outputs}
        return epoch

    def result(self) -> Result:
        """The best epoch's weights and predictions. Only here are the test photos looked at."""
        network, data = self._network, self._data
        latest = snapshot(network.trained.state_dict())
        network.trained.load_state_dict(self._best["weights"])
        with self._seeded(epoch=0, rank=0):
            outputs = network.outputs(network.feed(data.test, Augment(), data.cache), len(data.test.labels))
        weights = encode_weights(network.whole.state_dict())
        network.trained.load_state_dict(latest)
        if not outputs.isfinite().all():
            raise Diverged("the outputs on the test photos are not finite. Try a lower learning rate.")
        thresholds = self._thresholds(self._best["outputs"])
        return Result(
            best_epoch=self._best["epoch"],
            weights=weights,
            thresholds=thresholds,
            precision=str(network.dtype).removeprefix("torch."),
            val=self._grade(self._best["outputs"], data.val, thresholds),
            test=self._grade(outputs, data.test, thresholds),
        )

    def checkpoint(self) -> bytes:
        """Random states are not in it, as each epoch seeds its own."""
        return encode_checkpoint(
            {
                "weights": self._network.trained.state_dict(),
                "optimizer": self._descent.state_dict(),
                "scaler": self._scaler.state_dict(),
                "best": self._best,
                "history": [asdict(epoch) for epoch in self.history],
            }
        )

    def restore(self, checkpoint: bytes) -> None:
        """Raises ValueError, and changes nothing, if the bytes are damaged."""
        state = decode_checkpoint(checkpoint)
        self._network.trained.load_state_dict(state["weights"])
        self._descent.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._best, self.history = state["best"], [Epoch(**epoch) for epoch in state["history"]]

    def _train(self, number: int) -> tuple[float, float, float]:
        """The mean loss, the last factor on the rate, and the first gradient norm."""
        config, steps = self._config, self._sampler.steps_per_epoch
        descent, scaler = cast(torch.optim.Optimizer, self._descent), self._scaler
        losses = [epoch.loss for epoch in self.history]
        total = torch.zeros((), device=self._device)  # read once, as each read waits for the device
        self._parallel.train()
        for step, batch in enumerate(self._sampler.batches(number)):
            total += self._backpropagate(batch) * len(batch)
            scaler.unscale_(descent)
            if step == 0:
                gradient_norm = self._descent.gradient_norm()
            lr_factor = config.schedule.factor((number - 1) * steps + step, steps, config.epochs, losses)
            scaler.step(descent, lr_factor)
            scaler.update()
            descent.zero_grad()
        loss = self._workers.sum(total).item() / (self._workers.count * len(self._sampler.rows))
        return loss, lr_factor, gradient_norm.item()

    def _backpropagate(self, batch: Rows) -> Tensor:
        """This worker's loss, scaled so that its mean over the workers, which DDP takes, is the batch's."""
        pieces = self._workers.share(batch, self._network.piece)
        total = torch.zeros((), device=self._device)
        for number, rows in enumerate(pieces, 1):
            with self._workers.accumulating(self._parallel, more_to_come=number < len(pieces)):
                loss = self._summed_loss(rows) * (self._workers.count / len(batch))
                if number == 1 and (penalty := self._config.loss.penalty(self._network.trained)) is not None:
                    loss = loss + penalty
                self._scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _summed_loss(self, rows: Rows) -> Tensor:
        # Batch norm needs two photos, and DDP a pass on every worker. Stand-ins fill up, with no loss.
        count, filled = len(rows), rows
        if count < self._fewest_photos:
            stand_ins = torch.randint(len(self._sampler.rows), (self._fewest_photos - count,)).numpy()
            filled = np.append(rows, self._sampler.rows[stand_ins])
        inputs, labels = self._train_feed(filled), self._labels(filled)
        with self._network.autocast():
            outputs = self._parallel(inputs)
        losses = self._config.loss.per_photo(outputs.float(), labels)
        return (losses * self._class_weights[labels])[:count].sum()

    def _thresholds(self, val_outputs: Tensor) -> Thresholds | None:
        if not self._config.loss.regression:
            return None
        return fit_thresholds(val_outputs[:, 0].numpy(), self._data.val.labels, len(self._data.classes))

    def _grade(self, outputs: Tensor, photos: Photos, thresholds: Thresholds | None) -> Graded:
        return grade(outputs, photos.labels, self._config.loss, self._data.classes, thresholds)

    def _merit(self, epoch: Epoch) -> float:
        if (value := epoch.val[self._objective]) is None:
            return -math.inf
        return value if higher_is_better(self._objective) else -value

    @contextmanager
    def _seeded(self, epoch: int, rank: int) -> Iterator[None]:
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(int(np.random.SeedSequence([self._seed, epoch, rank, 1]).generate_state(1)[0]))
            yield
