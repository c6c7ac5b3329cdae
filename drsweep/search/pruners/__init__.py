"""Pruners: which trials stop early, and which of those go on later."""

from drsweep.search.pruners import halving, stock

__all__ = ["halving", "stock"]  # importing a pruner registers it
