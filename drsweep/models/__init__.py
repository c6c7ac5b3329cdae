"""One file a family: its options, its network, and its entry in the registry."""

from drsweep.models import cct, csra, hybrid_attention, lenet, mlp, rbf_svm, svm, vmamba, zoo  # noqa: F401
from drsweep.models.base import Classifier, Model, Task
from drsweep.models.on_backbone import OnBackbone

__all__ = ["Classifier", "Model", "OnBackbone", "Task"]
