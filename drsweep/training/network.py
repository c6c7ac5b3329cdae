"""A run's network on its device: building it, and running it without gradients."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from drsweep.digest import digest
from drsweep.models.base import Task
from drsweep.models.cost import counting_multiply_adds
from drsweep.training.augment import Augment
from drsweep.training.batches import Feed, as_input, computed_once, photo_feed
from drsweep.training.config import RunConfig
from drsweep.training.data import Photos, Rows
from drsweep.training.distributed import Workers
from drsweep.training.frozen import features_key
from drsweep.training.inference import Runtime

FEATURE_PIXELS_AT_ONCE = 1 << 19
# The CPU's allocator, cuDNN and cuBLAS raise a plain RuntimeError, so only its words tell.
_MACHINE = re.compile(r"alloc|cuda|cudnn|cublas|find an engine", re.IGNORECASE)


class Infeasible(Exception):
    """The model cannot be built, or cannot run on photos of that size."""


class Network:
    """The network that a run trains. Of one with a frozen backbone, `trained` is the head alone."""

    def __init__(
        self,
        config: RunConfig,
        task: Task,
        runtime: Runtime,
        workers: Workers,
        initial_weights: bytes | None = None,
    ) -> None:
        self._task, self._runtime, self._device, self._workers = task, runtime, runtime.device, workers
        self.pass_size = min(-(-config.batch_size // workers.count), config.micro_batch or config.batch_size)
        """The most photos in one pass on one worker."""
        with _or_infeasible(config):
            self.whole = whole = config.model.build(task)
            if initial_weights:
                _start_from(whole, safetensors.torch.load(initial_weights), task.outputs)
            runtime.place(whole)
            self.multiply_adds = self._try_one_photo()
            self._features_key = features_key(whole, config.model, task, runtime)
        # Other weights differ with the seed, and a file for each would only fill the disk.
        self._shares_features = task.pretrained is not None and initial_weights is None
        self.trained = whole if self._features_key is None else whole.get_submodule("head")
        """The part that changes. Feeds give its inputs."""

    def feed(self, photos: Photos, augment: Augment, cache: Path | None) -> Feed:
        images = photo_feed(photos.images, augment, self._device)
        if self.trained is self.whole:
            return images
        backbone = self.whole.get_submodule("backbone")

        def features(rows: Rows) -> Tensor:
            return self._runtime.infer(backbone, images(rows)).contiguous()

        if augment.active or not len(photos.labels):
            return features
        # Not this run's own pass size: rounding may depend on it, and other runs will read these features.
        size = max(1, FEATURE_PIXELS_AT_ONCE // self._task.image_size**2)
        return computed_once(features, len(photos.labels), size, self._device, self._file(photos, cache))

    def outputs(self, feed: Feed, count: int) -> Tensor:
        """The outputs for `count` rows, on the host. Each is computed by one worker, and all get them all."""
        self.trained.eval()
        self._workers.agree_on_buffers(self.trained)
        outputs = torch.zeros(count, self._task.outputs, device=self._device)
        for rows in self._workers.share(np.arange(count), self.pass_size):
            if len(rows):
                outputs[rows[0] : rows[-1] + 1] = self._runtime.infer(self.trained, feed(rows))
        return self._workers.sum(outputs).cpu()

    def _try_one_photo(self) -> int:
        side = self._task.image_size
        photo = as_input(torch.zeros(1, side, side, 3, dtype=torch.uint8, device=self._device))
        with counting_multiply_adds() as counted:
            shape = tuple(self.whole.eval()(photo).shape)
        if shape != (1, self._task.outputs):
            raise ValueError(f"it returns shape {shape} for one photo, not {(1, self._task.outputs)}")
        return counted.total

    def _file(self, photos: Photos, cache: Path | None) -> Path | None:
        """Where runs share these photos' features, if they do."""
        if cache is None or not self._shares_features:
            return None
        return (
            cache / f"features-{digest([self._features_key, photos.photo.tolist(), photos.images.shape])}.npy"
        )


def _start_from(network: nn.Module, weights: dict[str, Tensor], outputs: int) -> None:
    """Every weight must fit, but for an output layer that had another number of classes."""
    own = network.state_dict()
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
