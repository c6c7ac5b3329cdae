"""One file a family: its options, its network, and its entry in the registry."""

from drsweep.models import cct
from drsweep.models.base import Model, Task

__all__ = ["Model", "Task", "cct"]
