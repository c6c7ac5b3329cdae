"""A finished run's network, with its thresholds as they were fitted."""

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from drsweep.models import Task
from drsweep.training.config import RunConfig
from drsweep.training.feed import as_input
from drsweep.training.grading import Thresholds, answers

_PHOTOS_AT_ONCE = 32


class TrainedNetwork:
    def __init__(
        self, config: RunConfig, classes: int, weights: bytes, thresholds: Thresholds | None
    ) -> None:
        self.config, self._classes, self._thresholds = config, classes, thresholds
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._network = config.model.build(Task(config.loss.output_count(classes), config.image_size))
        self._network.load_state_dict(safetensors.torch.load(weights))
        self._network.to(self._device).eval()

    @torch.no_grad()
    def answer(self, images: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The classes and the probabilities, for N×H×W×3 images of the config's size."""
        step = min(_PHOTOS_AT_ONCE, self.config.micro_batch or self.config.batch_size)
        batches = (torch.tensor(images[start : start + step]) for start in range(0, len(images), step))
        outputs = torch.cat([self._network(as_input(batch.to(self._device))).cpu() for batch in batches])
        return answers(outputs, self.config.loss, self._classes, self._thresholds)
