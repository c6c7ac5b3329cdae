"""drsweep's real scheduler on a real sweep, with a store in memory and a model that is never built."""

import math
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.search.curves import RecordedTask, ReplayedSearch
from drsweep.classes import DR_GRADES
from drsweep.config.sweep import Request, Sweep
from drsweep.options import Json
from drsweep.plugins.loading import PLUGINS
from drsweep.plugins.modules import plugin_of, read_modules
from drsweep.runs.spec import Outcome, RunSpec
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import choose_revision
from drsweep.scheduling.scheduler import TrialScheduler
from drsweep.search.strategy import MAX_TRIALS
from drsweep.store.base import ListedFile, MissingKey, Store
from drsweep.store.hubs import HubSummary
from drsweep.store.keys import run_key
from drsweep.store.plugins import Plugin
from drsweep.store.records import now
from drsweep.store.runs import Cost, RunFile, RunRecord

_RESULTS: tuple[RunFile, ...] = ("weights.safetensors", "predictions.parquet")
_MODEL = """
from dataclasses import dataclass
from drsweep.plugin import Model, register

@register("recorded")
@dataclass(frozen=True)
class Recorded(Model):
"""


class MemoryStore(Store):
    url = "memory"

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def read(self, key: str) -> bytes:
        if key not in self.files:
            raise MissingKey(key)
        return self.files[key]

    def write(self, key: str, content: bytes) -> None:
        self.files[key] = content

    def create(self, key: str, content: bytes) -> bool:
        is_new = key not in self.files
        self.files.setdefault(key, content)
        return is_new

    def read_range(self, key: str, start: int, length: int) -> bytes:
        return self.read(key)[start : start + length]

    def size(self, key: str) -> int | None:
        return len(self.files[key]) if key in self.files else None

    def delete(self, key: str) -> None:
        self.files.pop(key, None)

    def entries(self, folder: str = "") -> list[ListedFile]:
        prefix = f"{folder.rstrip('/')}/".lstrip("/")
        files = sorted(item for item in self.files.items() if item[0].startswith(prefix))
        return [ListedFile(key, len(content), str(hash(content))) for key, content in files]

    def children(self, folder: str = "") -> list[str]:
        depth = len(Path(folder).parts)
        return sorted({entry.key.split("/")[depth] for entry in self.entries(folder)})


def sweep_on(task: RecordedTask, seed: int, search: Json, **keys: object) -> Sweep:
    """A sweep with the default search, but for the keys in `search`. Its model's options are the axes."""
    base = task.base(seed)
    plugin = _model_with(
        tuple(f"{key}: {type(value).__name__} = {type(value)()!r}" for key, value in base.items())
    )
    PLUGINS.provide([plugin])
    document = {
        "name": "replay",
        "hub": "phantom",
        "base": {"epochs": task.epochs, "model": {"name": "recorded", **base}},
        "search": {
            "strategy": "optuna",
            "trials": min(len(task.values), MAX_TRIALS),
            "seed": seed,
            "axes": {f"model.{key}": axis for key, axis in task.axes.items()},
            **search,
        },
        **keys,
    }
    return Sweep(Request("replay.yaml"), Path("replay.yaml"), document, [plugin])


@cache
def _model_with(options: tuple[str, ...]) -> Plugin:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "recorded.py")).write_text(
            _MODEL + "".join(f"    {each}\n" for each in options)
        )
        return plugin_of(path.stem, read_modules([path]))


def stored_in(store: Store, sweep: Sweep) -> StoredSweep:
    hub = HubSummary(
        name="phantom",
        fingerprint="recorded",
        sources=("phantom",),
        classes=DR_GRADES,
        size=sweep.base["image_size"],
        counts=dict.fromkeys(("train", "val", "test"), (1,) * len(DR_GRADES)),
        val_digest="",
        test_digest="",
        synthetic=True,
        leaky=False,
    )
    return StoredSweep(sweep, store, {"phantom": hub})


class ScheduledSearch(ReplayedSearch):
    """One launch. A run's objective is its recorded loss, negated."""

    def __init__(self, stored: StoredSweep) -> None:
        choice = choose_revision(stored)
        self.scheduler = TrialScheduler(stored, choice.open(), choice.trials, lambda _: None, lambda _: None)
        self._store = stored.store
        self.running: dict[str, RunSpec] = {}

    def next_run(self) -> tuple[str, Json] | None:
        if (spec := self.scheduler.next_run(may_search=True)) is None:
            return None
        self.running[spec.run] = spec
        return spec.run, spec.config["model"]

    def on_epoch(self, run: str, losses: list[float], cost: float) -> bool:
        spec, outcome = self.running[run], Outcome("diverged", "The loss is not finite.")
        if losses[-1] < math.inf:
            self.scheduler.record_curve(run, [-loss for loss in losses])
            if len(losses) == spec.config["epochs"]:
                self._finish(spec, losses, cost)
                outcome = Outcome("finished")
            elif self.scheduler.is_needed(run):
                return True
            else:
                outcome = Outcome("stopped", multiply_adds=round(cost * 1e6))
        self.scheduler.record_outcome(self.running.pop(run), outcome)
        return False

    def _finish(self, spec: RunSpec, losses: list[float], cost: float) -> None:
        record = RunRecord(
            id=spec.run,
            attempt="replay",
            hub=spec.hub,
            config=spec.config,
            seed=spec.seed,
            objective=spec.objective,
            best_epoch=1 + losses.index(min(losses)),
            epochs=len(losses),
            val={spec.objective: -min(losses)},
            test={},
            thresholds=None,
            cost=Cost(parameters=1, multiply_adds=round(cost * 1e6), steps=len(losses)),
            train_seconds=0,
            provenance={},
            finished=now(),
            sizes=dict.fromkeys(_RESULTS, 0),
        )
        for name in _RESULTS:
            self._store.write(record.file(name), b"")
        record.write(self._store, run_key(spec.run))
