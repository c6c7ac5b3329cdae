"""Leak-free hyperparameter searches and ablation studies for diabetic retinopathy graders."""

from collections.abc import Callable
from typing import Any

from drsweep import api

__all__ = [*api.MODULES]
__version__ = "0.2.0"


def __getattr__(name: str) -> Callable[..., Any]:
    return api.__getattr__(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
