"""Checkpoints and weights as bytes. Neither can run code when it is loaded."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

_SEAL = hashlib.sha256().digest_size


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


def snapshot(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A copy on the host, in the plain layout that safetensors needs."""
    plain = torch.contiguous_format
    return {name: value.to("cpu", copy=True, memory_format=plain) for name, value in weights.items()}


def encode_weights(weights: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save(snapshot(weights))
