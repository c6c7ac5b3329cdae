"""What every strategy offers. None keeps state, so a relaunch goes on exactly where the records end."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from drsweep.metrics import direction, signed
from drsweep.options import Changes, Component, Config, Json, option
from drsweep.store.sweeps import Study, Trial

MAX_TRIALS = 10_000
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*([smhd])(?:ec|econd|in|inute|r|our|ay)?s?\s*"


@dataclass(frozen=True, eq=False)
class Space:
    """What a strategy knows of its sweep."""

    base: Config
    seeds: tuple[int, ...]
    objectives: tuple[str, ...]
    change: Callable[[Config, Changes], Config]
    """A config and `{dotted key: value}` give the changed config, resolved."""

    def merit(self, trial: Trial) -> float | None:
        """A completed trial's first objective, signed so that more is better."""
        score = trial.scores.get(self.objectives[0]) if trial.status == "completed" else None
        return None if score is None else self.signed(score)

    def signed(self, score: float) -> float:
        return signed(self.objectives[0], score)

    def best_of(self, curve: Iterable[float | None]) -> float:
        """The best score of these epochs, signed so that more is better."""
        best, sign = -math.inf, self._sign
        for score in curve:  # a plain loop, as each proposal asks this of every trial
            if score is not None and sign * score > best:
                best = sign * score
        return best

    @cached_property
    def _sign(self) -> int:
        return direction(self.objectives[0])

    def best_known(self, trial: Trial) -> float:
        """A completed trial's merit, or the best that a running or pruned one has reached."""
        if trial.status in ("running", "pruned"):
            return self.best_of(trial.curve)
        return -math.inf if (merit := self.merit(trial)) is None else merit

    def ranked(self, trials: Iterable[Trial]) -> list[Trial]:
        """The trials that have a score, best first. Equal ones keep their order."""
        scored = [(merit, trial) for trial in trials if (merit := self.merit(trial)) is not None]
        return [trial for _, trial in sorted(scored, key=lambda pair: -pair[0])]


def cost_of(trial: Trial) -> float | None:
    """The multiply-adds that one photo's forward passes take in a full run, if they are known."""
    multiply_adds = trial.scores.get("multiply_adds") or trial.multiply_adds
    return multiply_adds and multiply_adds * trial.config["epochs"]


@dataclass(frozen=True)
class Proposal:
    config: Config
    drawn: Json = field(default_factory=dict)
    seeds: tuple[int, ...] | None = None
    """The sweep's own, unless given."""
    confirms: int | None = None


class Example(NamedTuple):
    place: str
    changes: Changes


@dataclass(frozen=True)
class Confirm:
    top: int = option(3, "How many of the best trials to train again.", ge=1, le=100)
    seeds: int = option(5, "How many fresh seeds each of them gets.", ge=1, le=100)
    prune: bool = option(True, "Give no more seeds to a finalist that has clearly lost.")


class Judge(ABC):
    """Prunes one launch's trials. It knows only what it is told, so the stored trials can restore it."""

    @abstractmethod
    def record(self, trial: Trial) -> None:
        """Takes in a trial's new state. Trials first come in the order of their numbers."""

    @abstractmethod
    def should_stop(self, trial: Trial) -> bool:
        """Asked after each new epoch of a trial's first run has been recorded."""

    def next_to_resume(self, is_ending: bool) -> int | None:
        """A pruned trial that should go on now. `is_ending` says that no more trials will be proposed."""
        return None


@dataclass(frozen=True)
class Strategy(Component, ABC, kind="strategy"):
    trials: int | None = option(None, "Propose no more trials than this.", ge=1, le=MAX_TRIALS)
    max_time: float | str | None = option(
        None, "Propose no more trials after this long, over all launches: seconds, or `45m`, `2h30m`, `1d`."
    )
    confirm: Confirm | None = option(None, "After the search, rank its best trials again on fresh seeds.")

    compares_trials: ClassVar[bool] = False
    """Whether the scores so far steer the proposals."""
    samples: ClassVar[bool] = False
    """Whether a proposal takes time, and never has to wait for a running trial."""

    def __post_init__(self) -> None:
        if self.max_seconds <= 0:
            raise ValueError(f'max_time must be a time such as 90s, 45m or 2h30m, got "{self.max_time}".')

    @property
    def max_seconds(self) -> float:
        if not isinstance(self.max_time, str):
            return float("inf") if self.max_time is None else self.max_time
        text = self.max_time.lower()
        if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
            return 0
        return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_DURATION_PART, text))

    @abstractmethod
    def examples(self) -> Iterator[Example]:
        """Changes to the base that between them use every value given, so that all can be checked early."""

    @abstractmethod
    def size(self, space: Space) -> int:
        """How many trials to plan for, whatever `trials` says. `propose` alone ends the search."""

    @abstractmethod
    def planned_configs(self, space: Space) -> list[Config]:
        """The configs that it will propose whatever the scores are, in order."""

    @abstractmethod
    def propose(self, space: Space, trials: Sequence[Trial]) -> Proposal | None:
        """The next trial, or None to wait for those that run. If none does, the search is over."""

    def prunes(self, space: Space) -> bool:
        """If so, a trial's other seeds wait until its first has finished."""
        return False

    def judge(self, space: Space) -> Judge | None:
        """A new judge, if the strategy prunes."""
        return None

    def prunes_finalists(self, space: Space) -> bool:
        return bool(self.confirm and self.confirm.prune) and len(space.objectives) == 1

    def tables(self, space: Space, trials: Sequence[Trial]) -> list[Study]:
        return []
