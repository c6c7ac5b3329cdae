"""Seeding every global random generator that a model or a loss may draw from."""

# ruff: noqa: NPY002

import pickle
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
            torch.manual_seed(torch_seed)
            random.seed(python_seed)
            np.random.seed(numpy_seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generator_states(device: torch.device) -> bytes:
    """A value that changes with every draw from those generators."""
    on_device = torch.cuda.get_rng_state(device).numpy() if device.type == "cuda" else None
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy(), on_device])
