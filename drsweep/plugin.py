"""What a user's own model or loss imports. The built-in ones are written with the same names."""

from drsweep.models import Classifier, Model, OnBackbone, Task
from drsweep.options import option, register
from drsweep.training.losses import Loss

__all__ = ["Classifier", "Loss", "Model", "OnBackbone", "Task", "option", "register"]
