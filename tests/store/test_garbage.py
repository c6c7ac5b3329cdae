"""`clean` and `delete` on random stores, checked after every single deletion, and killed at a random one."""

import random
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from safetensors.numpy import save

from drsweep.commands.clean import clean, delete
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.results.leaderboard.build import rank_trials
from drsweep.runs.pretrained import WeightsOrigin
from drsweep.store import keys
from drsweep.store.holds import holding
from drsweep.store.hubs import HubPointer, HubRecord
from drsweep.store.local import LocalStore
from drsweep.store.records import now
from drsweep.store.runs import Cost, RunRecord, damaged_file, find_run
from drsweep.store.sweeps import SweepRecord, SweepState, Trial, lost_revisions, revisions_of
from tests.results.factory import Hub

HUB = Hub().record
WON, LOST = "20260102T000000-0000000a", "20260101T000000-0000000b"
FOREIGN = {"notes.txt", "runs/notes.txt", "hubs/mine/hub.json", "later-kind/0123456789abcdef.json"}
TENSORS = save({"weight": np.zeros(4, dtype=np.float32)})


class Killed(BaseException):
    pass


@dataclass(eq=False)
class Run:
    id: str
    hub: str
    pretrained: str | None
    start: "Run | None"
    score: float | None
    """None if it has not finished."""

    def key(self, name):
        return keys.attempt_key(self.id, WON, name)


