"""Comparing two ways of doing the same work within one process."""

from collections.abc import Callable
from statistics import median
from timeit import timeit


def speedup(ours: Callable[[], object], baseline: Callable[[], object], repeats: int = 5) -> str:
    """The two take turns, so that a drift in the machine's speed touches both. The first turn warms up."""
    turns = [(timeit(ours, number=1), timeit(baseline, number=1)) for _ in range(repeats + 1)][1:]
    ratios = [slow / fast for fast, slow in turns]
    fast, slow = (median(times) * 1000 for times in zip(*turns, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{median(ratios):.2f}× as fast ({spread}), {fast:.0f} ms against {slow:.0f} ms"
