"""The one way from weights to answers, which validation, test, `evaluate` and `predict` share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drsweep.heartbeat import beat
from drsweep.models import Classifier, Task
from drsweep.models.cct import CCT
from drsweep.training.batches import as_input, to_device
from drsweep.training.config import RunConfig
from drsweep.training.dense import (
    convolutions_are_faster,
    convolve_dense_layers,
    multiply_whole_map_convolutions,
    subsample_before_pointwise_convolutions,
)
from drsweep.training.devices import default_device
from drsweep.training.folded_attention import fold_attention
from drsweep.training.grading import Answers, Thresholds, answers_from
from drsweep.training.losses import logits_of, output_width
from drsweep.training.precision import (
    compute_dtype,
    gains_from_bfloat16,
    keep_head_in_float32,
    processor_has_bfloat16,
)
from drsweep.training.seeding import seeded
from drsweep.training.winograd import use_winograd

BIASES = "loss_offsets"
_PHOTOS_AT_ONCE = 32
# No run has this key, so random state that a model fails to save cannot come out right by luck.
PREDICTION_KEY = (0, 0, 0, 2)


class Runtime:
    """How a run's network computes on a device: its precision, memory layout and dense layers.

    `share` is how much of a GPU the run has. `cpu_bfloat16` allows that precision on a CPU.
    """

    def __init__(
        self, config: RunConfig, device: torch.device, share: float = 1.0, cpu_bfloat16: bool = True
    ) -> None:
        self.device, self.share, self.dtype = device, share, compute_dtype(config, device)
        self._side, self._cpu_bfloat16 = config.image_size, cpu_bfloat16 and config.precision == "mixed"
        self._is_cct = isinstance(config.model, CCT)
        torch.backends.cudnn.allow_tf32 = config.precision == "mixed"  # on by default, even for float32

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def place(self, network: nn.Module) -> None:
        """Moves the network to the device. On a CPU, this also settles the precision."""
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device.type != "cpu":
            return
        subsample_before_pointwise_convolutions(network)
        multiply_whole_map_convolutions(network)
        if self._cpu_bfloat16 and processor_has_bfloat16() and gains_from_bfloat16(network, self._side):
            self.dtype = torch.bfloat16
            keep_head_in_float32(network)
            return
        if convolutions_are_faster():
            convolve_dense_layers(network)
        elif self._is_cct:  # its matrix products go to MKL, and larger networks have not been timed
            use_winograd(network)
        fold_attention(network)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    @torch.no_grad()
    def infer(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """One forward pass without gradients. The result is float32, on the device."""
        with self.autocast():
            outputs = logits_of(network(inputs)).float()
        beat()
        return outputs


def ends_in_its_head(network: nn.Module) -> bool:
    """Whether the network is a `Classifier` that does nothing but apply its head to its backbone."""
    forward = getattr(network.forward, "__func__", None)
    return forward is Classifier.forward and not (network._forward_hooks or network._forward_pre_hooks)


def add_biases(network: nn.Module, biases: Tensor | None) -> None:
    """Gives a network the biases that its loss learns. A hook adds them, so its weights keep their names."""
    if biases is None:
        return
    last = network.get_submodule("head") if ends_in_its_head(network) else network
    last.register_parameter(BIASES, nn.Parameter(biases))

    def add(layer: nn.Module, _: object, returned: Any) -> Any:
        logits = logits_of(returned) + layer.get_parameter(BIASES)
        return (logits, *returned[1:]) if isinstance(returned, tuple) else logits

    last.register_forward_hook(add)


class Predictor:
    """A finished run's network, built afresh from its complete weights.

    `precision` is the one that the run was scored in. A CPU uses bfloat16 only for a run that did.
    """

    def __init__(
        self,
        config: RunConfig,
        classes: int,
        weights: bytes | dict[str, Tensor],
        thresholds: Thresholds | None,
        device: torch.device | None = None,
        precision: str = "float32",
    ) -> None:
        self.config, self._classes, self.thresholds = config, classes, thresholds
        self.task = Task(config.loss.output_count(classes), config.image_size)
        self.width = output_width(config.loss, classes)
        self._device = device or default_device()
        self.runtime = Runtime(config, self._device, cpu_bfloat16=precision == "bfloat16")
        with seeded(PREDICTION_KEY, self._device):
            self.network = config.model.build(self.task)
            add_biases(self.network, config.loss.output_biases(classes))
            self.network.load_state_dict(
                safetensors.torch.load(weights) if isinstance(weights, bytes) else weights
            )
            self.runtime.place(self.network)
        self.network.eval()

    def answer(self, images: NDArray[np.uint8]) -> Answers:
        """Grades N×H×W×3 images of the config's size."""
        outputs = [torch.empty(0, self.width)]
        with seeded(PREDICTION_KEY, self._device):
            outputs += [self.runtime.infer(self.network, inputs).cpu() for inputs in self.batches(images)]
        return answers_from(torch.cat(outputs), self.config.loss, self._classes, self.thresholds)

    def batches(self, images: NDArray[np.uint8]) -> Iterable[Tensor]:
        size = min(_PHOTOS_AT_ONCE, self.config.batch_size, self.config.micro_batch or _PHOTOS_AT_ONCE)
        for start in range(0, len(images), size):
            yield as_input(to_device(np.array(images[start : start + size], order="C"), self._device))
