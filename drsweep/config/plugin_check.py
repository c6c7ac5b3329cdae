"""Trying a plug-in's model or loss on two photos, so that a mistake costs seconds and not a cluster."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from drsweep.classes import Classes
from drsweep.config.plugins import PLUGINS
from drsweep.errors import InputError
from drsweep.models import Task
from drsweep.training.config import RunConfig
from drsweep.training.feed import as_input

_MAX_TRIED = 24
_PHOTOS = 2


def check_plugins(configs: Iterable[tuple[RunConfig, Classes]]) -> None:
    models: dict[str, tuple[RunConfig, Task]] = {}
    for config, classes in configs:
        task = Task(config.loss.output_count(len(classes)), config.image_size)
        if PLUGINS.owns(config.loss):
            _check_loss(config, task, len(classes))
        if PLUGINS.owns(config.model):
            models.setdefault(repr((config.model, task)), (config, task))
    # A ValueError is how a model says that these options are infeasible, which is fine unless all are.
    refusals: dict[str, list[InputError | None]] = {}
    for config, task in list(models.values())[:_MAX_TRIED]:
        refusal = None
        try:
            _check_model(config, task)
        except InputError as error:
            if type(error.__cause__) is not ValueError:
                raise
            refusal = error
        refusals.setdefault(config.model.name, []).append(refusal)
    for tries in refusals.values():
        if tries[0] and all(tries):
            raise tries[0]


def _check_model(config: RunConfig, task: Task) -> None:
    what, build = f'model "{config.model.name}" at {task.image_size} px', type(config.model).build
    network = _attempt(what, build, lambda: config.model.build(task).eval())
    photos = as_input(torch.zeros(_PHOTOS, task.image_size, task.image_size, 3, dtype=torch.uint8))
    with torch.no_grad():
        outputs = _attempt(what, build, lambda: network(photos))
    _expect_shape(
        what, outputs, (_PHOTOS, task.outputs), "task.outputs for each", type(network).forward, build
    )


def _check_loss(config: RunConfig, task: Task, classes: int) -> None:
    what, per_photo = f'loss "{config.loss.name}"', type(config.loss).per_photo
    outputs, labels = torch.zeros(_PHOTOS, task.outputs), torch.tensor([0, classes - 1])
    losses = _attempt(what, per_photo, lambda: config.loss.per_photo(outputs, labels))
    _expect_shape(what, losses, (_PHOTOS,), "one loss for each, not their mean", per_photo)


def _attempt(what: str, function: Callable[..., Any], call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        place = PLUGINS.place_of(error) or _place(function)
        raise InputError(f"{place}: {what}: {type(error).__name__}: {error}") from error


def _expect_shape(
    what: str, value: Any, shape: tuple[int, ...], hint: str, *suspects: Callable[..., Any]
) -> None:
    if not isinstance(value, torch.Tensor) or value.shape != shape:
        got = (
            f"shape {tuple(value.shape)}" if isinstance(value, torch.Tensor) else f"a {type(value).__name__}"
        )
        raise InputError(
            f"{_place(*suspects)}: {what} returns {got} for {_PHOTOS} photos. It must be {shape}: {hint}."
        )


def _place(*functions: Callable[..., Any]) -> str:
    """Where the first of them that the user wrote is defined."""
    codes = (inspect.unwrap(function).__code__ for function in functions)
    return next(
        filter(None, (PLUGINS.place(code.co_filename, code.co_firstlineno) for code in codes)), "plugins"
    )