class World:
    """A random store, and what each of its parts needs, worked out without drsweep's help."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.files, self.runs, self.trials = dict.fromkeys(FOREIGN, b"mine"), [], {}
        self.sources, self.hub_of, self.phases = {}, {}, {}
        self.hubs, weights = [digest(n) for n in range(3)], [digest(f"weights {n}") for n in range(2)]
        for hub in self.hubs:
            summary = HUB.summary.model_copy(update={"fingerprint": hub})
            self.put(keys.hub_key(hub), HubRecord(summary=summary, spec={}, shards=()))
            self.put(keys.pointer_key("inputs", hub), HubPointer(name="hub", fingerprint=hub))
            self.files[f"hubs/{hub}/train/000000-0123456789ab.parquet"] = b"photos"
        for each in weights:
            self.files[keys.pretrained_key(each)] = TENSORS
            self.put(
                keys.weights_origin_key(each),
                WeightsOrigin(library="timm", backbone=f"net{each}", weights=each),
            )
        for number in range(8):
            start = draw.choice([None, None, *[run for run in self.runs if run.score][-2:]])
            score = draw.random() if draw.random() < 0.7 else None
            pretrained = draw.choice([None, None, *weights])
            self.add_run(Run(digest(f"run {number}"), draw.choice(self.hubs[:2]), pretrained, start, score))
        for title in ("a@1", "a@2", "b@1"):
            self.add_revision(title, draw.choice(self.hubs[:2]))

    def put(self, key, record):
        self.files[key] = record.model_dump_json().encode()

    def config(self, run):
        return {"model": {"backbone": run.pretrained and f"net{run.pretrained}"}}

    def add_run(self, run):
        self.runs.append(run)
        if not run.score:
            self.files[run.key("checkpoint.pt")] = b"state"
            return
        self.files[keys.attempt_key(run.id, LOST, "checkpoint.pt")] = b"state"
        self.files[keys.end_state_key(digest(run.id), 1, run.id)] = b"state"
        self.files[f"runs/{run.id}/evaluations/tta.parquet"] = b"answers"
        self.files |= {
            run.key("weights.safetensors"): TENSORS,
            run.key("predictions.parquet"): b"....PAR1PAR1",
        }
        borrowed = [keys.pretrained_key(run.pretrained)] if run.pretrained else []
        record = RunRecord(
            id=run.id,
            attempt=WON,
            hub=run.hub,
            config=self.config(run),
            seed=0,
            objective="qwk",
            best_epoch=1,
            epochs=1,
            val={},
            test={},
            thresholds=None,
            train_seconds=1,
            provenance={},
            finished=now(),
            borrowed=borrowed,
            init_from=run.start and run.start.id,
            cost=Cost(parameters=1, multiply_adds=1, steps=1),
        )
        self.put(keys.run_key(run.id), record)

    def add_revision(self, title, hub):
        name, number = title.split("@")
        fitting = [run for run in self.runs if run.hub == hub and self.draw.random() < 0.5]
        earlier = {
            run: f"{other}/{n}" for other, trials in self.trials.items() for n, (run, _) in enumerate(trials)
        }
        trials = [
            (run, "completed" if run.score else self.draw.choice(["pruned", "running"])) for run in fitting
        ]
        self.trials[title] = trials
        self.sources[title] = {earlier[run.start]: run.start for run in fitting if run.start in earlier}
        phase = self.phases[title] = self.draw.choice(["stopped", "finished"])
        summary = HUB.summary.model_copy(update={"fingerprint": hub})
        about = {"name": name, "revision": number, "digest": "", "strategy": "grid", "objectives": ["qwk"]}
        records = {
            "sweep.json": SweepRecord(**about, hubs={hub: HUB.model_copy(update={"summary": summary})}),
            "state.json": SweepState(launched=now(), command="", file={}, planned_trials=9, phase=phase),
        }
        for n, (run, status) in enumerate(trials):
            config = self.config(run) | {"init_from": earlier.get(run.start)}
            about = {
                "number": n,
                "config": config,
                "hub": hub,
                "seeds": [0],
                "runs": [run.id],
                "status": status,
            }
            records[f"trials/{n:06}.json"] = Trial(**about, scores={"qwk": run.score} if run.score else {})
        for file, record in records.items():
            self.put(keys.revision_key(name, number, file), record)
        self.hub_of[title] = hub

    def below(self, *folders):
        return {key for key in self.files if key.startswith(folders)}

    def needs_of_run(self, run):
        """What a finished run cannot do without, its own weights aside."""
        needs = {keys.run_key(run.id), run.key("predictions.parquet")} | self.below(f"hubs/{run.hub}/")
        needs |= {keys.pretrained_key(run.pretrained)} if run.pretrained else set()
        return needs | (
            self.needs_of_run(run.start) | {run.start.key("weights.safetensors")} if run.start else set()
        )

    def needs_of_revision(self, title, pruned=True, top=0):
        needs = self.below(f"sweeps/{title.replace('@', '/')}/", f"hubs/{self.hub_of[title]}/")
        finished = sorted((run for run, _ in self.trials[title] if run.score), key=lambda run: -run.score)
        for run in finished:
            needs |= self.needs_of_run(run) | self.below(f"runs/{run.id}/evaluations")
        needs |= {run.key("weights.safetensors") for run in finished[:top]}
        for run, status in self.trials[title]:
            needs |= {keys.pretrained_key(run.pretrained)} if run.pretrained else set()
            if status == "running" or (
                status == "pruned" and not (pruned and self.phases[title] == "finished")
            ):
                needs.add(run.key("checkpoint.pt"))
        for source, run in self.sources[title].items():
            needs |= {run.key("weights.safetensors")} | self.below(
                f"sweeps/{source.split('/')[0].replace('@', '/')}/"
            )
        return needs

    def needs_of_launch(self, title):
        """It may come to propose any run on its hub."""
        needs = self.needs_of_revision(title, pruned=False, top=None) | self.below("pretrained/")
        for run in (run for run in self.runs if run.hub == self.hub_of[title]):
            needs |= self.needs_of_run(run) if run.score else {run.key("checkpoint.pt")}
        return needs

    def check_sound(self, present):
        for title in self.trials:
            folder = f"sweeps/{title.replace('@', '/')}"
            if self.below(f"{folder}/") & present and f"{folder}.deleted" not in present:
                assert self.needs_of_revision(title) <= present
        for run in self.runs:
            if keys.run_key(run.id) in present:
                assert self.needs_of_run(run) <= present
                assert {run.key("weights.safetensors"), run.key("weights.dropped")} & present
            else:
                assert not self.below(f"runs/{run.id}/evaluations") & present
        for hub in self.hubs:
            if {keys.hub_key(hub), keys.pointer_key("inputs", hub)} & present:
                assert self.below(f"hubs/{hub}/") <= present


def watched(store, after_each):
    """Passes the set of the store's keys to `after_each` whenever a file is written or deleted."""
    kind, stack, lock = type(store), ExitStack(), threading.Lock()
    present = {entry.key for entry in store.entries()}

    def watching(real, change):
        def call(store, key, *content):
            if keys.HOLD.fullmatch(key):
                return real(store, key, *content)
            with lock:
                after_each(present)
                real(store, key, *content)
                return change(key)

        return call

    stack.enter_context(patch.object(kind, "write", watching(kind.write, present.add)))
    stack.enter_context(patch.object(kind, "delete", watching(kind.delete, present.discard)))
    return stack


