"""Losses that use the order of the grades."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from drsweep.options import option, register
from drsweep.training.losses import BatchLoss, Loss, one_hot


class Cumulative(Loss):
    """A loss whose output k answers the question whether the grade is above k."""

    needs_ordered_classes: ClassVar[bool] = True

    def exceedances(self, outputs: Tensor) -> Tensor:
        """Return the probability that the grade is above 0, above 1, and so on."""
        raise NotImplementedError

    def probabilities(self, outputs: Tensor, classes: int) -> Tensor:
        above = self.exceedances(outputs)
        return functional.pad(above, (1, 0), value=1) - functional.pad(above, (0, 1))

    def predicted_classes(self, probabilities: Tensor) -> Tensor:
        """The median grade, as in both papers. Middle grades are seldom the most probable under CORAL."""
        return (probabilities[:, :-1].cumsum(1) < 0.5).sum(1)

    @staticmethod
    def _binary_losses(outputs: Tensor, labels: Tensor) -> Tensor:
        is_above = (labels[:, None] > _ranks(outputs)).to(outputs.dtype)
        return functional.binary_cross_entropy_with_logits(outputs, is_above, reduction="none")


@register("corn")
@dataclass(frozen=True)
class Corn(Cumulative):
    """CORN (Shi, Cao and Raschka): output k says whether the grade is above k, given that it reaches k."""

    def output_count(self, classes: int) -> int:
        return classes - 1

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (self._binary_losses(outputs, labels) * (labels[:, None] >= _ranks(outputs))).sum(1)

    def exceedances(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid().cumprod(1)


@register("coral")
@dataclass(frozen=True)
class Coral(Cumulative):
    """CORAL (Cao, Mirjalili and Raschka): one output, and a learned bias for each step between grades."""

    def output_count(self, classes: int) -> int:
        return 1

    def output_biases(self, classes: int) -> Tensor:
        return torch.logit(1 - torch.arange(1, classes) / classes)  # all grades start equally likely

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._binary_losses(outputs, labels).sum(1)

    def exceedances(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid().cummin(1).values  # the biases are sure to be in order only at the minimum


@register("kappa")
@dataclass(frozen=True)
class Kappa(BatchLoss):
    """One minus the quadratic weighted kappa of a batch, with the softmax in place of predicted grades."""

    needs_ordered_classes: ClassVar[bool] = True

    cross_entropy: float = option(0.0, "The weight of an added cross-entropy term.", ge=0, le=100)

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.cross_entropy * functional.cross_entropy(outputs, labels, reduction="none")

    def terms(self, outputs: Tensor, labels: Tensor) -> Tensor:
        predicted = outputs.softmax(1)
        disagreement = (predicted * (labels[:, None] - _ranks(outputs)).square()).sum(1, keepdim=True)
        return torch.cat([disagreement, predicted, one_hot(labels, outputs)], dim=1)

    def of_means(self, means: Tensor) -> Tensor:
        observed, (predicted, actual) = means[0], means[1:].chunk(2)
        grades = _ranks(actual)
        by_chance = (actual[:, None] * predicted * (grades[:, None] - grades).square()).sum()
        return observed * actual.sum() / (by_chance + 1e-8)  # under class weights, `actual` does not sum to 1


def _ranks(like: Tensor) -> Tensor:
    return torch.arange(like.shape[-1], device=like.device)
