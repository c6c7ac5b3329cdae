"""Leak-free hyperparameter searches and ablation studies for diabetic retinopathy graders."""

from drsweep.api import launch, leaderboard

__all__ = ["launch", "leaderboard"]
__version__ = "0.2.0"