def try_out(world, store):
    """Returns the kinds of things that went."""
    draw = world.draw
    store.map(lambda key: store.write(key, world.files[key]), world.files)
    target, running = draw.choice([None, None, None, "a", "a@1", "b"]), draw.choice([None, None, "b@1"])
    options = {} if target else {"pruned": draw.random() < 0.5, "top": draw.choice([None, 1, 2])}
    staying = [title for title in world.trials if not (target and title.startswith(target))]
    needs = FOREIGN.union(
        *(world.needs_of_revision(title, **{"pruned": False, "top": None} | options) for title in staying)
    )
    needs |= world.needs_of_launch(running) if running else set()
    lives = draw.randrange(12)

    def command(**more):
        return (
            delete(target, store=store.url, **more) if target else clean(store=store.url, **options, **more)
        )

    def check(present):
        nonlocal lives
        world.check_sound(present)
        assert needs <= present
        if (lives := lives - 1) < 0:
            raise Killed

    with ExitStack() as launch:
        if running:
            launch.enter_context(holding(store, "launch")).narrow_to(running)
        try:
            planned = command(dry_run=True)
        except InputError:
            assert any(key in needs for key in world.below(f"sweeps/{target.replace('@', '/')}/"))
            return {"refused"}
        with watched(store, check), suppress(Killed):
            command(yes=True)
        for name in "ab":
            revisions = revisions_of(store, name)
            assert not lost_revisions(store, name, revisions)
            for entry in (entry for revision in revisions for entry in rank_trials([revision]).entries):
                assert not entry.damaged
        assert not any(damaged_file(store, found) for run in world.runs if (found := find_run(store, run.id)))
        if was_killed := lives < 0:
            lives = 10**6
            with watched(store, check):
                command(yes=True)
    present = {entry.key for entry in store.entries()}
    world.check_sound(present)
    assert needs <= present
    gone = set(world.files) - present
    assert gone <= planned.keys
    if not (was_killed and (target or running)):  # half a run is then left for a later `clean`
        assert planned.size == sum(len(world.files[key]) for key in gone)
    if target:
        assert not world.below(f"sweeps/{target.replace('@', '/')}") & present
    elif not running:
        spare = {key for key in present - needs if key.startswith(("runs/", "hubs/", "pretrained/"))}
        assert all(key.endswith((".dropped", "tta.parquet")) or "origins" in key for key in spare)
    return {item.kind for item in planned.items}


def test_nothing_needed_ever_goes_and_a_kill_leaves_a_sound_store(new_store, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    is_folder = isinstance(new_store(), LocalStore)
    seeds = range(60) if is_folder else (0, 2)  # a `delete` and a `clean`: each takes seconds on S3
    kinds = {kind for seed in seeds for kind in try_out(World(seed), new_store())}
    rarer = {
        "refused",
        "revisions",
        "hubs",
        "weights outside the top",
        "pruned checkpoints",
        "pretrained weights",
    }
    assert kinds >= {"runs", *(rarer if is_folder else ())}
