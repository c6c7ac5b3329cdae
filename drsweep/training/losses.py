"""What is minimised, and how a network's outputs are read as class probabilities."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.options import Component, option, register

_PHOTOS_AT_ONCE = 1024  # a plug-in's loss may compare all pairs


class Loss(Component, kind="loss"):
    """The base of every loss. It also says how many outputs a network has, and how they are read.

    Only `per_photo` is needed by a loss whose outputs are one logit for each class.

    Example:
        @register("poly")
        @dataclass(frozen=True)
        class Poly(Loss):
            def per_photo(self, outputs, labels):
                cross_entropy = torch.nn.functional.cross_entropy(outputs, labels, reduction="none")
                return cross_entropy + 1 - (-cross_entropy).exp()
    """

    regression: ClassVar[bool] = False
    """The network has one output, the grade, which thresholds fitted on validation cut into classes."""
    needs_ordered_classes: ClassVar[bool] = False
    """The loss is refused for a hub whose classes are not all on one scale of grades."""

    def output_count(self, classes: int) -> int:
        """Return the number of outputs that the model is built with, which is its `task.outputs`."""
        return 1 if self.regression else classes

    def output_biases(self, classes: int) -> Tensor | None:
        """Return the first values of biases that are added to the model's outputs and learned with it."""
        return None

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return N losses, from N×outputs and N labels. The loop weights and averages them."""
        raise NotImplementedError(f'loss "{self.name}" has no per_photo method')

    def extra_loss(self, outputs: Tensor, extras: tuple[Any, ...], labels: Tensor) -> Tensor | None:
        """Return N more losses, for a model that returns `(outputs, *extras)` in training."""
        return None

    def penalty(self, network: nn.Module) -> Tensor | None:
        """Return a term that depends on the weights alone."""
        return None

    def probabilities(self, outputs: Tensor, classes: int) -> Tensor:
        """Return N×classes probabilities, from N×outputs. A regression's come from its thresholds instead."""
        return outputs.softmax(1)

    def predicted_classes(self, probabilities: Tensor) -> Tensor:
        """Return the N predicted classes, from N×classes probabilities."""
        return probabilities.argmax(1)


