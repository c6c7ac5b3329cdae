"""What the driver sends to a worker, and what comes back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from drsweep.options import Config
from drsweep.store import Store

Curve = Sequence[float | None]
Report = Callable[[str, Curve], bool]
"""From a run's id and its objective after each epoch so far, to whether it should go on."""


@dataclass(frozen=True)
class RunSpec:
    """One run to train."""

    run: str
    title: str
    store: Store
    hub: str
    config: Config
    seed: int
    fold: int | None
    objective: str
    pretrained: str | None
    init_from: str | None
    plugins: tuple[str, ...]
    """Like `hub`, `pretrained` and `init_from`, digests of what the store holds."""


@dataclass(frozen=True)
class Outcome:
    kind: Literal["finished", "stopped", "diverged", "infeasible", "failed", "lost"]
    """`lost` is a worker or node that went away, which is worth another try."""
    reason: str | None = None


@dataclass(frozen=True)
class Allocation:
    """What each run gets on this cluster."""

    workers: int
    cpus: int
    gpus: float
    parallel: int


_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "MemoryError", "low on memory", "bad_alloc")


def crash(traceback: str, worker_died: bool) -> Outcome:
    if any(sign in traceback for sign in _OUT_OF_MEMORY):
        advice = "Set a smaller base.micro_batch or image_size, or run fewer at once with resources.parallel."
        return Outcome("failed", f"Out of memory. {advice}\n{traceback}")
    raised = re.findall(r"^(?:\w+\.)*(\w*(?:Error|Exception|Key)\b.*)", traceback, re.MULTILINE)
    died = "Its worker died. One cause is a system that has no memory left."
    cause = raised[-1] if raised else died if worker_died else traceback.strip().splitlines()[-1]
    return Outcome("lost" if worker_died else "failed", f"{cause}\n{traceback}")
