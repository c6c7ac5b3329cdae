"""The training loop, for one process and for DDP alike."""

import math
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drsweep.metrics import Scores, score, signed
from drsweep.models import Classifier, Task
from drsweep.training.allocator import reuse_freed_memory
from drsweep.training.augment import Augment
from drsweep.training.batch_norm import batch_norm_layers
from drsweep.training.batches import rows_of, to_device
from drsweep.training.checkpoint import (
    decode_checkpoint,
    encode_checkpoint,
    encode_weights,
    snapshot,
    upgraded_optimizer_state,
)
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Photos, Rows, Sampler
from drsweep.training.distributed import Workers
from drsweep.training.grading import Answers, Thresholds, answers_from, fit_thresholds
from drsweep.training.inference import Predictor, Runtime
from drsweep.training.network import Infeasible, Network
from drsweep.training.optimizers import parameter_groups
from drsweep.training.seeding import seeded
from drsweep.training.verification import NotReproduced, disagreement, sample_of

__all__ = [
    "CountedCost",
    "Data",
    "Diverged",
    "Epoch",
    "Infeasible",
    "NotReproduced",
    "Photos",
    "Result",
    "Trainer",
]


class Diverged(Exception):
    """The loss or the outputs are no longer finite."""


@dataclass(frozen=True)
class CountedCost:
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
    val_loss: float | None = None


