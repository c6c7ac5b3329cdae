"""Sweep and hub files: reading YAML, applying --set, and validating against the options."""
