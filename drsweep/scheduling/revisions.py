"""Finding the stored revision that a launch goes on with, or starting the next."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from drsweep.config.shareable import shareable_document
from drsweep.config.sweep import Sweep
from drsweep.errors import InputError
from drsweep.options import Config, Json
from drsweep.runs.lineage import name_of_run, without_revision
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.upgrade import wrongly_pruned
from drsweep.search.axes import value_at
from drsweep.store.sweeps import (
    Revision,
    Trial,
    by_launch,
    create_revision,
    lost_revisions,
    next_revision,
    revisions_of,
)


@dataclass(frozen=True)
class RevisionChoice:
    """The revision that a sweep belongs to. Finding it writes nothing."""

    revision: Revision
    trials: list[Trial]
    """Its stored trials, with their configs spelled as the sweep would now propose them."""
    is_new: bool
    notes: list[str]
    """What the user should know about it."""

    def open(self) -> Revision:
        """Stores the revision's record, if the store lacks it."""
        store, record = self.revision.store, self.revision.record
        if any(each.record == record for each in revisions_of(store, record.name)):
            return self.revision
        return create_revision(store, record, record.revision)


def choose_revision(stored: StoredSweep) -> RevisionChoice:
    """Choose the stored revision whose trials would all get the same runs today, or else a new one."""
    store, wanted = stored.store, stored.record()
    earlier = by_launch(revisions_of(store, wanted.name))
    _check_same_sources(stored, earlier)
    notes = [f"init_from {bare} is {pinned}." for bare, pinned in stored.pinned_sources().items()]
    for revision in _candidates(stored, earlier):
        if (trials := _respelled(stored, revision)) is not None:
            return RevisionChoice(revision, trials, False, notes)
    notes += stored.upgrade.describe(earlier[0]) if earlier else []
    record = wanted.model_copy(update={"revision": next_revision(store, wanted.name)})
    return RevisionChoice(Revision(store, record), [], True, notes)


def _check_same_sources(stored: StoredSweep, earlier: list[Revision]) -> None:
    """Refuses an `init_from` without a revision that now means other weights than at the last launch."""
    for bare, pinned in stored.pinned_sources().items():
        for revision in earlier:
            if used := {each for trial in revision.trials() if (each := _start_of(stored, trial, bare))}:
                if not any(stored.source(bare).run_for(seed).id == run for run, seed in used):
                    raise InputError(
                        f"{stored.sweep.path}: init_from {bare} meant "
                        f"{name_of_run(stored.store, bare, min(used)[0])} in {revision}, and would now mean "
                        f"{pinned}, which has other weights. Write one of those two in its place."
                    )
                break


def _start_of(stored: StoredSweep, trial: Trial, bare: str) -> tuple[str, int] | None:
    """The run that the trial's first run started from, and its seed, if that is of the source `bare`."""
    text = trial.config.get("init_from")
    if not text or not trial.runs or without_revision(text) != bare:
        return None
    run = stored.finished(trial.runs[0])
    if run and run.init_from:
        return run.init_from, run.seed
    return (stored.source(text).run_for(trial.seeds[0]).id, trial.seeds[0]) if "@" in text else None


def _candidates(stored: StoredSweep, earlier: list[Revision]) -> Iterator[Revision]:
    wanted = stored.record()
    for revision in earlier:
        if revision.record.digest == wanted.digest and revision.record.rows in (None, wanted.rows):
            yield revision
    for number, state in lost_revisions(stored.store, wanted.name, earlier).items():
        if _without_budget(state.file) == _without_budget(shareable_document(stored.sweep)):
            yield Revision(stored.store, wanted.model_copy(update={"revision": number}))


def _without_budget(file: Json) -> Json:
    search = {**(file.get("search") or {}), "trials": None, "max_time": None, "confirm": None}
    return {**file, "search": search, "resources": None, "export": None}


def _respelled(stored: StoredSweep, revision: Revision) -> list[Trial] | None:
    """The revision's trials in today's spelling, or None if one of them no longer means its runs."""
    trials = revision.trials()
    if wrongly_pruned(trials):
        return None
    stored.look_up(run for trial in trials for run in trial.runs)
    respelled = []
    for trial in trials:
        config = next(
            (config for config in spellings(stored, trial) if gives_its_runs(stored, config, trial)), None
        )
        if config is None:
            return None
        respelled.append(trial.model_copy(update={"config": config}))
    return respelled


def spellings(stored: StoredSweep, trial: Trial) -> Iterator[Config]:
    """Yield the trial's config as it may read today, after a hub's renaming or the moving of weights."""
    space, references = stored.sweep.space, _references(stored.sweep)
    names = [name for name, hub in stored.hubs.items() if hub.fingerprint == trial.hub]
    if (own := stored.sweep.hub_of(trial.config)) in stored.hubs:
        names = [own]
    for name in names[:1]:
        config = space.change(stored.sweep.on_hub(trial.config, name), {})
        stale = {key: values for key, values in references.items() if _is_stale(config, key, values)}
        for values in product(*stale.values()):
            yield space.change(config, dict(zip(stale, values, strict=True))) if stale else config


@lru_cache(maxsize=1)
def _references(sweep: Sweep) -> dict[str, list[Any]]:
    """The sweep's values of the options that run ids leave out, such as paths. A launch may change them."""
    references: dict[str, list[Any]] = {}
    for config in sweep.examples:
        for key in _keys_outside_identity(sweep.run_config(config)):
            if (value := value_at(config, key)) not in references.setdefault(key, []):
                references[key].append(value)
    return references


def _keys_outside_identity(options: Any) -> Iterator[str]:
    for field in fields(options):
        if not field.metadata.get("in_identity", True):
            yield field.name
        elif is_dataclass(inner := getattr(options, field.name)):
            yield from (f"{field.name}.{key}" for key in _keys_outside_identity(inner))


def _is_stale(config: Config, key: str, values: list[Any]) -> bool:
    parent, _, name = key.rpartition(".")
    block: Any = value_at(config, parent) if parent else config
    return name in (block or {}) and block[name] not in values


def gives_its_runs(stored: StoredSweep, config: Config, trial: Trial) -> bool:
    if not trial.runs:  # its options do not go together
        return True
    with suppress(InputError):
        return tuple(spec.run for spec in stored.runs_of(config, trial.seeds)) == trial.runs
    return False
