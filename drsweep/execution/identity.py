"""What makes two runs, or two revisions of a sweep, the same."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from drsweep.config.plugins import PLUGINS
from drsweep.config.shareable import with_files_replaced
from drsweep.config.sweep import Sweep
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.execution.job import Job
from drsweep.execution.pretrained import store_pretrained
from drsweep.metrics import majority_scores
from drsweep.models.base import Model
from drsweep.options import Json, identity, resolved
from drsweep.store import Store
from drsweep.store.hubs import HubSummary
from drsweep.store.sweeps import SweepHub, SweepRecord
from drsweep.training.config import TRAINING_VERSION


class StoredSweep:
    """A sweep whose hubs are in a store, so that its runs have ids."""

    def __init__(
        self,
        sweep: Sweep,
        store: Store,
        hubs: Mapping[str, HubSummary],
        weights: Callable[[Model, Store, Path], str | None] = store_pretrained,
    ) -> None:
        self.sweep, self.store, self.hubs = sweep, store, hubs
        self._pretrained = cache(lambda model: weights(model, store, sweep.path.parent))
        if len({hub.val_digest for hub in hubs.values()}) > 1 and (
            sweep.strategy.compares_trials or sweep.strategy.confirm
        ):
            raise InputError(
                f"{sweep.path}: the hubs {', '.join(hubs)} have different validation photos, so their scores "
                "cannot steer one search. Give them the same sources and split, or use a plain grid."
            )

    def job(self, config: Json, seed: int, title: str = "") -> Job:
        run_config = self.sweep.run_config(config)
        hub, objective = self.hubs[config["hub"]].fingerprint, self.sweep.space.objectives[0]
        pretrained = self._pretrained(run_config.model)
        run = digest(
            {
                "training": TRAINING_VERSION,
                "hub": hub,
                "config": identity(run_config),
                "pretrained": pretrained,
                "objective": objective,
                "seed": seed,
            }
        )
        plugins = tuple(plugin.digest for plugin in PLUGINS.used_by(run_config))
        return Job(run, title, self.store, hub, resolved(run_config), seed, objective, pretrained, plugins)

    def record(self) -> SweepRecord:
        """The revision that this sweep belongs to, yet without its number."""
        sweep = self.sweep
        search = identity(replace(sweep.strategy, trials=None, max_time=None, confirm=None))
        revision_digest = digest(
            {
                "search": with_files_replaced(sweep, search, lambda path: path.name),
                "seeds": sweep.space.seeds,
                "objectives": sweep.space.objectives,
                # Run ids bring in the content of every hub and weights file, and the version of all code.
                "base": self.job(sweep.base, 0).run,
                "examples": sorted({self.job(config, 0).run for config in sweep.examples}),
            }
        )
        return SweepRecord(
            name=sweep.name,
            revision=0,
            digest=revision_digest,
            strategy=sweep.strategy.name,
            objectives=sweep.space.objectives,
            plugins={plugin.entry: plugin.digest for plugin in sweep.plugins},
            hubs={hub.fingerprint: _with_baseline(name, hub) for name, hub in self.hubs.items()},
        )


def _with_baseline(name: str, hub: HubSummary) -> SweepHub:
    return SweepHub(
        summary=hub.model_copy(update={"name": name}),  # it may have been built under another
        majority_val=majority_scores(hub.counts["train"], hub.counts["val"], hub.classes),
        majority_test=majority_scores(hub.counts["train"], hub.counts["test"], hub.classes),
    )
