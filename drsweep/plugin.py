"""The names that a plug-in imports. The built-in components are written with the same ones."""

from drsweep.hub.imaging.steps import Frame, Step
from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.models import Classifier, Model, OnBackbone, Task
from drsweep.options import option, register
from drsweep.plugins.loading import data_file
from drsweep.training.augment import Augmentation
from drsweep.training.losses import BatchLoss, Loss
from drsweep.training.optimizers import Optimizer
from drsweep.training.own_metrics import Metric
from drsweep.training.schedules import Schedule

__all__ = [
    "Augmentation",
    "BatchLoss",
    "Classifier",
    "Dataset",
    "Frame",
    "Listing",
    "Loss",
    "Metric",
    "Model",
    "OnBackbone",
    "Optimizer",
    "PhotoFiles",
    "Schedule",
    "Setting",
    "Step",
    "Task",
    "data_file",
    "option",
    "register",
]
