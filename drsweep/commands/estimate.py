"""The time and the disk space that a launch would take, for `--dry-run`."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import torch

from drsweep.backends.inline import InlineBackend
from drsweep.cache import cache_capacity, cache_limit
from drsweep.commands.context import Context
from drsweep.config.sweep import Sweep
from drsweep.digest import digest
from drsweep.dotted import flatten
from drsweep.hub.load import array_bytes, shard_bytes
from drsweep.hub.plan import HubPlan
from drsweep.hub.spec import HubSpec
from drsweep.options import Config
from drsweep.progress import announce
from drsweep.results.tables.wording import duration_text
from drsweep.runs.rehearsal import Pace, rehearse
from drsweep.store.hubs import HubRecord, SplitName
from drsweep.store.sweeps import Trial
from drsweep.text import size_text

TIMING_SECONDS = 10.0
_DRAWN = 24
_SAME_PACE = (
    "epochs",
    "early_stopping",
    "train_fraction",
    "optimizer.lr",
    "optimizer.weight_decay",
    "schedule",
)


@dataclass(frozen=True)
class HubSize:
    rows: dict[SplitName, int]
    """What one run has. Under cross-validation that is less than `all_rows`."""
    all_rows: int
    shard_bytes: int
    """At most, where the hub has yet to be built or does not say."""
    is_built: bool

    @classmethod
    def of(cls, hub: HubRecord | HubPlan, spec: HubSpec) -> "HubSize":
        counts = hub.summary.counts if isinstance(hub, HubRecord) else hub.counts
        rows, total = {split: sum(each) for split, each in counts.items()}, sum(map(sum, counts.values()))
        if folds := spec.folds:  # a fold holds out a part for validation, and under a rotation for test
            rows["train"] -= rows["train"] * min(folds - 1, 2 if spec.split.rotation else 1) // folds
            rows["val"] //= folds
            rows["test"] //= folds if spec.split.rotation else 1
        if isinstance(hub, HubPlan):
            return cls(rows, total, array_bytes(total, spec.size), bool(hub.stored))
        return cls(rows, sum(shard.rows for shard in hub.shards), shard_bytes(hub), True)


def estimate(sweep: Sweep, hubs: Mapping[str, HubSize], runs: int, context: Context) -> list[tuple[str, str]]:
    """Return the plan's lines on time and disk, for that many runs that are still to train."""
    configs = _likely_configs(sweep)
    lines = [("cache", _cache_text(sweep, hubs, configs))]
    if not runs:
        return lines
    allocation = InlineBackend().allocate(sweep.file.resources, context.store, shrink=True)
    device = torch.device("cuda" if allocation.gpus else "cpu")
    paces = _paces(sweep, hubs, configs, device, allocation.cpus)
    seconds, stored, shared = [], [], {}
    for config in configs:
        if pace := paces.get(_pace_key(config)):
            run, name = sweep.run_config(config), sweep.hub_of(config)
            features, source = pace.feature_seconds(hubs[name].rows), run.model.pretrained_weights()
            if source and not run.init_from:
                shared[name, source, run.image_size], features = features, 0
            seconds.append(pace.seconds(run, hubs[name].rows) + features)
            stored.append(pace.stored_bytes(run, hubs[name].rows, len(sweep.hubs[name].classes)))
    if not seconds:
        return [("time", "cannot tell: no config could be timed on this machine"), *lines]
    kinds = len({_pace_key(config) for config in configs})
    total = runs * fmean(seconds) + sum(shared.values()) * kinds / len(paces)
    where = (
        torch.cuda.get_device_name(device)
        if allocation.gpus
        else f"{allocation.cpus} of this machine's cores"
    )
    text = f"about {duration_text(total)} with one run at a time on {where}"
    text += f", from timed steps of {len(paces)} of {kinds} configs" * (len(paces) < kinds)
    cuts = {
        "pruning": sweep.strategy.prunes(sweep.space),
        "early stopping": any(config.get("early_stopping") for config in configs),
        f"max_time ({duration_text(sweep.strategy.max_seconds)})": sweep.strategy.max_time is not None,
    }
    text += f". Less with {' and '.join(name for name, cuts_it in cuts.items() if cuts_it)}" * any(
        cuts.values()
    )
    new_hubs = sum(hub.shard_bytes for hub in hubs.values() if not hub.is_built)
    disk = f"about {size_text(runs * fmean(stored))} more in the store for runs"
    disk += f", and up to {size_text(new_hubs)} for hubs" * bool(new_hubs)
    return [("time", text), ("disk", disk), *lines]


def _likely_configs(sweep: Sweep) -> list[Config]:
    """The sweep's configs if they are known. Otherwise its first proposals, or else its examples."""
    space, wanted = sweep.space, min(sweep.search_trials, _DRAWN)
    configs = sweep.strategy.planned_configs(space)[: sweep.search_trials]
    if len(configs) < sweep.search_trials:
        trials: list[Trial] = []
        while len(trials) < wanted and (proposal := sweep.strategy.propose(space, trials)):
            trials.append(
                Trial(
                    number=len(trials),
                    config=proposal.config,
                    hub="",
                    seeds=(0,),
                    runs=(),
                    drawn=proposal.drawn,
                )
            )
        configs = [trial.config for trial in trials] if len(trials) == wanted else sweep.examples
    return random.Random(0).sample(configs, min(len(configs), 200))


def _pace_key(config: Config) -> str:
    return digest({key: value for key, value in flatten(config).items() if not key.startswith(_SAME_PACE)})


def _paces(
    sweep: Sweep, hubs: Mapping[str, HubSize], configs: list[Config], device: torch.device, threads: int
) -> dict[str, Pace]:
    """Time as many of the configs as the time allows."""
    kinds, paces = {_pace_key(config): config for config in configs}, dict[str, Pace]()
    before, started = torch.get_num_threads(), time.monotonic()
    torch.set_num_threads(threads)
    for done, (key, config) in enumerate(kinds.items()):
        if time.monotonic() - started > TIMING_SECONDS:
            break
        announce("Timing configs", done, len(kinds))
        name = sweep.hub_of(config)
        # A config that cannot run fails its own trial, where the cause is told. It must not fail the plan.
        with suppress(Exception):
            classes, rows = sweep.hubs[name].classes, hubs[name].rows["train"]
            paces[key] = rehearse(sweep.run_config(config), classes, rows, sweep.space.objectives[0], device)
    announce("Timing configs", len(kinds), len(kinds))
    torch.set_num_threads(before)
    return paces


def _cache_text(sweep: Sweep, hubs: Mapping[str, HubSize], configs: list[Config]) -> str:
    arrays = {
        (name, config["image_size"]): array_bytes(hubs[name].all_rows, config["image_size"])
        for config in [*configs, *sweep.examples]
        if (name := sweep.hub_of(config)) in hubs
    }
    least = max(arrays.values())
    whole = sum(arrays.values()) + sum(hub.shard_bytes for hub in hubs.values())
    filled = max(least, min(whole, cache_limit()))
    text = f"each node fills {size_text(filled)}, and needs at least {size_text(least)}"
    if (capacity := cache_capacity() or 0) < least:
        text += f". This machine has room for {size_text(capacity)}: set DRSWEEP_CACHE to a larger disk"
    return text
