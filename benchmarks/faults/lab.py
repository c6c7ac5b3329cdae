"""What all scenarios share: a sweep to launch, and the check that a fault changed none of its results."""

import hashlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.numpy

from drsweep.store import Store, open_store
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import attempt_files, find_run
from drsweep.store.sweeps import find_revision

HUB = {"sources": [{"name": "phantom", "patients": 100}], "size": 16}
GRID = {
    "hub": "hub.yaml",
    "plugins": ["paced.py"],
    "base": {"image_size": 12, "epochs": 50, "batch_size": 32, "schedule": {"name": "paced"}},
    "search": {"strategy": "grid", "axes": {"model.kernel": [2, 3]}},
}
PACED = """\
import os, time
from dataclasses import dataclass
from drsweep.plugin import Schedule, option, register

@register("paced")
@dataclass(frozen=True)
class Paced(Schedule):
    pause: float = option(0.0, "Seconds to wait in each step, to make epochs long.", in_identity=False)
    hangs: bool = option(False, "Never end the second epoch.")

    def decay(self, epoch, epochs, losses):
        if self.hangs and losses:  # a launch's check of the plug-in gives no losses
            time.sleep(600)
        time.sleep(0 if "HURRY" in os.environ else self.pause)
        return 1.0
"""
ONE_RUN = "--set=search.axes.model.kernel=[3]"
ONE_LONG_EPOCH = (ONE_RUN, "--set=base.epochs=1", "--set=base.batch_size=2")
SLOWLY = "--set=base.schedule.pause=2"

Launcher = subprocess.Popen[str]


class Lab:
    def __init__(self, folder: Path, stores: str | None = None) -> None:
        """`stores` is the folder or prefix under which each scenario gets a store."""
        self.folder, self._stores, self.address = folder, stores or str(folder), "local"
        self.sweep = folder / "grid.yaml"
        self.sweep.write_text(json.dumps(GRID))
        (folder / "hub.yaml").write_text(json.dumps(HUB))
        (folder / "paced.py").write_text(PACED)
        self._undisturbed: dict[tuple[str, ...], list[str]] = {}
        self._hub: dict[str, bytes] = {}
        self.new_store()

    def new_store(self) -> None:
        self.store: Store = open_store(f"{self._stores}/store-{time.time_ns()}")
        for key, content in self._hub.items():
            self.store.write(key, content)

    def build_hub_once(self) -> None:
        """Put the hub in every store from now on, for scenarios that are about training alone."""
        command = [sys.executable, "-m", "drsweep", "prepare", str(self.folder / "hub.yaml")]
        subprocess.run(
            [*command, "--store", self.store.url, "--address=inline"], check=True, capture_output=True
        )
        self._hub = {entry.key: self.store.read(entry.key) for entry in self.store.entries()}

    def command(self, *options: str) -> list[str]:
        place = ["--store", self.store.url, "--address", self.address]
        return [sys.executable, "-m", "drsweep", "launch", str(self.sweep), *place, *options]

    def launch(self, *options: str) -> Launcher:
        return start(self.command(*options))

    def files(self, name: str) -> list[str]:
        return [entry.key for entry in self.store.entries("runs") if entry.key.endswith(name)]

    def logs(self) -> str:
        return "".join(self.store.read(key).decode() for key in self.files("log.txt"))

    def until_a_checkpoint(self, launcher: Launcher) -> None:
        until(lambda: self.files("checkpoint.pt"), "a checkpoint", launcher)

    def expect_to_go_on_within_the_epoch(self) -> None:
        ends(start(["env", "HURRY=1", *self.command(*ONE_LONG_EPOCH, SLOWLY)]), 0)
        expect("after epoch 0 and" in self.logs(), f"it started again:\n{self.logs()}")
        self.expect_undisturbed_results(*ONE_LONG_EPOCH)

    def results(self, name: str = "grid") -> list[str]:
        """Each trial's score and a digest of its weights, having checked that its run is whole."""
        found = []
        for trial in find_revision(self.store, name).trials():
            run = find_run(self.store, trial.runs[0])
            if run is None or trial.status != "completed":
                raise AssertionError(f"trial {trial.number} is {trial.status}: {trial.reason}")
            weights = self.store.read(run.file("weights.safetensors"))
            safetensors.numpy.load(weights)
            read_predictions(self.store, run, "test")
            expect(
                len(attempt_files(self.store, run.id, "weights.safetensors")) == 1, "spare weights are left"
            )
            found.append(f"{trial.number} {trial.scores['qwk']} {hashlib.sha256(weights).hexdigest()}")
        return found

    def expect_undisturbed_results(self, *options: str, name: str = "grid") -> None:
        disturbed, store = self.results(name), self.store
        if options not in self._undisturbed:
            self.new_store()
            ends(self.launch(*options), 0)
            self._undisturbed[options], self.store = self.results(), store
        expect(disturbed == self._undisturbed[options], "the results differ from an undisturbed launch's")


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def ends(launcher: Launcher, code: int, saying: str = "") -> str:
    _, said = launcher.communicate(timeout=300)
    expect(launcher.returncode == code and saying in said, f"exit code {launcher.returncode}:\n{said}")
    expect("Traceback" not in said, said)
    return said


def start(command: list[str]) -> Launcher:
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    )


def until(
    condition: Callable[[], object], what: str, launcher: Launcher | None = None, seconds: int = 180
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if launcher and launcher.poll() is not None:
            raise AssertionError(f"the launch ended before {what}:\n{launcher.communicate()[1]}")
        expect(time.monotonic() < deadline, f"{seconds} s passed without {what}")
        time.sleep(0.3)
