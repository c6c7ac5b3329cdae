"""Intervals, tests and verdicts. docs/statistics.md gives the methods."""
