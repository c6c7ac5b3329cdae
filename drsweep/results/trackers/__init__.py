"""Sending a sweep's runs to MLflow or Weights & Biases."""
