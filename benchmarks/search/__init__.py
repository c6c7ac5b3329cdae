"""Replays recorded learning curves through drsweep's scheduler and through stock Optuna."""
