"""What makes two runs, or two revisions of a sweep, the same."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import cast

from drsweep.config.shareable import with_files_replaced
from drsweep.config.sweep import Sweep
from drsweep.digest import digest
from drsweep.errors import InputError, located
from drsweep.metrics import Scores, majority_scores, mean_score
from drsweep.models.base import Model, Pretrained
from drsweep.options import Config, identity, resolved
from drsweep.plugins.history import keep_old_versions
from drsweep.plugins.loading import PLUGINS
from drsweep.runs.lineage import SourceTrial, check_no_leak, find_source, hubs_trained_on
from drsweep.runs.pretrained import store_pretrained
from drsweep.runs.spec import RunSpec
from drsweep.scheduling.upgrade import RunUpgrade
from drsweep.store import Store
from drsweep.store.hubs import HubSummary, SplitName
from drsweep.store.keys import run_key
from drsweep.store.runs import RunRecord, find_run, replacement_of, run_name
from drsweep.store.sweeps import SweepHub, SweepRecord
from drsweep.training.config import TRAINING_VERSION, RunConfig

_THRESHOLDS_VERSION = 2  # of their fit, which serves a plug-in's regression too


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
        self._sources: dict[str, SourceTrial] = {}  # a bare name must mean one revision throughout
        self._records: dict[str, RunRecord | None] = {}
        self._is_faulty: dict[str, bool] = {}
        self._record: SweepRecord | None = None
        self.upgrade = RunUpgrade(store)
        self.plugins = [*sweep.plugins, *keep_old_versions(sweep.plugins, store, sweep.name)]
        """The records that the store must hold, for new runs and for those that it has."""
        self._apart: set[tuple[str, str]] = set()
        if len({hub.val_digest for hub in hubs.values()}) > 1 and (
            sweep.strategy.compares_trials or sweep.strategy.confirm
        ):
            raise InputError(
                f"{sweep.path}: the hubs {', '.join(hubs)} have different validation photos, so their scores "
                "cannot steer one search. Give them the same sources and split, or use a plain grid."
            )

    def runs_of(self, config: Config, seeds: Sequence[int], title: str = "") -> list[RunSpec]:
        """A trial's runs, in their order."""
        specs = self._runs_by_content(config, seeds, title)
        self.look_up(spec.run for spec in specs)
        return [replace(spec, run=self._past_faulty(spec.run)) for spec in specs]

    def finished(self, run: str, look_again: bool = False) -> RunRecord | None:
        """The run's record. The store is asked once, and after that only with `look_again`."""
        if look_again or run not in self._records:
            self._records[run] = find_run(self.store, run)
        return self._records[run]

    def look_up(self, runs: Iterable[str]) -> None:
        """Asks the store for many runs at once, ahead of `finished`."""
        unknown = [run for run in dict.fromkeys(runs) if run not in self._records]
        found = RunRecord.find_many(self.store, [run_key(run) for run in unknown])
        self._records.update(zip(unknown, found, strict=True))

    def source(self, reference: str) -> SourceTrial:
        if reference not in self._sources:
            self._sources[reference] = find_source(self.store, reference, self.sweep.name)
        return self._sources[reference]

    def pinned_sources(self) -> dict[str, str]:
        """What each `init_from` that names no revision means now."""
        texts = {config.get("init_from") for config in self.sweep.examples} - {None}
        return {text: self.source(text).name for text in sorted(map(str, texts)) if "@" not in text}

    def pinned(self, config: Config) -> Config:
        """The config as it is stored, with the revision that its `init_from` means."""
        source = self._sources.get(config.get("init_from") or "")
        return config | {"init_from": source.name} if source else config

    def _past_faulty(self, run: str) -> str:
        """Return the run's id or, if the stored run is faulty, the id of the one that replaces it."""
        if run not in self._is_faulty:
            record = self.finished(run)
            self._is_faulty[run] = bool(record and self.upgrade.fault_in(record))
        return replacement_of(run) if self._is_faulty[run] else run

    def _runs_by_content(self, config: Config, seeds: Sequence[int], title: str = "") -> list[RunSpec]:
        run_config, hub = self.sweep.run_config(config), self.hubs[self.sweep.hub_of(config)]
        objective, pretrained = self.sweep.space.objectives[0], self._pretrained(run_config.model)
        plugins = tuple(plugin.digest for plugin in PLUGINS.used_by(run_config))
        specs = []
        for seed, fold in product(seeds, range(hub.folds) if hub.folds else [None]):
            start = self._start(run_config, seed, hub)
            parts = {
                "training": TRAINING_VERSION,
                "hub": hub.fingerprint,
                "fold": fold,
                "config": identity(run_config),
                "pretrained": pretrained,
                "plugins": PLUGINS.identity(run_config),
                "init_from": start,
                "objective": objective,
                "seed": seed,
                "thresholds": _THRESHOLDS_VERSION if run_config.loss.regression else None,
            }
            specs.append(
                RunSpec(
                    run=digest({key: part for key, part in parts.items() if part is not None}),
                    title=f"{title} {run_name(seed, fold)}".strip(),
                    store=self.store,
                    hub=hub.fingerprint,
                    config=self.pinned(cast(Config, resolved(run_config))),
                    seed=seed,
                    fold=fold,
                    objective=objective,
                    pretrained=pretrained,
                    init_from=start,
                    plugins=plugins,
                )
            )
        return specs

    def _pretrained(self, model: Model) -> str | None:
        if (source := model.pretrained_weights()) not in self._weights:
            self._weights[source] = self._find_weights(model, self.store, self.sweep.path.parent)
        return self._weights[source]

    def _start(self, config: RunConfig, seed: int, hub: HubSummary) -> str | None:
        if config.init_from is None:
            return None
        with located(f"{self.sweep.path}: init_from {config.init_from}"):
            source = self.source(config.init_from)
            if source.model != config.model.name:
                raise InputError(
                    f'that trial\'s model is "{source.model}", and this one is "{config.model.name}". '
                    "They must be the same."
                )
            run = source.run_for(seed)
            for trained_on in hubs_trained_on(self.store, run):
                if (trained_on, hub.fingerprint) not in self._apart:
                    check_no_leak(self.store, trained_on, hub)
                    self._apart.add((trained_on, hub.fingerprint))
        return run.id

    def record(self) -> SweepRecord:
        """The revision that this sweep belongs to, yet without its number."""
        self._record = self._record or self._new_record()
        return self._record

    def _new_record(self) -> SweepRecord:
        sweep = self.sweep

        def first_run(config: Config) -> str:
            return self._runs_by_content(config, [0])[0].run

        rows = defaultdict(list)
        for place, config in sweep.placed_examples:
            rows[place].append(first_run(config))
        search = identity(replace(sweep.strategy, trials=None, max_time=None, confirm=None))
        revision_digest = digest(
            {
                "search": with_files_replaced(sweep, search, lambda path: path.name),
                "seeds": sweep.space.seeds,
                "objectives": sweep.space.objectives,
                # Run ids bring in the content of every hub and weights file, and the version of all code.
                "base": first_run(sweep.base),
                "examples": sorted(set(map(first_run, sweep.examples))),
            }
        )
        return SweepRecord(
            name=sweep.name,
            revision=0,
            digest=revision_digest,
            rows=digest(rows),
            strategy=sweep.strategy.name,
            objectives=sweep.space.objectives,
            plugins={plugin.entry: plugin.digest for plugin in sweep.plugins},
            hubs={hub.fingerprint: _with_baseline(name, hub) for name, hub in self.hubs.items()},
        )


def _with_baseline(name: str, hub: HubSummary) -> SweepHub:
    return SweepHub(
        summary=hub.model_copy(update={"name": name}),  # it may have been built under another
        majority_val=_majority_line(hub, "val"),
        majority_test=_majority_line(hub, "test"),
    )


def _majority_line(hub: HubSummary, split: SplitName) -> Scores:
    """Score the majority answer. Under `leave_out` it is a mean over the folds, as a trial's is."""
    parts = hub.fold_counts if hub.rotation == "source" else [hub.counts]
    lines = [majority_scores(counts["train"], counts[split], hub.classes) for counts in parts]
    return {metric: mean_score(line[metric] for line in lines) for metric in lines[0]}
