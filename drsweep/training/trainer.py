"""The training loop, for one process and for DDP alike."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from drsweep.allocator import reuse_freed_memory
from drsweep.metrics import Scores, score, signed
from drsweep.progress import announce
from drsweep.training.augment import Augment
from drsweep.training.average import MovingAverage
from drsweep.training.checkpoint import (
    decode_checkpoint,
    encode_checkpoint,
    encode_weights,
    snapshot,
)
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Photos, Rows, Sampler
from drsweep.training.distributed import Workers
from drsweep.training.gradients import Backpropagation
from drsweep.training.grading import Answers, Thresholds, answers_from, fit_thresholds
from drsweep.training.inference import Runtime
from drsweep.training.losses import mean_loss
from drsweep.training.mixing import draw_mix
from drsweep.training.network import Infeasible, Network
from drsweep.training.old_checkpoints import checked_best, upgraded_optimizer_state
from drsweep.training.optimizers import parameter_groups
from drsweep.training.own_metrics import own_scores
from drsweep.training.results import CountedCost, Epoch, Result
from drsweep.training.seeding import generator_states, seeded, set_generator_states
from drsweep.training.verification import NotReproduced, verify_weights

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

_LOWER_THE_RATE = "Try a lower learning rate."


class Diverged(Exception):
    """The loss or the outputs are no longer finite."""


@dataclass
class _EpochSoFar:
    steps: int = 0
    seconds: float = 0.0
    lr_factor: float = 0.0
    gradient_norm: float = math.nan
    losses: list[float] = field(default_factory=list)
    """Each worker's loss, summed over the photos so far."""
    generators: list[str] = field(default_factory=list)
    """Each worker's random states. Between epochs there are none, as each epoch seeds its own."""


