"""Strategies: what to train next, as a function of the trials so far. They see JSON and records alone."""

from drsweep.search import ablation, grid, ladder, tpe

__all__ = ["ablation", "grid", "ladder", "tpe"]  # importing a strategy registers it
