"""Everything that decides a run's numbers, apart from its photos, seed and objective."""

import re
from dataclasses import dataclass
from typing import Literal

from drsweep.classes import Classes
from drsweep.models import Model
from drsweep.models.cct import CCT
from drsweep.options import option
from drsweep.training import ordinal_losses  # noqa: F401
from drsweep.training.augment import Augment
from drsweep.training.losses import BatchLoss, CrossEntropy, Loss
from drsweep.training.optimizers import Adam, Optimizer
from drsweep.training.own_metrics import Metric
from drsweep.training.schedules import Constant, Schedule

__all__ = ["TRAINING_VERSION", "Loss", "Model", "Optimizer", "RunConfig", "Schedule"]

TRAINING_VERSION = 1
"""Part of every run's id. Raise it whenever the same config, photos and seed would give other numbers."""


@dataclass(frozen=True)
class RunConfig:
    """A sweep file's `base`. Every option, at any depth, can be an axis."""

    image_size: int = option(16, "Side of the photos that the model sees, in pixels.", ge=4, le=4096)
    epochs: int = option(100, "Passes over the training photos.", ge=1, le=100_000)
    batch_size: int = option(256, "Photos in an optimizer step, over all workers.", ge=1, le=1_000_000)
    micro_batch: int | None = option(
        None,
        "Most photos in one pass on one worker or, with batch norm, on all together. Gradients add up.",
        ge=1,
        le=1_000_000,
    )
    model: Model = option(CCT(), "The network.")
    loss: Loss = option(CrossEntropy(), "What is minimised.")
    optimizer: Optimizer = option(Adam(), "How the weights are updated.")
    schedule: Schedule = option(Constant(), "The learning rate over time.")
    augment: Augment = option(Augment(), "Online augmentation.")
    grad_clip: float | None = option(
        None, "Scale down the gradient of a step whose norm is larger than this.", gt=0, le=1e30
    )
    ema: float | None = option(
        None,
        "The decay, for each step, of a moving average of the weights, which is then scored.",
        gt=0,
        lt=1,
    )
    metrics: tuple[Metric, ...] = option((), "Plug-in metrics to record, beside the built-in ones.")
    class_weights: Literal["balanced"] | tuple[float, ...] | None = option(
        None, "A weight on each class's loss. `balanced` is the inverse of its frequency in an epoch."
    )
    oversample: bool = option(False, "Draw every class equally often. An epoch keeps its length.")
    train_fraction: float = option(
        1.0, "Train on this share of each class's photos, each with all its variants.", gt=0, le=1
    )
    early_stopping: int | None = option(
        None, "Stop after this many epochs without a better validation score.", ge=1, le=100_000
    )
    init_from: str | None = option(
        None,
        "`SWEEP/TRIAL`: start from that trial's weights, of the same seed if it has it.",
        in_identity=False,
    )
    precision: Literal["mixed", "float32"] = option(
        "mixed", "`mixed` uses 16 bits on GPUs, and for large networks on processors that have bfloat16."
    )

    def __post_init__(self) -> None:
        if (needed := self.model.only_loss) not in (None, self.loss.name):
            raise ValueError(
                f'model "{self.model.name}" needs loss "{needed}". Set `loss: {needed}` with it.'
            )
        if self.init_from is not None and not re.fullmatch(r"[^/]+/\d{1,9}", self.init_from):
            raise ValueError(
                f'init_from must be a sweep and a trial, as in eyepacs/3, got "{self.init_from}".'
            )
        if isinstance(self.loss, BatchLoss) and self.batch_size == 1:
            raise ValueError(f'loss "{self.loss.name}" compares the photos of a batch. Raise batch_size.')
        if len({metric.name for metric in self.metrics}) < len(self.metrics):
            raise ValueError("metrics: list each once, as its scores are stored under its name.")
        weights = self.class_weights
        if isinstance(weights, tuple) and not all(1e-6 <= weight <= 1e6 for weight in weights):
            raise ValueError("each of class_weights must lie between 1e-6 and 1e6.")

    def check(self, classes: Classes) -> None:
        """Raises ValueError if these options cannot go with a hub's classes."""
        if (self.loss.regression or self.loss.needs_ordered_classes) and classes.graded < len(classes):
            unordered = ", ".join(classes.names[classes.graded :])
            raise ValueError(
                f'loss "{self.loss.name}" needs every class on one scale of grades, and these are not: '
                f"{unordered}. Choose another loss, such as cross_entropy."
            )
        if isinstance(self.class_weights, tuple) and len(self.class_weights) != len(classes):
            raise ValueError(
                f"class_weights has {len(self.class_weights)} numbers for {len(classes)} classes. "
                f"Give one for each of: {', '.join(classes.names)}."
            )
