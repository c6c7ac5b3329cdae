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
from drsweep.models.base import Classifier, Task
from drsweep.models.cost import counting_multiply_adds
from drsweep.training.augment import Augment
from drsweep.training.config import TRAINING_VERSION, RunConfig
from drsweep.training.data import Photos, Rows
from drsweep.training.dense import convolutions_are_faster, convolve_dense_layers
from drsweep.training.feed import Feed, as_input, computed_once, photo_feed
from drsweep.training.workers import Workers

FEATURE_PIXELS_AT_ONCE = 1 << 19
# The CPU's allocator, cuDNN and cuBLAS raise a plain RuntimeError, so only its words tell.
_MACHINE = re.compile(r"alloc|cuda|cudnn|cublas|find an engine", re.IGNORECASE)


class Infeasible(Exception):
    """The model cannot be built, or cannot run on photos of that size."""


class Network:
    def __init__(
        self,
        config: RunConfig,
        task: Task,
        device: torch.device,
        workers: Workers,
        initial_weights: bytes | None = None,
    ) -> None:
        self._config, self._task, self._device, self._workers = config, task, device, workers
        self.dtype = compute_dtype(config, device)
        torch.backends.cudnn.allow_tf32 = config.precision == "mixed"  # on by default, even for float32
        self.piece = min(-(-config.batch_size // workers.count), config.micro_batch or config.batch_size)
        """The most photos in one pass."""
        with _or_infeasible(config):
            whole = workers.with_shared_batch_norm(config.model.build(task))
            if initial_weights:
                _start_from(whole, safetensors.torch.load(initial_weights), task.outputs)
            self.whole: nn.Module = whole.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.multiply_adds = self._try_one_photo()
        if device.type == "cpu" and convolutions_are_faster():
            convolve_dense_layers(whole)
        self._shares_features = initial_weights is None  # else the backbone is no longer what its name says
        self._frozen = whole.backbone if isinstance(whole, Classifier) and whole.frozen else None
        self.trained = whole if self._frozen is None else whole.get_submodule("head")
        """The part that changes. Feeds give its inputs."""

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self._device.type, self.dtype if mixed else None, enabled=mixed)

    def feed(self, photos: Photos, augment: Augment, cache: Path | None) -> Feed:
        images = photo_feed(photos.images, augment, self._device)
        if (backbone := self._frozen) is None:
            return images

        @torch.no_grad()
        def features(rows: Rows) -> Tensor:
            inputs = images(rows)
            with self.autocast():
                computed: Tensor = backbone(inputs)
            return computed.float().contiguous()

        if augment.active or not len(photos.labels):
            return features
        # Not this run's own piece: rounding may depend on it, and other runs will read these features.
        piece = max(1, FEATURE_PIXELS_AT_ONCE // self._task.image_size**2)
        return computed_once(features, len(photos.labels), piece, self._device, self._file(photos, cache))

    @torch.no_grad()
    def outputs(self, feed: Feed, count: int) -> Tensor:
        """On the host. Each photo is computed by one worker, and every worker gets them all."""
        self.trained.eval()
        self._workers.agree_on_buffers(self.trained)
        outputs = torch.zeros(count, self._task.outputs, device=self._device)
        for rows in self._workers.share(np.arange(count), self.piece):
            if len(rows):
                inputs = feed(rows)
                with self.autocast():
                    outputs[rows[0] : rows[-1] + 1] = self.trained(inputs)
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
        """Where runs share these photos' features, if the backbone can say what they depend on."""
        depends_on = getattr(self._frozen, "identity", None)
        if cache is None or depends_on is None or not self._shares_features:
            return None
        rows = [photos.photo.tolist(), photos.images.shape]
        return cache / f"features-{digest([TRAINING_VERSION, depends_on, str(self.dtype), rows])}.npy"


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


def compute_dtype(config: RunConfig, device: torch.device) -> torch.dtype:
    if config.precision == "float32" or device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


@contextmanager
def _or_infeasible(config: RunConfig) -> Iterator[None]:
    """Shapes that do not fit raise these three. Lack of memory and a faulty GPU are another matter."""
    try:
        yield
    except (RuntimeError, ValueError, AssertionError) as error:
        if isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError) or _MACHINE.search(str(error)):
            raise
        raise Infeasible(f'model "{config.model.name}" at {config.image_size} px: {error}') from error