@dataclass(frozen=True)
class Result:
    best_epoch: int
    weights: bytes
    thresholds: Thresholds | None
    precision: str
    val: Answers
    test: Answers
    val_scores: Scores
    test_scores: Scores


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
        if config.model.pretrained_weights() and pretrained is None:
            raise ValueError(f'model "{config.model.name}" needs its pretrained weights')
        if device.type == "cpu":
            reuse_freed_memory()
        self._config, self._data, self._seed, self._objective = config, data, seed, objective
        self._device, self._workers, self._runtime = device, Workers(), Runtime(config, device)
        self._sampler = Sampler(config, data, seed)
        task = Task(config.loss.output_count(len(data.classes)), config.image_size, pretrained)
        with self._seeded(epoch=0, rank=0):
            self._network = network = Network(config, task, self._runtime, self._workers, initial_weights)
        self._parallel = self._workers.in_parallel(network.trained)
        groups = parameter_groups(config.optimizer, network.whole, config.model.head_learning_rate())
        self._optimizer = config.optimizer.build(groups)
        self._base_rates = [group["lr"] for group in self._optimizer.param_groups]
        self._scaler = torch.GradScaler(device.type, enabled=self._runtime.dtype == torch.float16)
        self._train_feed = network.feed(data.train, config.augment, data.cache)
        self._val_feed = network.feed(data.val, Augment(), data.cache)
        self._labels = rows_of(data.train.labels, device)
        self._class_weights = to_device(self._sampler.class_weights().astype(np.float32), device)
        self._has_batch_norm = bool(batch_norm_layers(network.trained))
        self._best: dict[str, Any] = {}
        self.history: list[Epoch] = []
        parameters = sum(weight.numel() for weight in network.whole.parameters())
        self.cost = CountedCost(
            parameters, network.multiply_adds, config.epochs * self._sampler.steps_per_epoch
        )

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
        val = self._answers(outputs, self._thresholds(outputs))
        watched = (self._objective, "qwk", "accuracy", "auc")
        epoch = Epoch(
            number=number,
            loss=loss,
            learning_rate=self._config.optimizer.lr * lr_factor,
            gradient_norm=gradient_norm if math.isfinite(gradient_norm) else None,
            val=score(self._data.val.labels, val.predicted, val.probabilities, self._data.classes, watched),
            predicted=tuple(np.bincount(val.predicted, minlength=len(self._data.classes)).tolist()),
            seconds=time.perf_counter() - started,
        )
        self.history.append(epoch)
        if not self._best or self._merit(epoch) > self._merit(self.history[self._best["epoch"] - 1]):
            weights = snapshot(self._network.trained.state_dict())
            self._best = {"epoch": number, "weights": weights, "outputs": outputs}
            self._best["precision"] = self._runtime.precision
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
        val, test = self._answers(self._best["outputs"], thresholds), self._answers(outputs, thresholds)
        return Result(
            best_epoch=self._best["epoch"],
            weights=weights,
            thresholds=thresholds,
            precision=self._runtime.precision,
            val=val,
            test=test,
            val_scores=score(data.val.labels, val.predicted, val.probabilities, data.classes),
            test_scores=score(data.test.labels, test.predicted, test.probabilities, data.classes),
        )

    def verify(self, result: Result) -> None:
        """Raises NotReproduced unless the result's weights, loaded afresh, give its validation outputs."""
        classes, rows = len(self._data.classes), sample_of(len(result.val.outputs))
        try:
            predictor = Predictor(self._config, classes, result.weights, result.thresholds, self._device)
        except RuntimeError as error:
            if "loading state_dict" not in str(error):
                raise
            raise NotReproduced(self._config.model.name, " ".join(str(error).split())) from None
        outputs = predictor.answer(self._data.val.images[rows]).outputs
        problem = disagreement(outputs, result.val.outputs, self._best["precision"], result.precision)
        if self._workers.sum(torch.tensor(int(problem is not None), device=self._device)):
            raise NotReproduced(self._config.model.name, problem or "they differ on another worker")

    def checkpoint(self) -> bytes:
        """Random states are not in it, as each epoch seeds its own."""
        return encode_checkpoint(
            {
                "weights": self._network.trained.state_dict(),
                "optimizer": self._optimizer.state_dict(),
                "scaler": self._scaler.state_dict(),
                "best": self._best,
                "history": [asdict(epoch) for epoch in self.history],
            }
        )

    def restore(self, checkpoint: bytes, written_by: tuple[int, bool] = (1, False)) -> None:
        """Goes on from a checkpoint. Raises ValueError, and changes nothing, if it cannot be trusted.

        `written_by` is the number of workers that wrote it, and whether they had GPUs. It matters only for a
        checkpoint of drsweep 0.1.
        """
        state = decode_checkpoint(checkpoint)
        if isinstance(state["optimizer"], list):
            self._upgrade(state, *written_by)
        self._network.trained.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._best, self.history = state["best"], [Epoch(**epoch) for epoch in state["history"]]

    def _upgrade(self, state: dict[str, Any], workers: int, had_gpus: bool) -> None:
        """Brings a checkpoint of drsweep 0.1 up to date, unless one of that version's faults touched it."""
        config, network = self._config, self._network
        in_passes = (config.micro_batch or math.inf) < config.batch_size
        if self._has_batch_norm and workers > 1 and (in_passes or not had_gpus):
            raise ValueError(f"its batch norm statistics depended on its having {workers} workers")
        precision = "bfloat16" if had_gpus and config.precision == "mixed" else "float32"
        best = state["best"] = state["best"] | {"precision": precision}
        if isinstance(network.whole, Classifier) and network.whole.frozen:
            if best["weights"].keys() != network.trained.state_dict().keys():
                raise ValueError("it holds the head alone, and more than the head trains")
            weights = {name: value.to(self._device) for name, value in best["weights"].items()}
            head = partial(torch.func.functional_call, network.trained.eval(), weights)
            outputs = self._runtime.infer(head, self._val_feed(sample_of(len(best["outputs"])))).cpu()
            if disagreement(outputs.numpy(), best["outputs"].numpy(), precision, self._runtime.precision):
                raise ValueError("its head was trained on the features of another backbone")
        state["optimizer"] = upgraded_optimizer_state(state["optimizer"], self._optimizer, network.whole)

    def _train(self, number: int) -> tuple[float, float, float]:
        """Trains an epoch, and returns its mean loss, last factor on the rate and first gradient norm."""
        config, steps = self._config, self._sampler.steps_per_epoch
        optimizer, scaler = self._optimizer, self._scaler
        losses = [epoch.loss for epoch in self.history]
        total = torch.zeros((), device=self._device)  # read once, as each read waits for the device
        self._parallel.train()
        for step, batch in enumerate(self._sampler.batches(number)):
            total += self._backpropagate(batch) * len(batch)
            scaler.unscale_(optimizer)
            if step == 0:
                gradients = [each.grad for each in self._parallel.parameters() if each.grad is not None]
                gradient_norm = nn.utils.get_total_norm(gradients)
            lr_factor = config.schedule.factor((number - 1) * steps + step, steps, config.epochs, losses)
            for group, rate in zip(optimizer.param_groups, self._base_rates, strict=True):
                group["lr"] = rate * lr_factor
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        loss = self._workers.sum(total).item() / (self._workers.count * len(self._sampler.rows))
        return loss, lr_factor, gradient_norm.item()

    def _backpropagate(self, batch: Rows) -> Tensor:
        """This worker's loss, scaled so that its mean over the workers, which DDP takes, is the batch's."""
        passes = self._passes(batch)
        total = torch.zeros((), device=self._device)
        for number, (rows, fewest) in enumerate(passes, 1):
            with self._workers.accumulating(self._parallel, more_to_come=number < len(passes)):
                loss = self._summed_loss(rows, fewest) * (self._workers.count / len(batch))
                if number == 1 and (penalty := self._config.loss.penalty(self._network.trained)) is not None:
                    loss = loss + penalty
                self._scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _passes(self, batch: Rows) -> list[tuple[Rows, int]]:
        """This worker's rows in each pass, and the number of photos that stand-ins must bring them up to.

        DDP needs a pass on every worker, and batch norm two photos among all the workers.
        """
        workers = self._workers
        if not self._has_batch_norm:
            return [(rows, 1) for rows in workers.share(batch, self._network.pass_size)]
        # Which photos are normalised together must not depend on the workers, so they divide each pass.
        passes = np.array_split(batch, -(-len(batch) // (self._config.micro_batch or len(batch))))
        return [(np.array_split(rows, workers.count)[workers.rank], 1 + (len(rows) == 1)) for rows in passes]

    def _summed_loss(self, rows: Rows, fewest: int) -> Tensor:
        count, filled = len(rows), rows
        if count < fewest:  # stand-ins add no loss
            stand_ins = torch.randint(len(self._sampler.rows), (fewest - count,)).numpy()
            filled = np.append(rows, self._sampler.rows[stand_ins])
        self._workers.statistics.idle = count == 0
        inputs, labels = self._train_feed(filled), self._labels(filled)
        with self._runtime.autocast():
            outputs = self._parallel(inputs)
        losses = self._config.loss.per_photo(outputs.float(), labels)
        return (losses * self._class_weights[labels])[:count].sum()

    def _thresholds(self, val_outputs: Tensor) -> Thresholds | None:
        if not self._config.loss.regression:
            return None
        return fit_thresholds(val_outputs[:, 0].numpy(), self._data.val.labels, len(self._data.classes))

    def _answers(self, outputs: Tensor, thresholds: Thresholds | None) -> Answers:
        return answers_from(outputs, self._config.loss, len(self._data.classes), thresholds)

    def _merit(self, epoch: Epoch) -> float:
        return signed(self._objective, epoch.val[self._objective])

    def _seeded(self, epoch: int, rank: int) -> AbstractContextManager[None]:
        return seeded([self._seed, epoch, rank, 1], self._device)
