"""Made-up learning curves, for searches through the real scheduler that train nothing."""

import numpy as np

from benchmarks.search.curves import RecordedTask
from benchmarks.search.scheduled import MemoryStore, ScheduledSearch, stored_in, sweep_on

TASK = RecordedTask(
    name="bowl",
    axes={"x0": {"low": 0.0, "high": 1.0}, "x1": [0, 1, 2, 3], "x2": ["a", "b"]},
    values=np.array([[0.95, 0, 0]]),
    losses=np.zeros((1, 18)),
    costs=np.ones(1),
    judges={},
    has_base=True,
)


def bowl(spec):
    """A run's losses. The base is poor, and the best is at x0 = 0.3, x1 = 2 and x2 = b."""
    model, epochs = spec.config["model"], spec.config["epochs"]
    floor = (model["x0"] - 0.3) ** 2 + (model["x1"] - 2) ** 2 / 20 + (model["x2"] != "b") / 10
    return [floor + 1 / epoch for epoch in range(1, epochs + 1)]


class Searches:
    """Launches on one store. A stopped run goes on where it was, as it would from its checkpoint."""

    def __init__(self, store=None, losses=bowl):
        self.store, self.losses, self.reached, self.epochs = store or MemoryStore(), losses, {}, []

    def launch(self, search, workers=1, halt_after=None, **keys):
        sweep = sweep_on(TASK, 0, {"trials": 12, **search}, **keys)
        launch, busy, started = ScheduledSearch(stored_in(self.store, sweep)), [], 0
        while True:
            while len(busy) < workers and started != halt_after and (proposal := launch.next_run()):
                busy.append(proposal[0])
                started += 1
            if not busy:
                return launch.scheduler.trials
            run = busy.pop(0)
            self.reached[run] = self.reached.get(run, 0) + 1
            self.epochs.append((run, self.reached[run]))
            if launch.on_epoch(run, self.losses(launch.running[run])[: self.reached[run]], 1):
                busy.append(run)
