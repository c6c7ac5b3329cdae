"""Describing a module so fully that two with the same description and weights are the same function.

That is possible for one made of the libraries' own layers, whose code no plug-in may change: it is then
decided by each layer's class and attributes. A hook, a replaced method or a layer of a plug-in's could do
anything, so a module that holds one has no description.
"""

import sys
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_LIBRARIES = ("torch.", "timm.", "torchvision.", "drsweep.models.", "drsweep.training.")
_PLAIN = (type(None), bool, int, float, str, torch.dtype)
_MOST_NUMBERS = 4096


class _Foreign(Exception):
    """Something is not known to be plain data or a library's code."""


def description_of(module: nn.Module, weights: Sequence[Tensor]) -> object | None:
    """Return all that decides the module's output but for these weights, as JSON, or None if unsure."""
    try:
        return _described(module, {id(weight): place for place, weight in enumerate(weights)})
    except (_Foreign, RecursionError):
        return None


def _described(value: Any, places: Mapping[int, int]) -> object:
    kind, described = type(value), partial(_described, places=places)
    if kind in _PLAIN:
        return repr(value)
    if kind in (Tensor, nn.Parameter) and not vars(value):
        if id(value) in places:
            return places[id(value)]
        if value.numel() <= _MOST_NUMBERS:
            return ["tensor", str(value.dtype), repr(value.tolist())]
    if kind in (list, tuple, torch.Size):
        return [kind.__name__, *map(described, value)]
    if kind in (dict, OrderedDict):
        return ["dict", *map(described, value.items())]
    if kind is set:
        return ["set", *sorted(map(repr, map(described, value)))]
    if kind is partial:
        return ["partial", described((value.func, value.args, value.keywords))]
    if isinstance(value, nn.Module):
        return [_name_of(kind), described(vars(value))]
    if isinstance(value, Enum):
        return [_name_of(kind), value.name]
    return ["code", _name_of(value)]


def _name_of(code: object) -> str:
    """Return the full name of a library's class or function, which must lead back to that very object."""
    module, name = (str(getattr(code, each, "")) for each in ("__module__", "__name__"))
    if not (f"{module}.".startswith(_LIBRARIES) and getattr(sys.modules.get(module), name, None) is code):
        raise _Foreign
    return f"{module}.{name}"