class BatchLoss(Loss):
    """The base of a loss that is a function of means over the whole batch, as kappa, Dice and soft F1 are.

    Its gradient is that of the whole batch under DDP and `micro_batch` too. `per_photo` is added to it.

    Example:
        @register("soft_f1")
        @dataclass(frozen=True)
        class SoftF1(BatchLoss):
            def terms(self, outputs, labels):
                p, y = outputs.softmax(1), torch.nn.functional.one_hot(labels, outputs.shape[1])
                return torch.cat([p * y, p + y], dim=1)

            def of_means(self, means):
                both, either = means.chunk(2)
                return 1 - (2 * both / (either + 1e-8)).mean()
    """

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs.new_zeros(len(labels))

    def terms(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return N×T numbers, from N×outputs and N labels. The loop weights and averages each column."""
        raise NotImplementedError(f'loss "{self.name}" has no terms method')

    def of_means(self, means: Tensor) -> Tensor:
        """Return the batch's loss, from the T means."""
        raise NotImplementedError(f'loss "{self.name}" has no of_means method')


def output_width(loss: Loss, classes: int) -> int:
    """How many numbers the loss gets for a photo, once its biases are added to the model's outputs."""
    biases = loss.output_biases(classes)
    return loss.output_count(classes) if biases is None else len(biases)


def mean_loss(loss: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
    """The loss of these photos, without class weights, extra outputs or a penalty."""
    parts = list(zip(outputs.split(_PHOTOS_AT_ONCE), labels.split(_PHOTOS_AT_ONCE), strict=True))
    mean = torch.cat([loss.per_photo(*part) for part in parts]).mean()
    if isinstance(loss, BatchLoss):
        return mean + loss.of_means(torch.cat([loss.terms(*part) for part in parts]).mean(0))
    return mean


def logits_of(returned: Any) -> Tensor:
    """What a network returned, without any extra outputs."""
    logits: Tensor = returned[0] if isinstance(returned, tuple) else returned
    return logits


def extras_of(returned: Any) -> tuple[Any, ...]:
    return returned[1:] if isinstance(returned, tuple) else ()


def one_hot(labels: Tensor, like: Tensor, smoothing: float = 0.0) -> Tensor:
    floor = smoothing / like.shape[1]
    return torch.full_like(like, floor).scatter_(1, labels[:, None], 1 - smoothing + floor)


@dataclass(frozen=True)
class Smoothed(Loss):
    label_smoothing: float = option(0.0, "Share of each label spread evenly over all classes.", ge=0, lt=1)


@register("cross_entropy")
@dataclass(frozen=True)
class CrossEntropy(Smoothed):
    """Categorical cross-entropy."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        smoothing = self.label_smoothing
        return functional.cross_entropy(outputs, labels, reduction="none", label_smoothing=smoothing)


@register("bce")
@dataclass(frozen=True)
class BinaryCrossEntropy(Smoothed):
    """Binary cross-entropy of each class's sigmoid against the one-hot label, averaged over classes."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        targets = one_hot(labels, outputs, self.label_smoothing)
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none").mean(1)

    def probabilities(self, outputs: Tensor, classes: int) -> Tensor:
        return functional.logsigmoid(outputs).softmax(1)  # the sigmoids, scaled to sum to 1


@register("mse")
@dataclass(frozen=True)
class SquaredError(Loss):
    """Mean squared error of the softmax against the one-hot label. See `regression` for MSE on the grade."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.softmax(1) - one_hot(labels, outputs)).square().mean(1)


@register("mae")
@dataclass(frozen=True)
class AbsoluteError(Loss):
    """Mean absolute error of the softmax against the one-hot label."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.softmax(1) - one_hot(labels, outputs)).abs().mean(1)


@register("msle")
@dataclass(frozen=True)
class SquaredLogError(Loss):
    """Mean squared error between log(1 + softmax) and log(1 + one-hot label)."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.softmax(1).log1p() - one_hot(labels, outputs).log1p()).square().mean(1)


@register("focal")
@dataclass(frozen=True)
class Focal(Smoothed):
    """Cross-entropy times (1 − p)^gamma, which discounts easy photos. Its α is `class_weights`."""

    gamma: float = option(2.0, "How strongly easy photos are discounted. 0 is cross-entropy.", ge=0, le=20)

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        log_p = outputs.log_softmax(1)
        doubt = (-log_p.expm1()).clamp(min=1e-12)  # at 0, a gamma below 1 has an infinite slope
        return -(one_hot(labels, outputs, self.label_smoothing) * doubt.pow(self.gamma) * log_p).sum(1)


@register("dr_focal")
@dataclass(frozen=True)
class DRFocal(Focal):
    """The hybrid attention paper's loss: focal loss plus an L2 term on the weights."""

    l2: float = option(1e-4, "Factor on the sum of squared weights, biases and norms aside.", ge=0, le=100)

    def penalty(self, network: nn.Module) -> Tensor:
        weights = [weight for weight in network.parameters() if weight.requires_grad and weight.ndim > 1]
        return self.l2 * torch.stack([weight.square().sum() for weight in weights]).sum()


@register("hinge")
@dataclass(frozen=True)
class Hinge(Loss):
    """Weston and Watkins's hinge: by how much each wrong class comes within 1 of the true one, summed."""

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        margins = outputs.gather(1, labels[:, None]) - outputs
        return (1 - one_hot(labels, outputs) - margins).relu().sum(1)


@register("regression", version=2)
@dataclass(frozen=True)
class Regression(Loss):
    """Squared error on the grade itself. Thresholds fitted on validation cut the output into grades."""

    regression: ClassVar[bool] = True

    def per_photo(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs[:, 0] - labels).square()
