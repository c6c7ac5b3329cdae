"""Trying a plug-in's components on two photos, so that a mistake costs seconds and not a cluster."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drsweep.classes import Classes
from drsweep.errors import InputError
from drsweep.metrics import COSTS, direction, is_metric
from drsweep.models import Task
from drsweep.options import Component, components_in, kind_of
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.loading import place_of, texts_in
from drsweep.training.augment import Augmentation
from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig
from drsweep.training.grading import answers_from, fit_thresholds
from drsweep.training.losses import Loss, extras_of, logits_of, mean_loss, output_width
from drsweep.training.own_metrics import Metric, own_scores
from drsweep.training.seeding import seeded

_MAX_TRIED = 24
"""Of one component's configs. Past it, only those with a new text are tried, as that may name code."""
_PHOTOS = 2
_DESCENT_STEPS = 60
_ONE_EACH = "one loss for each, not their mean"


def check_plugins(configs: Iterable[tuple[RunConfig, Classes]]) -> None:
    """Try each component that a plug-in supplies, which also shows all that it imports and reads."""
    if (discovery := Discovery.current) is None:
        return  # a submitted job gets plug-ins that have been checked
    tried: set[str] = set()
    texts: set[tuple[str, str]] = set()
    tries: Counter[str] = Counter()
    refusals: dict[str, list[InputError]] = {}
    for config, classes in configs:
        check = _Check(discovery, config, classes)
        for component in filter(discovery.owns, components_in(config)):
            discovery.declare_options(component)
            name, key = _named(component), repr((component, check.task, config.loss.name))
            new_texts = {(name, text) for text in texts_in(component)} - texts
            if key in tried or (tries[name] >= _MAX_TRIED and not new_texts):
                continue
            tried.add(key)
            texts |= new_texts
            tries[name] += 1
            try:
                check.run(component)
            except InputError as error:
                # A ValueError is how a model says that its options are infeasible: fine, unless all are.
                if component is not config.model or type(error.__cause__) is not ValueError:
                    raise
                refusals.setdefault(name, []).append(error)
    for name, errors in refusals.items():
        if len(errors) == tries[name]:
            raise errors[0]
    discovery.finish()


