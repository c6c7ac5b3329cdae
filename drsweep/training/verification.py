"""Telling whether a network that was loaded afresh gives the outputs that training recorded."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Rows
from drsweep.training.frozen import is_built_in
from drsweep.training.inference import Predictor
from drsweep.training.losses import logits_of
from drsweep.training.results import Result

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


def verify_weights(
    config: RunConfig, data: Data, result: Result, best_precision: str, live: nn.Module
) -> str | None:
    """Loads the result's weights afresh, and returns how their outputs differ from its own, if they do.

    `live` is the network that was trained, with those weights.
    """
    device, rows = next(live.parameters()).device, sample_of(len(result.val.outputs))
    try:
        fresh = Predictor(
            config, len(data.classes), result.weights, result.thresholds, device, result.precision
        )
    except RuntimeError as error:
        if "loading state_dict" not in str(error):
            raise
        return " ".join(str(error).split())
    # A built-in model treats all photos alike, and with frozen weights a whole sample could outlast its run.
    if result.has_frozen_weights and is_built_in(config.model):
        last = fresh.answer(data.val.images[-1:]).outputs
        if not disagreement(last, result.val.outputs[-1:], best_precision, result.precision):
            return None
    outputs = fresh.answer(data.val.images[rows]).outputs
    problem = disagreement(outputs, result.val.outputs, best_precision, result.precision)
    if problem or device.type != "cpu" or result.precision == "float32" or is_built_in(config.model):
        return problem
    # A mistake in a plug-in could hide in the rounding of bfloat16, so the two networks also meet in float32.
    photos = as_input(torch.from_numpy(data.val.images[rows]))
    with torch.no_grad():
        in_halves = torch.cat([logits_of(live.eval()(half)) for half in photos.chunk(2)])
        return disagreement(logits_of(fresh.network(photos)).numpy(), in_halves.numpy(), "float32")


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
