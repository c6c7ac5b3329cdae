"""How many of a sweep's runs may share a GPU, by their counted cost."""

from collections.abc import Iterable

import torch

from drsweep.models import Task
from drsweep.models.cost import counting_multiply_adds
from drsweep.training.config import RunConfig

MOST_RUNS_ON_A_GPU = 4
# A pass this small leaves a GPU waiting for Python. ResNet-18 at 224 px reaches the limit with 16 photos.
_MULTIPLY_ADDS_IN_A_PASS = 30 * 10**9
_PARAMETERS = 5 * 10**6


def runs_per_gpu(configs: Iterable[RunConfig]) -> int:
    """`MOST_RUNS_ON_A_GPU` if every config is small, and otherwise 1."""
    return MOST_RUNS_ON_A_GPU if all(map(_is_small, configs)) else 1


def _is_small(config: RunConfig) -> bool:
    side, photos = config.image_size, min(config.batch_size, config.micro_batch or config.batch_size)
    try:
        with torch.random.fork_rng(devices=[]):
            network = config.model.build(Task(config.loss.output_count(5), side)).eval()
            if sum(weight.numel() for weight in network.parameters()) > _PARAMETERS:
                return False
            with counting_multiply_adds() as counted:
                network(torch.zeros(1, 3, side, side))
    except Exception:  # it cannot train either, and its trial will say why
        return True
    return counted.total * photos <= _MULTIPLY_ADDS_IN_A_PASS
