import json
import time
from dataclasses import dataclass, field

import pytest

from drsweep.config.sweep import Request, load_sweep
from drsweep.hub.build import build_hub
from drsweep.hub.plan import plan_hub
from drsweep.progress import Progress
from drsweep.runs.spec import Allocation
from drsweep.runs.worker import train_alone
from drsweep.scheduling.coordinator import Coordinator
from drsweep.scheduling.halt import Halt
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import choose_revision
from drsweep.store import open_store

TINY_HUB = {
    "name": "tiny",
    "sources": [{"name": "phantom", "patients": 40}],
    "size": 16,
    "split": {"val": 0.25},
}
TINY_BASE = {"image_size": 8, "epochs": 3, "batch_size": 24}


def write_sweep(folder, search=None, base=None, **keys):
    (folder / "tiny.yaml").write_text(json.dumps(TINY_HUB))
    document = {"hub": "tiny.yaml", "base": TINY_BASE | (base or {}), "search": search, **keys}
    (folder / "study.yaml").write_text(json.dumps(document))
    return folder / "study.yaml"


@pytest.fixture(scope="session")
def tiny_hub_files(cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    store, spec = (
        open_store(str(folder / "store")),
        load_sweep(Request(str(write_sweep(folder)))).hubs["tiny"],
    )
    build_hub(plan_hub(spec, None, store, Progress()), store, Progress(), "inline")
    return {entry.key: store.read(entry.key) for entry in store.entries()}


@pytest.fixture
def store(store, tiny_hub_files):
    """It holds the tiny hub already."""
    for key, content in tiny_hub_files.items():
        store.write(key, content)
    return store


@dataclass
class Launch:
    """A launch whose runs train in this process, one at a time, so that a test can step through it."""

    coordinator: Coordinator
    epochs: list = field(default_factory=list)

    def run(self, halt_after=None):
        def report(run, curve):
            if not curve or (run, len(curve)) in self.epochs[-1:]:  # a slow epoch asks midway too
                return self.coordinator.on_epoch(run, curve)
            self.epochs.append((run, len(curve)))
            if len(self.epochs) == halt_after:
                self.coordinator.halt.reason = "the test"
            return self.coordinator.on_epoch(run, curve)

        while spec := self.coordinator.next_run():
            self.coordinator.on_end(spec.run, train_alone(spec, Allocation(1, 1, 0, 1), report))
        self.coordinator.save_state(ended=True)
        return self

    @property
    def trained(self):
        return {run for run, _ in self.epochs}

    @property
    def trials(self):
        return self.coordinator.revision.trials()


@pytest.fixture
def notes():
    """What the launches of `begin` have told the user."""
    return []


@pytest.fixture
def begin(store, tmp_path, notes):
    progress = Progress()
    progress.note = notes.append

    def begin(search=None, base=None, **keys):
        sweep = load_sweep(Request(str(write_sweep(tmp_path, search, base, **keys))))
        hubs = {name: plan_hub(spec, None, store, Progress()).summary for name, spec in sweep.hubs.items()}
        stored = StoredSweep(sweep, store, hubs)
        return Launch(Coordinator(stored, choose_revision(stored), Halt(), progress))

    return begin


STALLING = """\
import os, time
from dataclasses import dataclass
from drsweep.plugin import Schedule, register

@register("stalling")
@dataclass(frozen=True)
class Stalling(Schedule):
    def decay(self, epoch, epochs, losses):
        if epoch in (1, 2) and "STALLING_IS_OVER" not in os.environ:  # epoch 2 makes a checkpoint due
            time.sleep(2.1 if epoch == 1 else 600)
        return 1.0
"""


def stalling(folder):
    """The keys of a sweep whose one run stands still in its third epoch, however fast the machine is."""
    (folder / "stalling.py").write_text(STALLING)
    return {
        "base": {"epochs": 4, "schedule": "stalling"},
        "plugins": ["stalling.py"],
    }


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.2)
    return result
