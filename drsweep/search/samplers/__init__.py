"""Samplers: how the `optuna` strategy draws its next config."""

from drsweep.search.samplers import components

__all__ = ["components"]  # importing a sampler registers it
