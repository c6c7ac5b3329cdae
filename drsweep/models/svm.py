"""The exact RBF support vector machine, which scikit-learn solves and PyTorch evaluates."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from drsweep.heartbeat import beat
from drsweep.models.base import Classifier, Examples, Model, Task
from drsweep.options import option, register

MOST_PHOTOS = 1 << 15
"""Their kernel matrix takes 8 GiB."""
_PHOTOS_AT_ONCE = 1024


@register("svm")
@dataclass(frozen=True)
class Svm(Model):
    """An exact RBF SVM on the pixels. It is solved before the first epoch, so one is enough."""

    only_loss: ClassVar[str | None] = "cross_entropy"
    holds_photos: ClassVar[bool] = True

    gamma: float = option(10.0, "The kernel is exp(−gamma × mean squared pixel difference).", gt=0, le=1e6)
    c: float = option(1.0, "C, the cost of a photo inside the margin.", gt=0, le=1e6)

    def build(self, task: Task) -> nn.Module:
        machine = KernelMachine(3 * task.image_size**2, task.outputs, self.gamma)
        if task.examples:
            machine.solve(task.examples, self.c)
        return Classifier(machine, Temperature(), frozen=True)


class KernelMachine(nn.Module):
    """One machine for each pair of classes. A class scores its votes, and its summed margins break ties."""

    support: Tensor
    coefficients: Tensor
    intercepts: Tensor
    sides: Tensor

    def __init__(self, values: int, classes: int, gamma: float) -> None:
        super().__init__()
        self.gamma, pairs = gamma, classes * (classes - 1) // 2
        self.register_buffer("support", torch.zeros(1, values, dtype=torch.uint8))
        self.register_buffer("coefficients", torch.zeros(1, pairs))
        self.register_buffer("intercepts", torch.zeros(pairs))
        # 1 for the class that a pair's positive margin votes for, and −1 for the other.
        self.register_buffer("sides", torch.zeros(pairs, classes))

    def solve(self, examples: Examples, c: float) -> None:
        from sklearn.svm import SVC

        if (count := len(examples.rows)) > MOST_PHOTOS:
            raise ValueError(
                f"it takes at most {MOST_PHOTOS:,} training photos, and there are {count:,}. "
                "Lower train_fraction, or use rbf_svm, which approximates it."
            )
        pixels = torch.from_numpy(examples.images[examples.rows].reshape(count, -1))
        kernel = np.empty((count, count))
        for start in range(0, count, _PHOTOS_AT_ONCE):
            rows = slice(start, start + _PHOTOS_AT_ONCE)
            kernel[rows] = self._kernel(pixels[rows] / 255, pixels).numpy()
            beat()
        solved = SVC(C=c, kernel="precomputed").fit(kernel, examples.labels, examples.weights)
        self.support = pixels[solved.support_]
        self.coefficients = torch.zeros(len(self.support), len(self.sides))
        sign = -1 if len(solved.classes_) == 2 else 1  # scikit-learn turns a lone pair round
        duals = sign * torch.tensor(solved.dual_coef_, dtype=torch.float32)
        members = torch.arange(len(self.support)).split(solved.n_support_.tolist())
        for pair, (first, second) in enumerate(combinations(range(len(solved.classes_)), 2)):
            self.coefficients[members[first], pair] = duals[second - 1, members[first]]
            self.coefficients[members[second], pair] = duals[first, members[second]]
            self.intercepts[pair] = sign * solved.intercept_[pair]
            self.sides[pair, solved.classes_[[first, second]]] = torch.tensor([1.0, -1.0])

    def forward(self, photos: Tensor) -> Tensor:
        with torch.autocast(photos.device.type, enabled=False):  # 16 bits are too few for the distances
            kernel = self._kernel(photos.float().permute(0, 2, 3, 1).flatten(1), self.support)
            margins = torch.addmm(self.intercepts, kernel, self.coefficients)
            votes, confidence = (margins[:, :, None] * self.sides > 0).sum(1), margins @ self.sides
            return votes + confidence / (3 * (confidence.abs() + 1))  # under a third, so it outweighs no vote

    def _kernel(self, photos_NV: Tensor, pixels_MV: Tensor) -> Tensor:
        """The second argument holds bytes, of which only a few are floats at a time."""
        distances = [torch.cdist(photos_NV, part / 255) for part in pixels_MV.split(_PHOTOS_AT_ONCE)]
        return torch.exp(-self.gamma / photos_NV.shape[1] * torch.cat(distances, dim=1).square())

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any, **named: Any) -> None:
        for name in ("support", "coefficients"):  # how many there are is known only once it is solved
            if prefix + name in state_dict:
                setattr(self, name, getattr(self, name).new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *others, **named)


class Temperature(nn.Module):
    """All that the training loop adjusts. It sharpens the probabilities, and cannot change a grade."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(1))

    def forward(self, scores: Tensor) -> Tensor:
        return scores * self.log_scale.exp()
