"""Seeding every global random generator that a model or a loss may draw from."""

# ruff: noqa: NPY002

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(key: Sequence[int], device: torch.device) -> Iterator[None]:
    """Seeds PyTorch's, Python's and NumPy's generators from `key`, and restores their states afterwards."""
    # Each gets its own seed: all three are Mersenne Twisters, which one seed could put in step.
    torch_seed, python_seed, numpy_seed = np.random.SeedSequence(key).generate_state(3).tolist()
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            # `torch.manual_seed` also seeds absent devices, and formats a stack trace for each.
            (torch.default_generator if device.type == "cpu" else torch).manual_seed(torch_seed)
            random.seed(python_seed)
            np.random.seed(numpy_seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generator_states(device: torch.device) -> str:
    """The states of those generators, as JSON. It changes with every draw from them."""
    name, key, *rest = np.random.get_state()
    on_host = torch.get_rng_state().numpy().tobytes().hex()
    on_gpu = torch.cuda.get_rng_state(device).numpy().tobytes().hex() if device.type == "cuda" else None
    return json.dumps([random.getstate(), [name, np.asarray(key).tolist(), *rest], on_host, on_gpu])


def set_generator_states(states: str, device: torch.device) -> None:
    (version, key, gauss), numpy_state, on_host, on_gpu = json.loads(states)
    random.setstate((version, tuple(key), gauss))
    np.random.set_state(tuple(numpy_state))
    torch.set_rng_state(torch.frombuffer(bytearray.fromhex(on_host), dtype=torch.uint8))
    if on_gpu and device.type == "cuda":
        torch.cuda.set_rng_state(torch.frombuffer(bytearray.fromhex(on_gpu), dtype=torch.uint8), device)
