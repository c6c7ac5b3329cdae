"""A run's network on its device: building it, and running it without gradients."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from drsweep.models.base import Classifier, Examples, Task
from drsweep.models.cost import counting_multiply_adds
from drsweep.models.libraries import Headless
from drsweep.models.lora import with_adapters_of
from drsweep.training.augment import Augment
from drsweep.training.batches import (
    Feed,
    as_input,
    photo_feed,
)
from drsweep.training.config import RunConfig
from drsweep.training.data import Photos
from drsweep.training.distributed import Workers
from drsweep.training.frozen import fixed_front
from drsweep.training.inference import BIASES, Runtime, add_biases
from drsweep.training.losses import logits_of, output_width
from drsweep.training.sections import FeatureCache, Located
from drsweep.training.stored_features import stored_features

_MULTIPLY_ADDS_FOR_A_BYTE = {"cpu": 200, "gpu": 50_000}
"""About what a device computes while a store sends one byte. Features that cost less are not sent."""
# The CPU's allocator, cuDNN and cuBLAS raise a plain RuntimeError, so only its words tell.
_MACHINE = re.compile(r"alloc|cuda|cudnn|cublas|find an engine", re.IGNORECASE)


class Infeasible(Exception):
    """The model cannot be built, or cannot run on photos of that size."""


class Network:
    """The network that a run trains. Of one with a frozen front, `trained` is the rest alone."""

    def __init__(
        self,
        config: RunConfig,
        classes: int,
        runtime: Runtime,
        workers: Workers,
        pretrained: Path | None = None,
        initial_weights: bytes | None = None,
        examples: Examples | None = None,
    ) -> None:
        self._config, self._runtime, self._device, self._workers = config, runtime, runtime.device, workers
        task = Task(config.loss.output_count(classes), config.image_size, pretrained, examples)
        self._width = output_width(config.loss, classes)
        self.pass_size = min(-(-config.batch_size // workers.count), config.micro_batch or config.batch_size)
        """The most photos in one pass on one worker."""
        with _or_infeasible(config):
            self.whole = whole = config.model.build(task)
            add_biases(whole, config.loss.output_biases(classes))
            if initial_weights:
                _start_from(whole, safetensors.torch.load(initial_weights), task.outputs)
            runtime.place(whole)
            self.multiply_adds = self._try_one_photo()
            self._fixed = fixed_front(whole, config.model, task, runtime)
        # Other weights differ with the seed, and a file for each would only fill the disk.
        self._shares_features = pretrained is not None and initial_weights is None
        self.trained = self._fixed.rest if self._fixed else whole
        """The part that changes. Feeds give its inputs."""
        backbone = whole.backbone.parameters() if isinstance(whole, Classifier) else ()
        self.frozen_weights = {weight for weight in backbone if not weight.requires_grad}

    def state(self) -> dict[str, Tensor]:
        """All that training may change, which is what a checkpoint must hold."""
        state = self.trained.state_dict(keep_vars=True)
        return {name: tensor.detach() for name, tensor in state.items() if tensor not in self.frozen_weights}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Raises ValueError, and changes nothing, if it is the state of another part of the network."""
        everything = self.trained.state_dict()
        if not self.state().keys() <= state.keys() <= everything.keys():
            raise ValueError("it holds other weights than those that train")
        self.trained.load_state_dict({**everything, **state})

    def photos(self, photos: Photos, augment: Augment) -> Feed:
        return photo_feed(photos.images, augment, self._device, self._runtime.share)

    def inputs(self, photos: Tensor) -> Tensor:
        """What `trained` takes for these photos."""
        return self._runtime.infer(self._fixed.front, photos).contiguous() if self._fixed else photos

    def feed(self, photos: Photos, augment: Augment, cache: FeatureCache | None) -> Feed:
        """The inputs of `trained` for rows of a split. A frozen front's are computed once, if possible."""
        orientations = augment.orientations
        # A run of fewer epochs than orientations would compute more features than it uses.
        if self._fixed and orientations and len(orientations) <= self._config.epochs:
            located = self._locate(photos, cache, self._fixed.shape)
            wanted = np.arange(len(photos.labels)) if photos.usable is None else photos.usable
            if read := stored_features(self._fixed, self._runtime, located, wanted, orientations):
                if augment.active:
                    return lambda rows: read(rows, augment.draw_orientations(len(rows)).numpy())
                return lambda rows: read(rows, 0)
        augmented = self.photos(photos, augment)
        return lambda rows: self.inputs(augmented(rows))

    def outputs(self, feed: Feed, count: int) -> Tensor:
        """The outputs for `count` rows, on the host. Each is computed by one worker, and all get them all."""
        self.trained.eval()
        self._workers.agree_on_buffers(self.trained)
        outputs = torch.zeros(count, self._width, device=self._device)
        for rows in self._workers.share(np.arange(count), self.pass_size):
            if len(rows):
                outputs[rows[0] : rows[-1] + 1] = self._runtime.infer(self.trained, feed(rows))
        return self._workers.sum(outputs).cpu()

    def _locate(self, photos: Photos, cache: FeatureCache | None, shape: tuple[int, ...]) -> Located:
        if not (cache and self._shares_features):
            return Located.alone(photos.images)
        price = _MULTIPLY_ADDS_FOR_A_BYTE["cpu" if self._device.type == "cpu" else "gpu"]
        is_worth_sending = self.multiply_adds > price * 4 * math.prod(shape)
        return cache.locate(photos)._replace(exchange=cache.exchange if is_worth_sending else None)

    def _try_one_photo(self) -> int:
        side = self._config.image_size
        photo = as_input(torch.zeros(1, side, side, 3, dtype=torch.uint8, device=self._device))
        with counting_multiply_adds() as counted:
            shape = tuple(logits_of(self.whole.eval()(photo)).shape)
        if shape != (1, self._width):
            raise ValueError(f"it returns shape {shape} for one photo, not {(1, self._width)}")
        return counted.total


def _start_from(network: nn.Module, weights: dict[str, Tensor], outputs: int) -> None:
    """Every weight must fit, but for an output layer that had another number of classes, and for adapters."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Headless):
            layer.follow(weights, f"{name}.")
    own = network.state_dict()
    weights = with_adapters_of(own, weights)
    weights = {name: value for name, value in weights.items() if name in own or not name.endswith(BIASES)}
    weights = {name: value for name, value in own.items() if name.endswith(BIASES)} | weights
    if odd := own.keys() ^ weights.keys():
        raise ValueError(f"init_from: only one of the two models has the weight {min(odd)}.")
    misfits = [name for name in own if own[name].shape != weights[name].shape]
    for name in misfits:
        if own[name].shape[1:] != weights[name].shape[1:] or len(own[name]) % outputs or len(misfits) > 2:
            raise ValueError(f"init_from: {name} has shape {tuple(weights[name].shape)} there, and not here.")
    network.load_state_dict(weights | {name: own[name] for name in misfits})


@contextmanager
def _or_infeasible(config: RunConfig) -> Iterator[None]:
    """Shapes that do not fit raise these three. Lack of memory and a faulty GPU are another matter."""
    try:
        yield
    except (RuntimeError, ValueError, AssertionError) as error:
        if isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError) or _MACHINE.search(str(error)):
            raise
        raise Infeasible(f'model "{config.model.name}" at {config.image_size} px: {error}') from error
