"""Leak-free hyperparameter searches and ablation studies for diabetic retinopathy graders."""
