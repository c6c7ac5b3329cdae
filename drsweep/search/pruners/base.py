"""What every pruner offers, and the points at which trials with different schedules can be compared."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from drsweep.options import Component, Config
from drsweep.search.strategy import Judge, Space


@dataclass(frozen=True)
class Pruner(Component, ABC, kind="pruner"):
    @abstractmethod
    def judge(self, space: Space, finalists: int) -> Judge:
        """A judge for one launch. `finalists` is how many completed trials `confirm` will ask for."""


def warmup_of(config: Config) -> float:
    return float(min(config["schedule"].get("warmup", 0), config["epochs"]))


def share_done(config: Config, epoch: int) -> float:
    """The share of its training that a run has done, once past its warm-up, whose epochs count as half."""
    lag = warmup_of(config) / 2
    return (epoch - lag) / (config["epochs"] - lag)


def epoch_at(config: Config, share: float) -> int | None:
    """The epoch at which a run has done that share, or None if that is in its warm-up or its last two."""
    lag = warmup_of(config) / 2
    epoch = math.floor(lag + share * (config["epochs"] - lag) + 0.5)
    return epoch if math.ceil(warmup_of(config)) < epoch < config["epochs"] - 1 else None
