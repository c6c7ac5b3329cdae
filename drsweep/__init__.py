"""Leak-free hyperparameter searches and ablation studies for diabetic retinopathy graders."""

__version__ = "0.1.0"
