"""Going on from a checkpoint of drsweep 0.1, unless one of that version's faults touched it."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, optim

from drsweep.models import Classifier
from drsweep.training.batch_norm import batch_norm_layers
from drsweep.training.batches import Feed
from drsweep.training.config import RunConfig
from drsweep.training.inference import Runtime
from drsweep.training.network import Network
from drsweep.training.verification import disagreement, sample_of

# What torch.optim calls the entries of an optimizer's state.
_STATE_NAMES = {"mean": "exp_avg", "velocity": "momentum_buffer", "momentum_product": "mu_product"}
_SCALE_NAMES = {"Adamax": "exp_inf", "RMSprop": "square_avg"}


def checked_best(
    best: dict[str, Any],
    written_by: tuple[int, bool],
    config: RunConfig,
    network: Network,
    runtime: Runtime,
    val: Feed,
) -> dict[str, Any]:
    """The checkpoint's best epoch in today's form. Raises ValueError if the run cannot be trusted."""
    workers, had_gpus = written_by
    in_passes = (config.micro_batch or math.inf) < config.batch_size
    if batch_norm_layers(network.trained) and workers > 1 and (in_passes or not had_gpus):
        raise ValueError(f"its batch norm statistics depended on its having {workers} workers")
    precision = "bfloat16" if had_gpus and config.precision == "mixed" else "float32"
    if isinstance(network.whole, Classifier) and network.whole.frozen:
        if best["weights"].keys() != network.trained.state_dict().keys():
            raise ValueError("it holds the head alone, and more than the head trains")
        weights = {name: value.to(runtime.device) for name, value in best["weights"].items()}
        head = partial(torch.func.functional_call, network.trained.eval(), weights)
        outputs = runtime.infer(head, val(sample_of(len(best["outputs"])))).cpu()
        if disagreement(outputs.numpy(), best["outputs"].numpy(), precision, runtime.precision):
            raise ValueError("its head was trained on the features of another backbone")
    return best | {"precision": precision}


def upgraded_optimizer_state(
    states: list[dict[str, Tensor]], optimizer: optim.Optimizer, network: nn.Module
) -> dict[str, Any]:
    """An optimizer's state dict, from a list with an entry for each trainable weight."""
    names = _STATE_NAMES | {"scale": _SCALE_NAMES.get(type(optimizer).__name__, "exp_avg_sq")}
    state_of = dict(zip((each for each in network.parameters() if each.requires_grad), states, strict=True))
    grouped = [state_of[weight] for group in optimizer.param_groups for weight in group["params"]]
    renamed = [{names.get(name, name): value for name, value in state.items()} for state in grouped]
    return optimizer.state_dict() | {"state": dict(enumerate(renamed))}
