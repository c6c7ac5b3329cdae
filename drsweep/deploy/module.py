"""An exported model as a `torch.nn.Module`."""

import os
from pathlib import Path

import torch
from torch import Tensor, nn

from drsweep.deploy.folder import ModelFolder
from drsweep.errors import InputError
from drsweep.hub.photos import BadPhoto
from drsweep.training.batches import as_input
from drsweep.training.grading import Thresholds, answers_from
from drsweep.training.inference import Predictor
from drsweep.training.losses import logits_of
from drsweep.training.panel import views_of


class ExportedModel(nn.Module):
    """Maps photos (N×3×H×W, RGB in 0 to 1) to the class probabilities that `predict` gives, in float32.

    That includes an ensemble, TTA and the temperature. Only `predict` blends both eyes.

    Attributes:
        networks: Each run's network, which gives logits, or a regression's single number.
        manifest: The content of `model.json`, such as `classes` and `calibration`.
    """

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__()
        self._folder, self.manifest = folder, folder.manifest
        classes, cpu = len(folder.manifest.classes), torch.device("cpu")
        self.networks = nn.ModuleList(
            Predictor(folder.config, classes, weights, run.thresholds, cpu).network
            for run, weights in folder.runs()
        )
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
            self._probabilities(logits_of(network(view)).float(), run.thresholds)
            for network, run in zip(self.networks, self.manifest.runs.values(), strict=True)
            for view in views_of(photos, self.manifest.method.tta)
        ]
        mean = torch.stack(each).mean(0).clamp(min=torch.finfo(torch.float32).tiny)
        return (mean.log() / self.manifest.calibration.temperature).softmax(1)

    def _probabilities(self, outputs: Tensor, thresholds: Thresholds | None) -> Tensor:
        loss, classes = self._folder.config.loss, len(self.manifest.classes)
        if thresholds is None:
            return loss.probabilities(outputs, classes)
        # A regression's are steps between its thresholds, and so have no gradient.
        answers = answers_from(outputs.detach().cpu(), loss, classes, thresholds)
        return torch.from_numpy(answers.probabilities).to(outputs.device)
