"""Finding what nothing in a store needs, and what only the revisions that are to be deleted need."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from drsweep.errors import InputError
from drsweep.store.base import Store
from drsweep.store.holds import CLEANING, find_holds
from drsweep.store.hubs import HubRecord
from drsweep.store.inventory import ATTEMPT, FOLDERS, Inventory, RevisionFiles, ids_in
from drsweep.store.keys import (
    deletion_mark_key,
    dropped_weights_key,
    hub_key,
    plugin_key,
    run_key,
    spare_hub_key,
)
from drsweep.store.leases import live_lease
from drsweep.store.plugins import Plugin
from drsweep.store.removal import Item, Order, Removal
from drsweep.store.runs import RunRecord
from drsweep.text import counted, listed

_IN_AN_ATTEMPT = re.compile(rf"runs/\w+/({ATTEMPT})/[^/]+")


class Garbage:
    """One look at a store. `own_hold` is the key of the caller's hold, if it has taken one."""

    def __init__(self, store: Store, own_hold: str | None = None) -> None:
        self._holds = {key: hold for key, hold in find_holds(store).items() if key != own_hold}
        holds = list(filter(None, self._holds.values()))
        if cleaner := next((hold for hold in holds if hold.command == CLEANING), None):
            raise InputError(f"The store is being cleaned already, from {cleaner.host}. Try again later.")
        self._running = {title for hold in holds for title in hold.revisions or ()}
        leases = {name: live_lease(store, name) for name in store.children("leases")}
        self._launching = {name for name, lease in leases.items() if lease}
        self._launching |= {title.partition("@")[0] for title in self._running}
        self._is_quiet = not (holds or self._launching)
        unknown = [f"`drsweep {hold.command}` on {hold.host}" for hold in holds if hold.revisions is None]
        unknown += [
            f"the launch of {name}"
            for name in sorted(self._launching - {title.partition("@")[0] for title in self._running})
        ]
        self._may_need_anything = unknown[0] if unknown else None
        self._found = found = Inventory(store)
        self._kept = {title: each for title, each in found.revisions.items() if not each.is_deleted}
        self._notes: list[str] = []
        self._held = self._find_held()

    def of_revisions(self, titles: Collection[str]) -> Removal:
        """Plan the deletion of these revisions, with the runs that only they need."""
        found, names = self._found, {title.partition("@")[0] for title in titles}
        if not (titles := found.revisions.keys() & titles):
            raise InputError(f"{found.store}/sweeps/{min(names)} holds no files of such a revision.")
        if running := names & self._launching:
            raise InputError(f"{min(running)} is running. End it with `drsweep stop {min(running)}` first.")
        if self._may_need_anything:
            raise InputError(
                f"{self._may_need_anything} may need it. Try again when that trains or has ended."
            )
        others = {title: each for title, each in self._kept.items() if title not in titles}
        for title, other in others.items():
            for source, trial in sorted(found.sources_of(other)):
                if source in titles:
                    raise InputError(
                        f"{title} starts from {source}/{trial}, with init_from. Delete {title} first."
                    )
        own = found.reached_from(_mentions(found.revisions[title] for title in titles)) & found.runs.keys()
        needed = found.reached_from(_mentions(others.values()) | self._held | (found.runs.keys() - own))
        if shared := own & needed:
            self._notes.append(f"{counted(len(shared), 'run')} will stay, for other sweeps.")
        items = [*self._revisions(titles), *map(self._run, sorted(own - needed))]
        for name in names - {each.name for each in others.values()}:
            keys = found.files["lease"][name]
            items.append(self._item("revisions", None, dict.fromkeys(keys, Order.REST)))
        return Removal(found.store, items, self._notes)

    def unneeded(self, pruned: bool, outside_top: Collection[str]) -> Removal:
        """Plan the cleaning. The weights of the runs `outside_top` go, unless something needs them."""
        found = self._found
        items = list(self._lost_attempts())
        if self._may_need_anything:
            note = f"Only lost attempts can go while {self._may_need_anything} may need anything."
            return Removal(found.store, items, [f"{note} Clean again when that trains or has ended."])
        needed = found.reached_from(_mentions(self._kept.values()) | self._held | self._released_plugins())
        runs = needed & found.runs.keys()
        items = [item for item in items if item.name in needed]
        items += self._revisions(found.revisions.keys() - self._kept.keys())
        items += map(self._run, sorted(found.runs.keys() - needed))
        items += map(self._hub, sorted(found.files["hub"].keys() - needed))
        items += self._features(needed)
        dropped = list(self._weights(runs, outside_top))
        items += dropped
        items += self._checkpoints(runs - {str(item.name) for item in dropped}) if pruned else ()
        if self._is_quiet:  # a running search may come to any backbone or plug-in
            items += [*self._pretrained(needed), *self._plugins(needed), *self._leftovers()]
        return Removal(found.store, items, self._notes)

    def _find_held(self) -> set[str]:
        """The ids of all that stays exactly as it is, whether or not a record mentions it."""
        found, held = self._found, set()
        for title, revision in self._kept.items():
            if title in self._running or revision.has_lost_trials:
                # Its next trial may be any run on its hubs. An unfinished run does not say which hub it has.
                own = ids_in(revision.text)
                hubs = {
                    run: trial.hub
                    for each in self._kept.values()
                    for trial in each.trials.values()
                    for run in trial.runs
                }
                hubs |= {run: record.hub for run, record in found.runs.items() if record}
                held |= {run for run in found.runs if run not in hubs or hubs[run] in own}
                why = "is running" if title in self._running else "has lost a trial's record"
                self._notes.append(f"{title} {why}, so all runs and checkpoints on its hubs stay.")
        folders = {key.rpartition("/")[0] for key in found.sizes}
        linked = {folder for folder in folders if found.store.is_linked(f"{folder}/file")}
        self._linked = ids_in(" ".join(key for key in found.sizes if key.rpartition("/")[0] in linked))
        if self._linked:
            self._notes.append(f"What lies behind a symbolic link stays: {listed(sorted(linked))}.")
        return held | self._linked

    def _revisions(self, titles: Iterable[str]) -> Iterator[Item]:
        """The newest is marked first, as it may start from an older one."""
        for title in sorted(titles, key=lambda title: -self._found.revisions[title].number):
            revision = self._found.revisions[title]
            mark = deletion_mark_key(revision.name, revision.number)
            keys = dict.fromkeys(self._found.files["revision"][title], Order.REST) | {mark: Order.MARKS}
            yield self._item("revisions", title, keys, mark)

    def _run(self, run: str) -> Item:
        keys: dict[str, float] = {
            key: Order.REST if _IN_AN_ATTEMPT.fullmatch(key) else Order.DERIVED
            for key in self._found.files["run"][run]
        }
        if run_key(run) in keys:  # a run goes before those that it starts from
            depth = len(self._found.reached_from([run]) & self._found.runs.keys())
            keys[run_key(run)] = Order.RUN_RECORDS + 1 / (1 + depth)
        return self._item("runs", run, keys)

    def _lost_attempts(self) -> Iterator[Item]:
        finished = {run: record for run, record in self._found.runs.items() if record}
        borrowed = {key for record in finished.values() for key in record.borrowed}
        for run, record in finished.items():
            lost = [
                key
                for key in self._found.files["run"][run]
                if (match := _IN_AN_ATTEMPT.fullmatch(key)) and key not in borrowed
                if match[1] != record.attempt or key == record.file("checkpoint.pt")
            ]
            if lost:
                yield self._item("lost attempts", run, dict.fromkeys(lost, Order.REST))

    def _weights(self, runs: set[str], outside_top: Collection[str]) -> Iterator[Item]:
        found = self._found
        pinned = self._linked | {other for run in runs for other in found.mentioned_by(run)}
        for title, revision in self._kept.items():
            if title in self._running:
                pinned |= ids_in(revision.text)
            for source, number in found.sources_of(revision):
                if source in self._kept and (trial := self._kept[source].trials.get(number)):
                    pinned.update(trial.runs)
        for run in sorted(runs - pinned):
            if (record := found.runs[run]) and record.file("weights.safetensors") in found.sizes:
                mark = dropped_weights_key(run, record.attempt)
                if mark in found.sizes or (run in outside_top and not _is_judged_by_weights(record)):
                    keys = [record.file("weights.safetensors"), *self._end_states(run)]
                    yield self._item("weights outside the top", run, dict.fromkeys(keys, Order.REST), mark)

    def _checkpoints(self, runs: set[str]) -> Iterator[Item]:
        pruned, wanted = set[str](), set[str]()
        for revision in self._kept.values():
            # A search that is not over may go on with a trial that it has pruned.
            is_over = revision.state and revision.state.phase in ("finished", "out of time")
            for trial in revision.trials.values():
                (pruned if is_over and trial.status == "pruned" else wanted).update(trial.runs)
        pruned -= wanted
        for run in sorted(runs - self._held):
            keys = [key for key in self._found.files["run"][run] if key.endswith("/checkpoint.pt")]
            if keys and run in pruned and not self._found.runs[run]:
                yield self._item("pruned checkpoints", run, dict.fromkeys(keys, Order.REST))
            if keys := self._end_states(run):
                yield self._item("states kept for more epochs", run, dict.fromkeys(keys, Order.REST))

    def _end_states(self, run: str) -> list[str]:
        return [key for key in self._found.files["run"][run] if key.startswith("end-states/")]

    def _hub(self, hub: str) -> Item:
        found, records = self._found, (hub_key(hub), spare_hub_key(hub))
        keys = {
            key: Order.HUB_RECORDS if key.endswith(".json") else Order.REST for key in found.files["hub"][hub]
        }
        keys |= dict.fromkeys(self._pointers_to("fingerprint", hub), Order.POINTERS)
        record = next(filter(None, (found.record(HubRecord, key) for key in records)), None)
        return self._item("hubs", f"{record.summary.name if record else 'unfinished'} ({hub})", keys)

    def _features(self, needed: set[str]) -> Iterator[Item]:
        """They can be computed again, so they stay only while nodes may be passing them to each other."""
        for hub, keys in sorted(self._found.files["features"].items()):
            if self._is_quiet or hub not in needed:
                yield self._item("frozen features of hubs", hub, dict.fromkeys(keys, Order.DERIVED))

    def _pretrained(self, needed: set[str]) -> Iterator[Item]:
        """Unfinished runs, and those of version 0.1.0, name only their backbone."""
        found = self._found
        text = "".join(
            [*(each.text for each in self._kept.values()), *(found.texts.get(x, "") for x in needed)]
        )
        for weights in sorted(found.files["pretrained"].keys() - needed):
            origins = self._pointers_to("weights", weights)
            backbones = {str(found.pointer(key).get("backbone", "")) for key in origins}
            if not any(backbone in text for backbone in backbones):
                keys = dict.fromkeys(origins, Order.POINTERS)
                keys |= dict.fromkeys(found.files["pretrained"][weights], Order.REST)
                yield self._item("pretrained weights", min(backbones, default=weights), keys)

    def _released_plugins(self) -> set[str]:
        """Those that version 0.1.0 stored tell which of its runs are faulty, in any sweep."""
        records = {
            name: self._found.record(Plugin, plugin_key(name)) for name in self._found.files["plug-in"]
        }
        return {name for name, record in records.items() if record and record.by_text}

    def _plugins(self, needed: set[str]) -> Iterator[Item]:
        for name in sorted(self._found.files["plug-in"].keys() - needed):
            (key,) = self._found.files["plug-in"][name]
            order = Order.PLUGIN_RECORDS if key == plugin_key(name) else Order.REST
            yield self._item("plug-in files", name, {key: order})

    def _leftovers(self) -> Iterator[Item]:
        found = self._found
        sizes = {key: found.sizes[key] for keys in found.files["job file"].values() for key in keys}
        sizes |= dict.fromkeys(self._holds, 0)
        sizes |= {file.key: file.size for folder in FOLDERS for file in found.store.unfinished_writes(folder)}
        for key, size in sizes.items():
            if not found.store.is_linked(key):
                yield Item("files left by jobs and killed commands", key, size, {key: Order.DERIVED})

    def _pointers_to(self, field: str, name: str) -> list[str]:
        return [key for key in self._found.files["pointer"] if self._found.pointer(key).get(field) == name]

    def _item(self, kind: str, name: str | None, keys: Mapping[str, float], mark: str | None = None) -> Item:
        return Item(kind, name, sum(self._found.sizes.get(key, 0) for key in keys), keys, mark)


def _mentions(revisions: Iterable[RevisionFiles]) -> set[str]:
    return {name for revision in revisions for name in ids_in(revision.text)}


def _is_judged_by_weights(run: RunRecord) -> bool:
    """Whether a fault of version 0.1.0 may have touched the run, which only its weights can tell."""
    return bool(run.provenance.get("drsweep") == "0.1.0" and run.provenance.get("workers", 1) > 1)
