"""Trying a plug-in's components on two photos, so that a mistake costs seconds and not a cluster."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch

from drsweep.classes import Classes
from drsweep.errors import InputError
from drsweep.models import Task
from drsweep.options import Component, components_in
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.loading import place_of, texts_in
from drsweep.training.batches import as_input
from drsweep.training.config import RunConfig

_MAX_TRIED = 24
"""Of one component's configs. Past it, only those with a new text are tried, as that may name code."""
_PHOTOS = 2


def check_plugins(configs: Iterable[tuple[RunConfig, Classes]]) -> None:
    """Try each component that a plug-in supplies, which also shows all that it imports and reads."""
    if (discovery := Discovery.current) is None:
        return  # a submitted job gets plug-ins that have been checked
    tried: set[str] = set()
    texts: set[tuple[str, str]] = set()
    tries: Counter[str] = Counter()
    refusals: dict[str, list[InputError]] = {}
    for config, classes in configs:
        check = _Check(discovery, config, len(classes))
        for component in filter(discovery.owns, components_in(config)):
            discovery.declare_options(component)
            name, key = _named(component), repr((component, check.task))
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

    def __init__(self, discovery: Discovery, config: RunConfig, classes: int) -> None:
        self._discovery, self._config, self._classes = discovery, config, classes
        self.task = Task(config.loss.output_count(classes), config.image_size)

    def run(self, component: Component) -> None:
        if check := getattr(self, f"_check_{component.kind}", None):
            check(component, _named(component))

    def _check_model(self, model: Any, what: str) -> None:
        size = self.task.image_size
        what, build = f"{what} at {size} px", type(model).build
        network = self._attempt(what, build, lambda: model.build(self.task).eval())
        photos = as_input(torch.zeros(_PHOTOS, size, size, 3, dtype=torch.uint8))
        with torch.no_grad():
            outputs = self._attempt(what, build, lambda: network(photos))
            shape = (_PHOTOS, self.task.outputs)
            self._expect_shape(what, outputs, shape, "task.outputs for each", type(network).forward, build)
            with suppress(Exception):  # only to see what it reads in training: a crash there fails one trial
                network.train()(photos)

    def _check_loss(self, loss: Any, what: str) -> None:
        per_photo = type(loss).per_photo
        outputs, labels = torch.zeros(_PHOTOS, self.task.outputs), torch.tensor([0, self._classes - 1])
        losses = self._attempt(what, per_photo, lambda: loss.per_photo(outputs, labels))
        self._expect_shape(what, losses, (_PHOTOS,), "one loss for each, not their mean", per_photo)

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


def _named(component: Component) -> str:
    return f'{component.kind} "{component.name}"'
