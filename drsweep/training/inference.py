"""The one way from weights to answers, which validation, test, `evaluate` and `predict` share."""

from collections.abc import Callable, Iterable

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drsweep.models import Task
from drsweep.training.batches import as_input, to_device
from drsweep.training.config import RunConfig
from drsweep.training.dense import convolutions_are_faster, convolve_dense_layers
from drsweep.training.grading import Answers, Thresholds, answers_from
from drsweep.training.seeding import seeded

_PHOTOS_AT_ONCE = 32
# No run has this key, so random state that a model fails to save cannot come out right by luck.
PREDICTION_KEY = (0, 0, 0, 2)


class Runtime:
    """How a run's network computes on a device: its precision, memory layout and dense layers."""

    def __init__(self, config: RunConfig, device: torch.device) -> None:
        self.device, self.dtype = device, compute_dtype(config, device)
        self.precision = str(self.dtype).removeprefix("torch.")
        torch.backends.cudnn.allow_tf32 = config.precision == "mixed"  # on by default, even for float32

    def place(self, network: nn.Module) -> None:
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device.type == "cpu" and convolutions_are_faster():
            convolve_dense_layers(network)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    @torch.no_grad()
    def infer(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """One forward pass without gradients. The result is float32, on the device."""
        with self.autocast():
            return network(inputs).float()


class Predictor:
    """A finished run's network, built afresh from its stored weights."""

    def __init__(
        self,
        config: RunConfig,
        classes: int,
        weights: bytes,
        thresholds: Thresholds | None,
        device: torch.device | None = None,
    ) -> None:
        self.config, self._classes, self.thresholds = config, classes, thresholds
        self.task = Task(config.loss.output_count(classes), config.image_size)
        self._device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.runtime = Runtime(config, self._device)
        with seeded(PREDICTION_KEY, self._device):
            self.network = config.model.build(self.task)
        self.network.load_state_dict(safetensors.torch.load(weights))
        self.runtime.place(self.network)
        self.network.eval()

    def answer(self, images: NDArray[np.uint8]) -> Answers:
        """Grades N×H×W×3 images of the config's size."""
        outputs = [torch.empty(0, self.task.outputs)]
        with seeded(PREDICTION_KEY, self._device):
            outputs += [self.runtime.infer(self.network, inputs).cpu() for inputs in self.batches(images)]
        return answers_from(torch.cat(outputs), self.config.loss, self._classes, self.thresholds)

    def batches(self, images: NDArray[np.uint8]) -> Iterable[Tensor]:
        size = min(_PHOTOS_AT_ONCE, self.config.batch_size, self.config.micro_batch or _PHOTOS_AT_ONCE)
        for start in range(0, len(images), size):
            yield as_input(to_device(np.array(images[start : start + size], order="C"), self._device))


def compute_dtype(config: RunConfig, device: torch.device) -> torch.dtype:
    if config.precision == "float32" or device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
