"""Giving idle workers a share of the frozen features that a run is computing."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from drsweep.pieces import COMPUTING_FEATURES
from drsweep.progress import Stage
from drsweep.runs.spec import RunSpec
from drsweep.store import leases

_SECONDS_TO_START = 12
"""About how long a new worker takes to import torch and build a network."""


class FeatureHelpers:
    """Watches the runs' stages, and proposes a helper for one that has long to go."""

    def __init__(self) -> None:
        self.running: dict[str, RunSpec] = {}
        self._sent: Counter[str] = Counter()
        self._since: dict[tuple[str, int], float] = {}
        self._seconds_left: dict[str, float] = {}

    def observe(self, stages: Mapping[str, Stage]) -> None:
        now = time.monotonic()
        stages = {run: stage for run, stage in stages.items() if stage.name == COMPUTING_FEATURES}
        # A stage takes about one beat to get here. Its total tells it from the run's stage before.
        keys = [(run, stage.total) for run, stage in stages.items()]
        self._since = {key: self._since.get(key, now - leases.BEAT_SECONDS) for key in keys}
        self._seconds_left = {
            run: (now - self._since[run, stage.total]) * (stage.total / stage.done - 1)
            for run, stage in stages.items()
            if stage.done
        }

    def helper_for(self, spec: RunSpec) -> RunSpec | None:
        """Return one more helper for a run, if it would start in time. Each needs more work to be left."""
        is_shared, number = spec.pretrained and not spec.init_from, self._sent[spec.run] + 1
        if not is_shared or self._seconds_left.get(spec.run, 0) < _SECONDS_TO_START * number:
            return None
        self._sent[spec.run] = number
        helper = replace(
            spec, run=f"{spec.run}.{number}", title=f"{spec.title} helper {number}", only_features=True
        )
        self.running[helper.run] = helper
        return helper
