"""What makes two runs, or two revisions of a sweep, the same."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from drsweep.config.plugins import PLUGINS
from drsweep.config.shareable import with_files_replaced
from drsweep.config.sweep import Sweep
from drsweep.digest import digest
from drsweep.errors import InputError, located
from drsweep.execution.job import Job
from drsweep.execution.lineage import check_no_leak, hubs_trained_on, source_runs
from drsweep.execution.pretrained import store_pretrained
from drsweep.metrics import majority_scores
from drsweep.models.base import Model, Pretrained
from drsweep.options import Json, identity, resolved
from drsweep.store import Store
from drsweep.store.hubs import HubSummary
from drsweep.store.runs import run_name
from drsweep.store.sweeps import SweepHub, SweepRecord
from drsweep.training.config import TRAINING_VERSION, RunConfig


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
        self._find_weights = weights
        self._weights: dict[Pretrained | None, str | None] = {}  # a plug-in's options may not be hashable
        self._source_runs = cache(source_runs)  # a bare name must mean one revision throughout
        self._apart: set[tuple[str, str]] = set()
        if len({hub.val_digest for hub in hubs.values()}) > 1 and (
            sweep.strategy.compares_trials or sweep.strategy.confirm
        ):
            raise InputError(
                f"{sweep.path}: the hubs {', '.join(hubs)} have different validation photos, so their scores "
                "cannot steer one search. Give them the same sources and split, or use a plain grid."
            )

    def jobs(self, config: Json, seeds: Sequence[int], title: str = "") -> list[Job]:
        """A trial's runs, in their order."""
        run_config, hub = self.sweep.run_config(config), self.hubs[config["hub"]]
        objective, pretrained = self.sweep.space.objectives[0], self._pretrained(run_config.model)
        plugins = tuple(plugin.digest for plugin in PLUGINS.used_by(run_config))
        jobs = []
        for seed, fold in product(seeds, range(hub.folds) if hub.folds else [None]):
            start = self._start(run_config, seed, hub)
            parts = {
                "training": TRAINING_VERSION,
                "hub": hub.fingerprint,
                "fold": fold,
                "config": identity(run_config),
                "pretrained": pretrained,
                "init_from": start,
                "objective": objective,
                "seed": seed,
            }
            jobs.append(
                Job(
                    run=digest({key: part for key, part in parts.items() if part is not None}),
                    title=f"{title} {run_name(seed, fold)}".strip(),
                    store=self.store,
                    hub=hub.fingerprint,
                    config=resolved(run_config),
                    seed=seed,
                    fold=fold,
                    objective=objective,
                    pretrained=pretrained,
                    init_from=start,
                    plugins=plugins,
                )
            )
        return jobs

    def _pretrained(self, model: Model) -> str | None:
        if (source := model.pretrained_weights()) not in self._weights:
            self._weights[source] = self._find_weights(model, self.store, self.sweep.path.parent)
        return self._weights[source]

    def _start(self, config: RunConfig, seed: int, hub: HubSummary) -> str | None:
        if config.init_from is None:
            return None
        with located(f"{self.sweep.path}: init_from {config.init_from}"):
            runs = self._source_runs(self.store, config.init_from, config.model.name, self.sweep.name)
            run = next((run for run in runs if run.seed == seed), runs[0])
            for trained_on in hubs_trained_on(self.store, run):
                if (trained_on, hub.fingerprint) not in self._apart:
                    check_no_leak(self.store, trained_on, hub)
                    self._apart.add((trained_on, hub.fingerprint))
        return run.id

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
                "base": self.jobs(sweep.base, [0])[0].run,
                "examples": sorted({self.jobs(config, [0])[0].run for config in sweep.examples}),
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
