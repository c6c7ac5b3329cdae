"""Telling whether a network that was loaded afresh gives the outputs that training recorded."""

import numpy as np
from numpy.typing import NDArray

from drsweep.training.data import Rows

_SAMPLE = 16
# The most that rounding moves an output, as a share of the largest output or of 1.
_ROUNDING = {"float32": 1e-3, "float16": 3e-2, "bfloat16": 1e-1}


class NotReproduced(Exception):
    """The weights that a run would store do not give the predictions that it would store."""

    def __init__(self, model: str, problem: str) -> None:
        super().__init__(
            f'model "{model}": its saved weights do not give its validation predictions, so `predict` and '
            f"`evaluate` would not use the model that was scored: {problem.rstrip('.')}. Likely causes are "
            "state that is not in the state dict (keep it in a parameter or a buffer), randomness in eval "
            "mode (test `self.training`), outputs that depend on the other photos of a batch, or layers "
            "that are built only when `task.pretrained` is set."
        )


def sample_of(count: int) -> Rows:
    """A few rows, spread evenly over a split."""
    return np.linspace(0, count - 1, min(count, _SAMPLE), dtype=np.int64)


def disagreement(sampled: NDArray[np.float32], recorded: NDArray[np.float32], *precisions: str) -> str | None:
    """How the outputs for `sample_of` a split differ from those recorded for it, if by more than rounding."""
    differences = np.abs(sampled - recorded[sample_of(len(recorded))]).max(1)
    tolerance = max(_ROUNDING[name] for name in precisions) * max(1.0, float(np.abs(recorded).max()))
    differing = int((~(differences <= tolerance)).sum())
    # Rounding can tip a hard choice inside a network, such as a top-k, for the odd photo.
    if differing <= len(differences) // 8:
        return None
    return f"the outputs of {differing} of {len(differences)} photos differ, by up to {differences.max():.3g}"
