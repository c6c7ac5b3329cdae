"""The learning rate over time, as a pure function of the run so far, so that a resumed run needs no state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from drsweep.options import Component, option, register


@dataclass(frozen=True)
class Schedule(Component, kind="schedule"):
    """The base of every schedule. It keeps no state, and the warm-up is applied on top of its `decay`.

    Example:
        @register("linear")
        @dataclass(frozen=True)
        class Linear(Schedule):
            def decay(self, epoch, epochs, losses):
                return 1 - epoch / epochs
    """

    warmup: float = option(0.0, "Epochs over which the rate first rises from 0.", ge=0, le=10_000)

    def factor(self, step: int, steps_per_epoch: int, epochs: int, losses: Sequence[float]) -> float:
        """The factor on the learning rate at a step, counted from 0. `losses` are the past epochs'."""
        rise = min(1.0, (step + 1) / (self.warmup * steps_per_epoch)) if self.warmup else 1.0
        return rise * self.decay(step / steps_per_epoch, epochs, losses)

    def decay(self, epoch: float, epochs: int, losses: Sequence[float]) -> float:
        """Return the factor on the learning rate.

        Args:
            epoch: How many epochs have passed, with a fraction for the steps of the current one.
            epochs: How many are planned.
            losses: The training loss of each finished epoch.
        """
        raise NotImplementedError(f'schedule "{self.name}" has no decay method')


@register("constant")
@dataclass(frozen=True)
class Constant(Schedule):
    """The optimizer's rate throughout."""

    def decay(self, epoch: float, epochs: int, losses: Sequence[float]) -> float:
        return 1.0


@register("step")
@dataclass(frozen=True)
class StepSchedule(Schedule):
    """Cuts the rate at fixed intervals."""

    every: int = option(30, "Epochs between cuts.", ge=1, le=100_000)
    gamma: float = option(0.1, "What each cut multiplies the rate by.", gt=0, le=1)

    def decay(self, epoch: float, epochs: int, losses: Sequence[float]) -> float:
        return self.gamma ** int(epoch // self.every)


@register("cosine")
@dataclass(frozen=True)
class Cosine(Schedule):
    """Half a cosine wave, from the end of the warm-up down to 0 at the end of the last epoch."""

    def decay(self, epoch: float, epochs: int, losses: Sequence[float]) -> float:
        if epoch <= self.warmup:
            return 1.0
        return (1 + math.cos(math.pi * (epoch - self.warmup) / (epochs - self.warmup))) / 2


@register("plateau")
@dataclass(frozen=True)
class Plateau(Schedule):
    """Cuts the rate when the training loss stalls."""

    patience: int = option(5, "Epochs in a row without progress that bring a cut.", ge=1, le=100_000)
    threshold: float = option(0.01, "Share by which the loss must beat its best to be progress.", ge=0, lt=1)
    gamma: float = option(0.1, "What each cut multiplies the rate by.", gt=0, le=1)

    def decay(self, epoch: float, epochs: int, losses: Sequence[float]) -> float:
        best, stalled, cuts = math.inf, 0, 0
        for loss in losses:
            best, stalled = (loss, 0) if loss < best * (1 - self.threshold) else (best, stalled + 1)
            if stalled == self.patience:
                stalled, cuts = 0, cuts + 1
        return self.gamma**cuts
