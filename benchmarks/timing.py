"""Timing two ways of doing the same work, and putting their ratio into words."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median
from timeit import timeit


def ratio(times: Sequence[float], others: Sequence[float]) -> str:
    """Turn by turn, so that a drift in the machine's speed touches both sides."""
    ratios = [own / other for own, other in zip(times, others, strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"{median(ratios):.2f}×{spread}"


def speedup(ours: Callable[[], object], baseline: Callable[[], object], repeats: int = 5) -> str:
    """Within this process. The first turn warms up."""
    turns = [(timeit(ours, number=1), timeit(baseline, number=1)) for _ in range(repeats + 1)][1:]
    fast, slow = zip(*turns, strict=True)
    return f"{ratio(slow, fast)} as fast, {median(fast) * 1000:.0f} ms against {median(slow) * 1000:.0f} ms"


def seconds_of_module(*arguments: object) -> float:
    """Of `python -m`, from the start of the process to its end."""
    return _seconds_of_python("-m", *arguments)


def seconds_of_call(module: str, function: str, *arguments: object) -> float:
    """Of a new process that calls the function with these literals, from its start to its end."""
    return _seconds_of_python("-c", f"from {module} import {function}; {function}(*{arguments!r})")


def _seconds_of_python(*arguments: object) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - started
