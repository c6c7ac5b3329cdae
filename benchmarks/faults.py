"""Breaks things during real sweeps on two Ray nodes and S3, and checks that nothing is lost.

    python -m benchmarks.faults [SCENARIO...]

After each fault, the grid must have the scores of an undisturbed launch, each trial must be there once,
and each finished run must be whole. Everything runs on loopback, and only this script's children are killed.
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import safetensors.numpy
import typer

from cluster.local import BUCKET, RayNodes, S3Server, s3_server
from drsweep.store import Store, open_store
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import attempt_files, find_run
from drsweep.store.sweeps import find_revision

HUB = {"sources": [{"name": "phantom", "patients": 100}], "size": 16}
GRID = {
    "hub": "hub.yaml",
    "base": {"image_size": 12, "epochs": 50, "batch_size": 32},
    "search": {"strategy": "grid", "axes": {"model.kernel": [2, 3]}},
}
DDP = ["--set=resources.workers=2", "--set=search.axes.model.kernel=[3]", "--set=base.epochs=80"]
LONG = ["--set=search.axes.model.heads=[1, 2, 3]", "--set=base.epochs=200"]

Launcher = subprocess.Popen[str]


class Lab:
    def __init__(self, folder: Path, s3: S3Server) -> None:
        self.folder, self.s3 = folder, s3
        (folder / "hub.yaml").write_text(json.dumps(HUB))
        (folder / "grid.yaml").write_text(json.dumps(GRID))
        self.store: Store = open_store(f"s3://{BUCKET}/unused")
        self._undisturbed: dict[tuple[str, ...], list[str]] = {}
        self.new_cluster()

    def new_cluster(self) -> None:
        self.nodes = RayNodes(Path(tempfile.mkdtemp(dir=self.folder)))
        self.worker_node = self.nodes.add_node()

    def replace_node(self) -> None:
        self.nodes.cluster.remove_node(self.worker_node, allow_graceful=False)
        self.worker_node = self.nodes.add_node()

    def new_store(self) -> None:
        self.store = open_store(f"s3://{BUCKET}/{time.time_ns()}")

    def launch(self, *options: str) -> Launcher:
        command = [sys.executable, "-m", "drsweep", "launch", str(self.folder / "grid.yaml"), *options]
        command += ["--store", self.store.url, "--address", self.nodes.cluster.address]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def until_a_checkpoint(self, launcher: Launcher) -> None:
        while not any(entry.key.endswith("checkpoint.pt") for entry in self.store.entries("runs")):
            expect(launcher.poll() is None, "the launch ended before a fault could hit it")
            time.sleep(0.2)

    def kill_a_worker(self) -> bool:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith(("ray::RayTrainW", "ray::TrainingRu")):
                    process.kill()
                    return True
        return False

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


def ends(launcher: Launcher, code: int, saying: str = "") -> None:
    _, said = launcher.communicate(timeout=300)
    expect(launcher.returncode == code and saying in said, f"exit code {launcher.returncode}:\n{said}")
    expect("Traceback" not in said, said)


def ddp_node_killed(lab: Lab) -> None:
    launcher = lab.launch(*DDP)
    lab.until_a_checkpoint(launcher)
    lab.replace_node()
    ends(launcher, 0, "goes on from its last checkpoint")
    lab.expect_undisturbed_results(*DDP)


def ddp_worker_killed(lab: Lab) -> None:
    launcher = lab.launch(*DDP)
    lab.until_a_checkpoint(launcher)
    expect(lab.kill_a_worker(), "there was no worker to kill")
    ends(launcher, 0, "goes on from its last checkpoint")
    lab.expect_undisturbed_results(*DDP)


def head_killed(lab: Lab) -> None:
    launcher = lab.launch()
    lab.until_a_checkpoint(launcher)
    for node in lab.nodes.cluster.list_all_nodes():
        node.kill_all_processes(check_alive=False, allow_graceful=False)
    launcher.kill()  # the driver runs on the head
    lab.nodes.cluster.shutdown()
    lab.new_cluster()
    ends(lab.launch(), 0)
    lab.expect_undisturbed_results()


def s3_away(lab: Lab) -> None:
    launcher = lab.launch()
    lab.until_a_checkpoint(launcher)
    lab.s3.stop()
    time.sleep(30)
    lab.s3.start()
    ends(launcher, 0)
    lab.expect_undisturbed_results()


def shards_damaged(lab: Lab) -> None:
    """Wherever it is cached, and then in the store too."""
    ends(lab.launch("--name=warm", "--set=base.epochs=1"), 0)

    def damage_caches() -> None:
        cached = [path for path in lab.folder.glob("*/cache-*/**/*") if path.suffix in (".npy", ".parquet")]
        expect(cached, "nothing was cached")
        for path in cached:
            path.write_bytes(path.read_bytes()[:-64] + bytes(64))

    damage_caches()
    ends(lab.launch(), 0)
    lab.expect_undisturbed_results()
    damage_caches()
    shard = next(entry.key for entry in lab.store.entries("hubs") if "/train/" in entry.key)
    lab.store.write(shard, b"damaged")
    ends(lab.launch("--name=cold", "--set=base.epochs=2"), 1, "is damaged")


def launched_twice(lab: Lab) -> None:
    first = lab.launch()
    while not lab.store.children("leases"):
        time.sleep(0.1)
    ends(lab.launch(), 2, "already running")
    ends(first, 0)
    lab.expect_undisturbed_results()


def two_sweeps_share_runs(lab: Lab) -> None:
    one_each = "--set=resources.parallel=1"
    for launcher in [lab.launch(one_each), lab.launch(one_each, "--name=other")]:
        ends(launcher, 0)
    expect(sum(entry.key.endswith("hub.json") for entry in lab.store.entries("hubs")) == 1, "two hubs")
    expect(len(lab.store.children("runs")) == 2, "the runs were not shared")
    lab.expect_undisturbed_results()
    lab.expect_undisturbed_results(name="other")


def twenty_kills(lab: Lab) -> None:
    chance, kills, launcher = random.Random(0), {"driver": 0, "worker": 0, "node": 0}, lab.launch(*LONG)
    while sum(kills.values()) < 20:
        time.sleep(chance.uniform(1, 10))
        expect(launcher.poll() != 0, f"the sweep finished after only {kills}")
        if launcher.poll() is not None:  # a run was hit three times in a row
            launcher = lab.launch(*LONG)
            continue
        victim = chance.choice(["driver", "worker", "worker", "node"])
        if victim == "driver":
            launcher.kill()
            launcher.wait()
            launcher = lab.launch(*LONG)
        elif victim == "node":
            lab.replace_node()
        kills[victim] += victim != "worker" or lab.kill_a_worker()
    launcher.communicate()
    ends(lab.launch(*LONG), 0)
    print(f"  kills: {kills}")
    lab.expect_undisturbed_results(*LONG)


SCENARIOS: list[Callable[[Lab], None]] = [
    ddp_node_killed,
    ddp_worker_killed,
    head_killed,
    s3_away,
    shards_damaged,
    launched_twice,
    two_sweeps_share_runs,
    twenty_kills,
]


def main(names: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None) -> None:
    by_name = {scenario.__name__: scenario for scenario in SCENARIOS}
    broken = 0
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch) / "s3") as s3:
        os.environ.update(s3.environment)
        lab = Lab(Path(scratch), s3)
        try:
            for name in names or by_name:
                started = time.monotonic()
                lab.new_store()
                try:
                    by_name[name](lab)
                    print(f"{name}: held ({time.monotonic() - started:.0f} s)", flush=True)
                except AssertionError as error:
                    broken += 1
                    print(f"{name}: BROKEN: {error}", flush=True)
        finally:
            lab.nodes.cluster.shutdown()
    raise typer.Exit(1 if broken else 0)


if __name__ == "__main__":
    typer.run(main)
