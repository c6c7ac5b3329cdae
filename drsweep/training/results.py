"""What the training loop reports of a run."""

from dataclasses import dataclass

from drsweep.metrics import Scores
from drsweep.training.grading import Answers, Thresholds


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
    """Without class weights, mixing, extra outputs or a penalty. It is None where it is not finite."""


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
    has_frozen_weights: bool
