"""Opening an exported model: its folder, how it prepares photos, and the model as a torch module."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from drsweep.config.parse import parse
from drsweep.deploy.manifest import MANIFEST, ExportedRun, Manifest
from drsweep.errors import InputError, located
from drsweep.hub.imaging.pixels import Pixels, resized
from drsweep.hub.imaging.steps import Step
from drsweep.hub.photos import MAX_FILE_BYTES, BadPhoto
from drsweep.hub.recipes import as_exported, preprocess
from drsweep.models import Classifier
from drsweep.plugins.export import activate_exported
from drsweep.store import StoreError, open_store
from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig
from drsweep.training.frozen import fixed_front
from drsweep.training.grading import Thresholds, answers_from
from drsweep.training.inference import PREDICTION_KEY, Predictor, ends_in_its_head
from drsweep.training.losses import logits_of
from drsweep.training.panel import views_of
from drsweep.training.seeding import seeded


class ModelFolder:
    def __init__(self, folder: Path, plugins: Sequence[str] = ()) -> None:
        self._folder = folder
        try:
            self._store = open_store(str(folder))
            self.manifest = Manifest.read(self._store, MANIFEST)
        except StoreError as error:
            raise InputError(f"{error} MODEL is a folder that `drsweep export` wrote.") from None
        activate_exported(plugins, self.manifest.plugins, folder)
        with located(folder / MANIFEST):
            self.config = parse(RunConfig, self.manifest.config, "config")
            self._steps = [parse(Step, as_exported(step), "recipe") for step in self.manifest.recipe]

    def runs(self) -> Iterator[tuple[ExportedRun, dict[str, Tensor]]]:
        """Yield each run with its weights, which are checked."""
        for name, run in self.manifest.runs.items():
            weights = self._store.read(name) if self._store.exists(name) else b""
            if hashlib.sha256(weights).hexdigest() != run.weights_sha256:
                raise InputError(
                    f"{self._folder / name} is damaged, or from another export. Copy or export it again."
                )
            yield run, safetensors.torch.load(weights)

    def pixels(self, photo: Path | bytes) -> Pixels:
        """Return what training would have seen of a photo's file, or of its content. Raises BadPhoto."""
        stored = preprocess(
            _content(photo) if isinstance(photo, Path) else photo, self._steps, self.manifest.size
        )
        return resized(stored, self.config.image_size, self.config.image_size)


def _content(photo: Path) -> bytes:
    try:
        if not photo.is_file():
            raise BadPhoto("no such file")
        if photo.stat().st_size > MAX_FILE_BYTES:
            raise BadPhoto(f"too large: the file is above the limit of {MAX_FILE_BYTES >> 30} GiB")
        return photo.read_bytes()
    except OSError as error:
        raise BadPhoto(str(error.strerror)) from None


class ExportedModel(nn.Module):
    """Maps photos (N×3×H×W, RGB in 0 to 1) to the class probabilities that `predict` gives, in float32.

    That includes an ensemble, TTA and the temperature. Only `predict` blends both eyes.

    Attributes:
        networks: Each run's network, which gives logits, or a regression's single number. Those with the
            same frozen backbone hold one copy of it between them, and each photo goes through it once.
        manifest: The content of `model.json`, such as `classes` and `calibration`.
    """

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__()
        self._folder, self.manifest = folder, folder.manifest
        classes, cpu = len(folder.manifest.classes), torch.device("cpu")
        self.networks, backbones = nn.ModuleList(), dict[str, nn.Module]()
        for run, weights in folder.runs():
            predictor = Predictor(folder.config, classes, weights, run.thresholds, cpu)
            self.networks.append(network := predictor.network)
            if len(folder.manifest.runs) > 1 and isinstance(network, Classifier) and network.frozen:
                with seeded(PREDICTION_KEY, cpu):
                    parts = fixed_front(network, folder.config.model, predictor.task, predictor.runtime)
                if parts:
                    network.backbone = backbones.setdefault(parts.key, network.backbone)
        self.eval()

    def preprocess(self, photo: str | os.PathLike[str] | bytes) -> Tensor:
        """Return a photo's file, or its content, as the 3×H×W tensor that training would have seen."""
        try:
            pixels = self._folder.pixels(photo if isinstance(photo, bytes) else Path(photo))
        except BadPhoto as error:
            raise InputError(
                f"{'The photo' if isinstance(photo, bytes) else photo} cannot be graded: {error}."
            ) from None
        return as_input(torch.tensor(pixels)[None])[0]

    def forward(self, photos: Tensor) -> Tensor:
        each = [
            self._probabilities(logits_of(outputs).float(), run.thresholds)
            for view in views_of(photos, self.manifest.method.tta)
            for outputs, run in zip(self._outputs(view), self.manifest.runs.values(), strict=True)
        ]
        mean = torch.stack(each).mean(0).clamp(min=torch.finfo(torch.float32).tiny)
        return (mean.log() / self.manifest.calibration.temperature).softmax(1)

    def _outputs(self, photos: Tensor) -> Iterator[Tensor]:
        """Yield each network's outputs. A user may have hooked or changed a network since it was built."""
        features: dict[nn.Module, Tensor] = {}
        for network in self.networks:
            if isinstance(network, Classifier) and network.frozen and ends_in_its_head(network):
                if network.backbone not in features:
                    features[network.backbone] = network.backbone(photos)
                # A head may change its input in place.
                yield network.head(tree_map_only(Tensor, Tensor.clone, features[network.backbone]))
            else:
                yield network(photos)

    def _probabilities(self, outputs: Tensor, thresholds: Thresholds | None) -> Tensor:
        loss, classes = self._folder.config.loss, len(self.manifest.classes)
        if thresholds is None:
            return loss.probabilities(outputs, classes)
        # A regression's are steps between its thresholds, and so have no gradient.
        answers = answers_from(outputs.detach().cpu(), loss, classes, thresholds)
        return torch.from_numpy(answers.probabilities).to(outputs.device)
