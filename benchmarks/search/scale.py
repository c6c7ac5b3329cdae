"""The driver's CPU time for a default search of 200 and of 2,000 trials, which train nothing.

python -m benchmarks.search.scale
"""

import time

import numpy as np

from benchmarks.search.curves import RecordedTask, replay
from benchmarks.search.scheduled import MemoryStore, ScheduledSearch, stored_in, sweep_on

AXES, EPOCHS, WORKERS = 8, 50, 8


def driver_seconds(trials: int) -> float:
    """The thread that proposes ahead counts too."""
    values = np.random.default_rng(0).random((trials, AXES))
    losses = ((values - 0.3) ** 2).sum(axis=1, keepdims=True) + 1 / np.arange(1, EPOCHS + 1)
    axes = {f"x{number}": {"low": 0.0, "high": 1.0} for number in range(AXES)}
    task = RecordedTask("bowl", axes, values, losses, np.ones(trials), judges={}, has_base=True)
    search = ScheduledSearch(stored_in(MemoryStore(), sweep_on(task, 0, {})))
    started = time.process_time()
    assert replay(task, search, WORKERS, budget=trials).trials == trials
    return time.process_time() - started


def main() -> None:
    driver_seconds(20)  # imports
    few, many = driver_seconds(200), driver_seconds(2000)
    print(f"200 trials: {few:.1f} s. 2,000 trials: {many:.1f} s, {many / few:.1f} times as much")


if __name__ == "__main__":
    main()
