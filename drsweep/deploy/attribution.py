"""Heat maps of what a network's answer rests on, by Captum.

A photo is compared with a smoothed copy of itself, which has its colour and lighting and none of its details.
The change in the network's score between the two is divided among the pixels.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch
from captum.attr import IntegratedGradients, Occlusion
from numpy.typing import NDArray
from torch import Tensor

from drsweep.classes import Classes
from drsweep.progress import Progress
from drsweep.training.batches import as_input
from drsweep.training.inference import Predictor
from drsweep.training.losses import logits_of

Method = Literal["integrated gradients", "occlusion"]
Score = Callable[[Tensor], Tensor]

_STEPS = 32
_WINDOWS_ALONG_A_SIDE = 8
_MOST_UNEXPLAINED = 0.5
"""The share of the scores' change that gradients may miss, before they are given up for occlusion."""


class HeatMap(NamedTuple):
    values: NDArray[np.float32]
    """H×W. A positive value raised the score."""
    of_grade: bool
    """Whether the score is the expected grade. If not, it is the probability of the predicted class."""
    score: float
    smoothed_score: float


def heat_maps(
    predictor: Predictor, images: NDArray[np.uint8], classes: Classes, progress: Progress
) -> tuple[Method, list[HeatMap]]:
    """A map for each image. They come from gradients, unless those do not account for the scores."""
    predictor.network.requires_grad_(False)
    predicted = predictor.answer(images).predicted.tolist()

    def by(method: Method) -> list[HeatMap]:
        maps = []
        for done, (image, answer) in enumerate(zip(images, predicted, strict=True)):
            progress.stage(method, done, len(images))
            maps.append(_heat_map(predictor, image, answer, classes, method))
        progress.stage(method, len(images), len(images))
        return maps

    try:
        maps = by("integrated gradients")
        changes = np.array([each.score - each.smoothed_score for each in maps])
        missed = changes - [each.values.sum() for each in maps]
        if np.abs(missed).sum() <= _MOST_UNEXPLAINED * np.abs(changes).sum():
            return "integrated gradients", maps
    except RuntimeError:  # a plug-in may cut the gradients off. Any other fault comes again below
        pass
    return "occlusion", by("occlusion")


def _heat_map(
    predictor: Predictor, image: NDArray[np.uint8], predicted: int, classes: Classes, method: Method
) -> HeatMap:
    side, config = len(image), predictor.config
    smoothed = cv2.medianBlur(image, min(max(side // 5, 5), 200) | 1)
    photo, baseline = as_input(
        torch.from_numpy(np.stack([image, smoothed])).to(predictor.runtime.device)
    ).split(1)
    score = partial(_score, predictor, classes, predicted)
    at_once = min(_STEPS, config.batch_size, config.micro_batch or _STEPS, max(1, (1 << 19) // side**2))
    if method == "occlusion":
        window = max(side // _WINDOWS_ALONG_A_SIDE, 2)
        sizes = (3, window, window), (3, window // 2, window // 2)
        parts = Occlusion(score).attribute(photo, *sizes, baseline, perturbations_per_eval=at_once)
    else:
        parts = IntegratedGradients(score).attribute(
            photo, baseline, n_steps=_STEPS, internal_batch_size=at_once
        )
    with torch.no_grad():
        scores = score(torch.cat([photo, baseline])).tolist()
    return HeatMap(parts[0].sum(0).detach().float().cpu().numpy(), predicted < classes.graded, *scores)


def _score(predictor: Predictor, classes: Classes, predicted: int, photos: Tensor) -> Tensor:
    outputs, loss = logits_of(predictor.network(photos)).float(), predictor.config.loss
    if loss.regression:
        return outputs[:, 0]
    probabilities = loss.probabilities(outputs, len(classes))
    if predicted >= classes.graded:
        return probabilities[:, predicted]
    of_grades = probabilities[:, : classes.graded]
    return of_grades @ torch.arange(classes.graded).to(of_grades) / of_grades.sum(1).clamp(min=1e-6)