class Trainer:
    """One run. Under torch.distributed, every rank makes the same calls, `checkpoint` and `end_state` aside.

    `device_share` is how much of a GPU the run has.
    """

    def __init__(
        self,
        config: RunConfig,
        data: Data,
        seed: int,
        objective: str,
        device: torch.device,
        pretrained: Path | None = None,
        initial_weights: bytes | None = None,
        device_share: float = 1.0,
    ) -> None:
        config.check(data.classes)
        if config.model.pretrained_weights() and pretrained is None:
            raise ValueError(f'model "{config.model.name}" needs its pretrained weights')
        if device.type == "cpu":
            reuse_freed_memory()
        self.config, self._data, self._seed, self._objective = config, data, seed, objective
        self._device, self._workers = device, Workers()
        self._runtime = runtime = Runtime(config, device, device_share)
        self._sampler = Sampler(config, data, seed)
        with self._seeded(epoch=0, rank=0):
            start = pretrained, initial_weights, self._sampler.examples(data.train)
            network = Network(config, len(data.classes), runtime, self._workers, *start)
        self._network = network
        self._backpropagation = Backpropagation(config, data, self._sampler, network, runtime, self._workers)
        groups = parameter_groups(config.optimizer, network.whole, config.model.head_learning_rate())
        self._optimizer = config.optimizer.build(groups)
        self._base_rates = [group["lr"] for group in self._optimizer.param_groups]
        self._average = MovingAverage(network.trained, config.ema) if config.ema else None
        self._val_feed = network.feed(data.val, Augment(), data.cache)
        self._best: dict[str, Any] = {}
        self._so_far = _EpochSoFar()
        self.history: list[Epoch] = []
        parameters = sum(weight.numel() for weight in network.whole.parameters())
        self.cost = CountedCost(
            parameters, network.multiply_adds, config.epochs * self._sampler.steps_per_epoch
        )

    @property
    def finished(self) -> bool:
        done, patience = len(self.history), self.config.early_stopping or math.inf
        return bool(done >= self.config.epochs or done - self._best.get("epoch", 0) >= patience)

    @property
    def steps_taken(self) -> int:
        """In the current epoch."""
        return self._so_far.steps

    @property
    def steps_left(self) -> int:
        return self._sampler.steps_per_epoch - self._so_far.steps

    def train(self, steps: int) -> None:
        """Takes up to that many steps of the current epoch. Where it pauses changes no number."""
        started, so_far, workers = time.perf_counter(), self._so_far, self._workers
        batches = self._sampler.batches(len(self.history) + 1)[so_far.steps :][:steps]
        # Another number of workers divides the loss so far evenly, and draws afresh.
        as_before = len(so_far.generators) == workers.count
        before = so_far.losses[workers.rank] if as_before else fmean(so_far.losses or [0.0])
        total = torch.tensor(before, device=self._device)  # read once, as each read waits for the device
        with self._seeded(len(self.history) + 1, workers.rank, so_far.steps):
            if as_before:
                set_generator_states(so_far.generators[workers.rank], self._device)
            self._backpropagation.parallel.train()
            for batch in batches:
                total += self._step(batch) * len(batch)
            states = workers.gather((total.item(), generator_states(self._device) if self.steps_left else ""))
        so_far.losses, so_far.generators = [loss for loss, _ in states], [each for _, each in states if each]
        so_far.seconds += time.perf_counter() - started
        if not math.isfinite(sum(so_far.losses)):
            raise Diverged(f"the loss is not finite in epoch {len(self.history) + 1}. {_LOWER_THE_RATE}")

    def run_epoch(self) -> Epoch:
        """Takes the steps that are left of the current epoch, and validates."""
        if self.steps_left:
            self.train(self.steps_left)
        started, number, so_far = time.perf_counter(), len(self.history) + 1, self._so_far
        photos, averaged = self._data.val, self._average.in_place() if self._average else nullcontext()
        with self._seeded(number, self._workers.rank), averaged, torch.no_grad():
            outputs = self._network.outputs(self._val_feed, len(photos.labels))
            if not outputs.isfinite().all():
                raise Diverged(f"the outputs are not finite in epoch {number}. {_LOWER_THE_RATE}")
            val = self._answers(outputs, self._thresholds(outputs))
            labels = torch.tensor(photos.labels, device=self._device)
            val_loss = mean_loss(self.config.loss, outputs.to(self._device, copy=True), labels).item()
            epoch = Epoch(
                number=number,
                loss=fmean(so_far.losses) / len(self._sampler.rows),
                learning_rate=self.config.optimizer.lr * so_far.lr_factor,
                gradient_norm=_if_finite(so_far.gradient_norm),
                val=self._scores(photos, val, (self._objective, "qwk", "accuracy", "auc")),
                predicted=tuple(np.bincount(val.predicted, minlength=len(self._data.classes)).tolist()),
                seconds=so_far.seconds + time.perf_counter() - started,
                val_loss=_if_finite(val_loss),
            )
            if not self._best or self._merit(epoch) > self._merit(self.history[self._best["epoch"] - 1]):
                self._best = {"epoch": number, "weights": snapshot(self._network.state()), "outputs": outputs}
                self._best["precision"] = self._runtime.precision
        self.history.append(epoch)
        self._so_far = _EpochSoFar()
        return epoch

    def result(self) -> Result:
        """The best epoch's weights and predictions. Only here are the test photos looked at."""
        network, data = self._network, self._data
        with self._best_weights(), self._seeded(epoch=0, rank=0):
            outputs = network.outputs(network.feed(data.test, Augment(), data.cache), len(data.test.labels))
            if not outputs.isfinite().all():
                raise Diverged(f"the outputs on the test photos are not finite. {_LOWER_THE_RATE}")
            thresholds = self._thresholds(self._best["outputs"])
            val, test = self._answers(self._best["outputs"], thresholds), self._answers(outputs, thresholds)
            return Result(
                best_epoch=self._best["epoch"],
                weights=encode_weights(network.whole.state_dict()),
                thresholds=thresholds,
                precision=self._runtime.precision,
                val=val,
                test=test,
                val_scores=self._scores(data.val, val),
                test_scores=self._scores(data.test, test),
                has_frozen_weights=bool(network.frozen_weights),
            )

    def compute_test_features(self) -> None:
        """Leaves the test photos' frozen features in the cache, where building this left the others."""
        self._network.feed(self._data.test, Augment(), self._data.cache)

    def verify(self, result: Result) -> None:
        """Raises NotReproduced unless the result's weights, loaded afresh, give its validation outputs."""
        with self._best_weights(), self._seeded(epoch=0, rank=0):
            problem = verify_weights(
                self.config, self._data, result, self._best["precision"], self._network.whole
            )
        if problem := next(filter(None, self._workers.gather(problem)), None):
            raise NotReproduced(self.config.model.name, problem)

    def checkpoint(self) -> bytes:
        """The run as it stands, between two steps or two epochs."""
        return encode_checkpoint(self._state())

    def restore(self, checkpoint: bytes, written_by: tuple[int, bool] = (1, False)) -> None:
        """Goes on from a checkpoint. Raises ValueError, and changes nothing, if it cannot be trusted.

        `written_by` is the number of workers that wrote it, and whether they had GPUs. It matters only for a
        checkpoint of drsweep 0.1.
        """
        state, network = decode_checkpoint(checkpoint), self._network
        if isinstance(state["optimizer"], list):
            state["best"] = checked_best(
                state["best"], written_by, self.config, network, self._runtime, self._val_feed
            )
            state["optimizer"] = upgraded_optimizer_state(state["optimizer"], self._optimizer, network.whole)
        self._load(state)

    def end_state(self) -> bytes | None:
        """What a longer run needs, beside this one's result, to go on from here. None if it would differ."""
        last_step = len(self.history) * self._sampler.steps_per_epoch - 1
        if not self._has_the_same_rates(2 * self.config.epochs, self.history, [last_step]):
            return None
        best = {key: value for key, value in self._best.items() if key != "weights"}
        return encode_checkpoint(self._state() | {"best": best, "epochs": self.config.epochs})

    def extend(self, end_state: bytes, weights: bytes) -> None:
        """Goes on from a finished run that had fewer epochs, given its `end_state` and its complete weights.

        Raises ValueError, and changes nothing, unless this run would have taken the same steps.
        """
        state = decode_checkpoint(end_state)
        history = [Epoch(**epoch) for epoch in state["history"]]
        steps = range(len(history) * self._sampler.steps_per_epoch)
        if len(history) > self.config.epochs or not self._has_the_same_rates(state["epochs"], history, steps):
            raise ValueError("its schedule gave other learning rates")
        self._network.load_state(
            state["weights"]
        )  # to be refused here, before the next line changes anything
        self._network.whole.load_state_dict(safetensors.torch.load(weights))
        state["best"]["weights"] = snapshot(self._network.state())
        self._load(state)

    def _step(self, batch: Rows) -> Tensor:
        config, so_far, optimizer = self.config, self._so_far, self._optimizer
        scaler, step = (
            self._backpropagation.scaler,
            len(self.history) * self._sampler.steps_per_epoch + so_far.steps,
        )
        loss = self._backpropagation.run(
            batch, draw_mix(config.augment, config.image_size, [self._seed, step, 0, 3])
        )
        scaler.unscale_(optimizer)
        if so_far.steps == 0 or config.grad_clip:
            weights = [weight for weight in self._network.trained.parameters() if weight.grad is not None]
            norm = nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
            if so_far.steps == 0:
                so_far.gradient_norm = norm.item()
            if config.grad_clip:
                nn.utils.clip_grads_with_norm_(weights, config.grad_clip, norm)
        so_far.lr_factor = self._lr_factor(step, config.epochs, self.history)
        for group, rate in zip(optimizer.param_groups, self._base_rates, strict=True):
            group["lr"] = rate * so_far.lr_factor
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        if self._average:
            self._average.update()
        so_far.steps += 1
        announce(f"in epoch {len(self.history) + 1}", so_far.steps, self._sampler.steps_per_epoch)
        return loss

    def _lr_factor(self, step: int, epochs: int, history: list[Epoch]) -> float:
        steps = self._sampler.steps_per_epoch
        losses = [epoch.loss for epoch in history[: step // steps]]
        return float(self.config.schedule.factor(step, steps, epochs, losses))

    def _has_the_same_rates(self, epochs: int, history: list[Epoch], steps: Iterable[int]) -> bool:
        """Whether a run that plans that many epochs takes these steps at this run's learning rates."""
        own = self.config.epochs
        return all(
            self._lr_factor(step, epochs, history) == self._lr_factor(step, own, history) for step in steps
        )

    def _state(self) -> dict[str, Any]:
        return {
            "weights": self._network.state(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._backpropagation.scaler.state_dict(),
            "average": self._average and self._average.state_dict(),
            "best": self._best,
            "history": [asdict(epoch) for epoch in self.history],
            "so_far": asdict(self._so_far),
        }

    def _load(self, state: dict[str, Any]) -> None:
        self._network.load_state(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._backpropagation.scaler.load_state_dict(state["scaler"])
        if self._average:
            self._average.load_state_dict(state["average"])
        self._best, self.history = state["best"], [Epoch(**epoch) for epoch in state["history"]]
        self._so_far = _EpochSoFar(**state.get("so_far", {}))

    @contextmanager
    def _best_weights(self) -> Iterator[None]:
        latest = snapshot(self._network.state())
        self._network.load_state(self._best["weights"])
        try:
            yield
        finally:
            self._network.load_state(latest)

    def _thresholds(self, val_outputs: Tensor) -> Thresholds | None:
        if not self.config.loss.regression:
            return None
        return fit_thresholds(val_outputs[:, 0].numpy(), self._data.val.labels, len(self._data.classes))

    def _answers(self, outputs: Tensor, thresholds: Thresholds | None) -> Answers:
        return answers_from(outputs, self.config.loss, len(self._data.classes), thresholds)

    def _scores(self, photos: Photos, answers: Answers, only: Iterable[str] | None = None) -> Scores:
        given = (photos.labels, answers.predicted, answers.probabilities)
        return score(*given, self._data.classes, only) | own_scores(self.config.metrics, *given)

    def _merit(self, epoch: Epoch) -> float:
        return signed(self._objective, epoch.val[self._objective])

    def _seeded(self, epoch: int, rank: int, step: int = 0) -> AbstractContextManager[None]:
        return seeded([self._seed, epoch, rank, 1, *([step] if step else [])], self._device)


def _if_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
