"""Checkpoints and weights as bytes. Neither can run code when it is loaded."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn, optim

_SEAL = hashlib.sha256().digest_size
# What torch.optim calls the entries of an optimizer's state in a checkpoint of drsweep 0.1.
_STATE_NAMES = {"mean": "exp_avg", "velocity": "momentum_buffer", "momentum_product": "mu_product"}
_SCALE_NAMES = {"Adamax": "exp_inf", "RMSprop": "square_avg"}


def encode_checkpoint(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    buffer.write(hashlib.sha256(buffer.getvalue()).digest())  # torch.load does not notice a flipped bit
    return buffer.getvalue()


def decode_checkpoint(checkpoint: bytes) -> dict[str, Any]:
    content, seal = checkpoint[:-_SEAL], checkpoint[-_SEAL:]
    if hashlib.sha256(content).digest() != seal:
        raise ValueError("it is damaged")
    state: dict[str, Any] = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return state


def upgraded_optimizer_state(
    states: list[dict[str, Tensor]], optimizer: optim.Optimizer, network: nn.Module
) -> dict[str, Any]:
    """An optimizer's state dict, from drsweep 0.1's list with an entry for each trainable weight."""
    names = _STATE_NAMES | {"scale": _SCALE_NAMES.get(type(optimizer).__name__, "exp_avg_sq")}
    state_of = dict(zip((each for each in network.parameters() if each.requires_grad), states, strict=True))
    grouped = [state_of[weight] for group in optimizer.param_groups for weight in group["params"]]
    renamed = [{names.get(name, name): value for name, value in state.items()} for state in grouped]
    return optimizer.state_dict() | {"state": dict(enumerate(renamed))}


def snapshot(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A copy on the host, in the plain layout that safetensors needs."""
    plain = torch.contiguous_format
    return {name: value.to("cpu", copy=True, memory_format=plain) for name, value in weights.items()}


def encode_weights(weights: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save(snapshot(weights))
