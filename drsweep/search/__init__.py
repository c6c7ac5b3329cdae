"""Strategies: what to train next, as a function of the trials so far. They see JSON and records alone."""

from drsweep.search import ablation, grid, ladder, optuna_search

__all__ = ["ablation", "grid", "ladder", "optuna_search"]  # importing a strategy registers it