class _Check:
    """A method for each kind of component that can be tried alone, named after the kind."""

    def __init__(self, discovery: Discovery, config: RunConfig, classes: Classes) -> None:
        self._discovery, self._config, self._classes = discovery, config, classes
        self.task = Task(config.loss.output_count(len(classes)), config.image_size)
        self._labels = torch.tensor([0, len(classes) - 1])

    def run(self, component: Component) -> None:
        if check := getattr(self, f"_check_{kind_of(component)}", None):
            with seeded([0], torch.device("cpu")):
                check(component, _named(component))

    def _check_model(self, model: Any, what: str) -> None:
        size = self.task.image_size
        what, build = f"{what} at {size} px", type(model).build
        network = self._attempt(what, build, lambda: model.build(self.task).eval())
        with torch.no_grad():
            outputs = self._attempt(what, build, lambda: logits_of(network(self._photos())))
            shape = (_PHOTOS, self.task.outputs)
            self._expect_shape(what, outputs, shape, "task.outputs for each", type(network).forward, build)
            extras: tuple[Any, ...] = ()
            with suppress(Exception):  # it shows what is read in training: a crash there fails one trial
                extras = extras_of(network.train()(self._photos()))
            if extras:
                self._check_extras(self._config.loss, outputs, extras)

    def _check_extras(self, loss: Loss, outputs: Tensor, extras: tuple[Any, ...]) -> None:
        what, method, biases = _named(loss), type(loss).extra_loss, loss.output_biases(len(self._classes))
        outputs = outputs if biases is None else outputs + biases
        if (
            more := self._attempt(what, method, lambda: loss.extra_loss(outputs, extras, self._labels))
        ) is not None:
            self._expect_shape(what, more, (_PHOTOS,), _ONE_EACH, method)

    def _check_loss(self, loss: Loss, what: str) -> None:
        count, methods = len(self._classes), type(loss)
        width = self._attempt(what, methods.output_biases, lambda: output_width(loss, count))
        outputs = torch.zeros(_PHOTOS, width)
        losses = self._attempt(what, methods.per_photo, lambda: loss.per_photo(outputs, self._labels))
        self._expect_shape(what, losses, (_PHOTOS,), _ONE_EACH, methods.per_photo)
        suspects = (
            methods.probabilities,
            methods.predicted_classes,
            methods.per_photo,
            getattr(methods, "terms", _named),
        )
        if not loss.regression:
            decoded = self._attempt(what, methods.probabilities, lambda: loss.probabilities(outputs, count))
            self._expect_shape(what, decoded, (_PHOTOS, count), "`probabilities` for each class", *suspects)
        predicted = self._attempt(what, methods.per_photo, lambda: _grades_at_minimum(loss, count))
        # A loss that weighs errors unevenly may rightly pass over the odd class.
        if sum(grade != label for label, grade in enumerate(predicted)) > count / 3:
            raise InputError(
                f"{self._place(*suspects)}: {what}: the outputs that minimise it for the classes "
                f"{list(range(count))} are read as {predicted}, so training would not help. Say how "
                "its outputs are read, with `output_count`, `probabilities` and `predicted_classes`."
            )

    def _check_augmentation(self, augmentation: Augmentation, what: str) -> None:
        photos, apply = self._photos(), type(augmentation).apply
        changed = self._attempt(what, apply, lambda: augmentation.apply(photos))
        self._expect_shape(what, changed, tuple(photos.shape), "the shape that it is given", apply)
        if changed.dtype != photos.dtype or not changed.isfinite().all():
            raise InputError(
                f"{self._place(apply)}: {what} must return finite float32 numbers, as it is given."
            )

    def _check_metric(self, metric: Metric, what: str) -> None:
        method, labels = type(metric).score, np.arange(len(self._classes))
        if is_metric(metric.name, self._classes) or metric.name in COSTS:
            raise InputError(f"{self._place(method)}: {what} has the name of a built-in one. Rename it.")
        if metric.lower_is_better != (direction(metric.name) < 0):
            raise InputError(
                f"{self._place(method)}: {what} has `lower_is_better = {metric.lower_is_better}`, and its "
                "name says otherwise. Less is better exactly for names that end in _cost, _error or _loss."
            )
        probabilities = torch.rand(len(labels), len(labels)).softmax(1).numpy()
        self._attempt(
            what, method, lambda: own_scores([metric], labels, probabilities.argmax(1), probabilities)
        )

    def _photos(self) -> Tensor:
        side = self.task.image_size
        return as_input(torch.randint(256, (_PHOTOS, side, side, 3), dtype=torch.uint8))

    def _check_optimizer(self, options: Any, what: str) -> None:
        weight = torch.nn.Parameter(torch.ones(2, 2))
        weight.grad = torch.ones(2, 2)
        groups = [{"params": [weight], "lr": options.lr, "weight_decay": options.weight_decay}]
        self._attempt(what, type(options).build, lambda: options.build(groups).step())

    def _check_schedule(self, schedule: Any, what: str) -> None:
        epochs = self._config.epochs
        self._attempt(what, type(schedule).decay, lambda: float(schedule.factor(0, 1, epochs, [])))

    def _attempt(self, what: str, function: Callable[..., Any], call: Callable[[], Any]) -> Any:
        try:
            return call()
        except Exception as error:
            place = place_of(error, self._discovery.place) or self._place(function)
            raise InputError(f"{place}: {what}: {type(error).__name__}: {error}") from error

    def _expect_shape(
        self, what: str, value: Any, shape: tuple[int, ...], hint: str, *suspects: Callable[..., Any]
    ) -> None:
        if not isinstance(value, torch.Tensor) or value.shape != shape:
            is_tensor = isinstance(value, torch.Tensor)
            got = f"shape {tuple(value.shape)}" if is_tensor else f"a {type(value).__name__}"
            raise InputError(
                f"{self._place(*suspects)}: {what} returns {got} for {_PHOTOS} photos. "
                f"It must be {shape}: {hint}."
            )

    def _place(self, *functions: Callable[..., Any]) -> str:
        """Where the first of them that the user wrote is defined."""
        codes = (inspect.unwrap(function).__code__ for function in functions)
        places = (self._discovery.place(code.co_filename, code.co_firstlineno) for code in codes)
        return next(filter(None, places), "plugins")


def _grades_at_minimum(loss: Loss, classes: int) -> list[int]:
    """Minimise the loss over free outputs for one photo of each class, and return how they are read."""
    labels, biases = torch.arange(classes), loss.output_biases(classes)
    free = [
        0.01 * torch.randn(classes, loss.output_count(classes)),
        *([] if biases is None else [biases.clone()]),
    ]
    for step in range(_DESCENT_STEPS):
        outputs = sum(each.requires_grad_() for each in free)
        gradients = torch.autograd.grad(mean_loss(loss, torch.as_tensor(outputs), labels), free)
        rate = max(0.5, classes / 10) * (1 - step / _DESCENT_STEPS)  # by sign, as a loss may have any scale
        free = [each.detach() - rate * slope.sign() for each, slope in zip(free, gradients, strict=True)]
    best = torch.as_tensor(sum(free))
    thresholds = fit_thresholds(best[:, 0].numpy(), labels.numpy(), classes) if loss.regression else None
    return [int(grade) for grade in answers_from(best, loss, classes, thresholds).predicted]


def _named(component: Component) -> str:
    return f'{kind_of(component)} "{component.name}"'
