"""What the driver sends to a worker, and what comes back."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from drsweep.options import Config
from drsweep.store import Store

Curve = Sequence[float | None]
Report = Callable[[str, Curve], bool]
"""From a run's id and its objective after each epoch so far, to whether it should go on.

Within an epoch a run asks again with the same curve, to hear of a halt.
"""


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
    only_features: bool = False
    """Whether this is a helper, which computes its share of the run's frozen features and trains nothing."""


@dataclass(frozen=True)
class Site:
    """Where a worker runs."""

    node: str
    gpu: str | None = None
    """As CUDA_VISIBLE_DEVICES names it."""
    node_id: str = ""

    def __str__(self) -> str:
        return self.node if self.gpu is None else f"GPU {self.gpu} of {self.node}"


@dataclass(frozen=True)
class Outcome:
    kind: Literal["finished", "stopped", "diverged", "infeasible", "failed", "lost"]
    """`lost` is a worker that died, hung or had a faulty GPU, which is worth another try."""
    reason: str | None = None
    site: Site | None = None
    suspect: Literal["gpu", "node"] | None = None
    """What may be at fault, other than the run's own config and code."""
    multiply_adds: int | None = None
    """Of one photo's forward pass, from a run that stopped and so has no record."""


@dataclass(frozen=True)
class Allocation:
    """What each run gets on this cluster."""

    workers: int
    cpus: int
    gpus: float
    parallel: int
    hang_seconds: float = 1800
    """A worker that gives no sign of life for this long has hung."""
    nodes: int = 1
    """How many nodes the runs may be spread over."""


def gpu_id(index: int) -> str:
    """The name in CUDA_VISIBLE_DEVICES of the GPU that torch calls `index`."""
    visible = [each.strip() for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each]
    return visible[index] if index < len(visible) else str(index)
