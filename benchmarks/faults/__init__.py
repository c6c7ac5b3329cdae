"""Faults that are too slow for the tests."""
