"""Recorded learning curves, and workers that replay them in place of training."""

import heapq
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from drsweep.options import Json

Array = NDArray[np.float64]
_MOST_CHOICES = 8


@dataclass(frozen=True)
class RecordedTask:
    name: str
    axes: Json
    """As in a sweep file. A range is the hyperparameter's quantile, so that any file's scales suit."""
    values: Array
    """Configs × axes: the quantile, or the place among the choices."""
    losses: Array
    """Configs × epochs, on validation. They are infinite from the epoch in which a run diverged."""
    costs: Array
    """Of one epoch of each config, with a mean of 1."""
    judges: dict[str, Array]
    """Each config's final losses that no search sees."""
    has_base: bool
    """Whether config 0 is a base that someone chose. Otherwise the seed picks one."""

    @property
    def epochs(self) -> int:
        return int(self.losses.shape[1])

    @cached_property
    def ranks(self) -> Array:
        """Of each config's best validation loss, from 1."""
        return np.asarray(rankdata(self.losses.min(axis=1), method="min"), dtype=float)

    def base(self, seed: int) -> Json:
        row = 0 if self.has_base else np.random.default_rng(seed).integers(len(self.values))
        pairs = zip(self.axes.items(), self.values[row].tolist(), strict=True)
        return {key: axis[int(value)] if isinstance(axis, list) else value for (key, axis), value in pairs}

    def distances(self, proposal: Json) -> Array:
        """Squared, to every config. Each axis spans 1, and two different words are 1/2 apart."""
        total = np.zeros(len(self.values))
        for column, (key, axis) in zip(self.values.T, self.axes.items(), strict=True):
            if not isinstance(axis, list):
                total += (column - proposal[key]) ** 2
            elif isinstance(axis[0], str):
                total += (column != axis.index(proposal[key])) / 4
            else:
                total += ((column - axis.index(proposal[key])) / len(axis)) ** 2
        return total


def read_tasks(path: Path) -> list[RecordedTask]:
    """The file's form is in docs/search.md."""
    with np.load(path) as file:
        arrays = dict(file)
    if missing := {"hp", "valid_loss"} - arrays.keys():
        raise SystemExit(f'{path} has no array "{min(missing)}". docs/search.md gives the form of the file.')
    count = len(arrays["valid_loss"])
    return [_read_task(arrays, index) for index in range(count)]


def _read_task(arrays: dict[str, Any], index: int) -> RecordedTask:
    def curves(name: str) -> Array:
        table = arrays[name][index, :, 1:].astype(float)  # point 0 is before training
        return np.where(np.logical_or.accumulate(~np.isfinite(table), axis=1), np.inf, table)

    def at_best_epoch(name: str, val: str) -> Array:
        picked = np.take_along_axis(curves(name), curves(val).argmin(axis=1)[:, None], axis=1)
        worst = picked[np.isfinite(picked)].max(initial=0)
        return np.asarray(np.minimum(picked[:, 0], worst))  # for a run that diverged or was not recorded

    hyperparameters = arrays["hp"][index] if arrays["hp"].ndim == 3 else arrays["hp"]
    written = list(json.loads(str(arrays["axes"])).values()) if "axes" in arrays else None
    axes: Json = {}
    columns = []
    for number, column in enumerate(np.nan_to_num(hyperparameters.astype(float)).T):
        distinct, places = np.unique(column, return_inverse=True)
        if len(distinct) > _MOST_CHOICES:
            axes[f"x{number}"] = {"low": 0.0, "high": 1.0}
            columns.append((rankdata(column) - 0.5) / len(column))
        elif len(distinct) > 1:
            are_words = written and isinstance(written[number], list) and isinstance(written[number][0], str)
            axes[f"x{number}"] = [f"c{place}" if are_words else place for place in range(len(distinct))]
            columns.append(places)
    judges = {
        label: at_best_epoch(name, val)
        for label, name, val in [
            ("test", "test_loss", "valid_loss"),
            ("second_seed", "second_valid_loss", "second_valid_loss"),
            ("second_seed_test", "second_test_loss", "second_valid_loss"),
        ]
        if name in arrays
    }
    costs = arrays["multiply_adds"][index] if "multiply_adds" in arrays else np.ones(len(hyperparameters))
    return RecordedTask(
        name=str(arrays["tasks"][index]) if "tasks" in arrays else f"task {index}",
        axes=axes,
        values=np.column_stack(columns).astype(float),
        losses=curves("valid_loss"),
        costs=costs / costs.mean(),
        judges=judges,
        has_base="axes" in arrays,
    )


class ReplayedSearch(ABC):
    """A search, as its workers see it."""

    @abstractmethod
    def next_run(self) -> tuple[str, Json] | None:
        """A run's name and its values on the axes. A name that comes again goes on where it stopped."""

    @abstractmethod
    def on_epoch(self, run: str, losses: list[float], cost: float) -> bool:
        """Whether the run goes on. Its last loss is infinite if it has diverged."""


class Leader(NamedTuple):
    """A config became the best so far."""

    spent: float
    """All workers' training until then, in full runs of the mean cost."""
    config: int


class Trace(NamedTuple):
    seen: list[Leader]
    """By the best validation loss of any epoch."""
    completed: list[Leader]
    """Among the runs that reached their last epoch."""
    trials: int
    resumes: int


def replay(task: RecordedTask, search: ReplayedSearch, workers: int, budget: float) -> Trace:
    """A proposal trains the nearest recorded config that is not yet tried. The search is not told which."""
    configs: dict[str, int] = {}
    reached: dict[str, int] = {}
    busy: list[tuple[float, int, str]] = []
    leaders: dict[str, list[Leader]] = {"seen": [], "completed": []}
    best = dict.fromkeys(leaders, np.inf)
    order, now, spent, resumes = count(), 0.0, 0.0, 0

    def train_an_epoch(run: str) -> None:
        heapq.heappush(busy, (now + task.costs[configs[run]], next(order), run))

    while spent < budget:
        while len(busy) < workers and (proposal := search.next_run()):
            run, values = proposal
            resumes += run in configs
            if run not in configs:
                distances = task.distances(values)
                distances[list(configs.values())] = np.inf
                configs[run], reached[run] = int(distances.argmin()), 0
            train_an_epoch(run)
        if not busy:
            break
        now, _, run = heapq.heappop(busy)
        config, reached[run] = configs[run], reached[run] + 1
        spent += task.costs[config] / task.epochs
        losses = task.losses[config, : reached[run]].tolist()
        is_complete = len(losses) == task.epochs and losses[-1] < np.inf
        for kind in ("seen", "completed")[: 1 + is_complete]:
            if min(losses) < best[kind]:
                best[kind] = min(losses)
                leaders[kind].append(Leader(spent, config))
        if search.on_epoch(run, losses, task.costs[config]):
            train_an_epoch(run)
    return Trace(leaders["seen"], leaders["completed"], len(configs), resumes)
