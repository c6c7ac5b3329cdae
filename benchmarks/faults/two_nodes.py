"""Faults on two Ray nodes and S3, all on loopback."""

import os
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.faults.lab import ONE_RUN, Lab, ends, expect
from cluster.local import BUCKET, RayNodes, S3Server, s3_server

DDP = ["--set=resources.workers=2", ONE_RUN, "--set=base.epochs=80"]
LONG = ["--set=search.axes.model.heads=[1, 2, 3]", "--set=base.epochs=200"]


class TwoNodes(Lab):
    def __init__(self, folder: Path, s3: S3Server) -> None:
        super().__init__(folder, f"s3://{BUCKET}")
        self.s3 = s3
        self.new_cluster()

    def new_cluster(self) -> None:
        self.nodes = RayNodes(Path(tempfile.mkdtemp(dir=self.folder)))
        self.worker_node, self.address = self.nodes.add_node(), self.nodes.cluster.address

    def replace_node(self) -> None:
        self.nodes.cluster.remove_node(self.worker_node, allow_graceful=False)
        self.worker_node = self.nodes.add_node()

    def kill_a_worker(self) -> bool:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith(("ray::RayTrainW", "ray::TrainingRu")):
                    process.kill()
                    return True
        return False


@contextmanager
def set_up(folder: Path) -> Iterator[TwoNodes]:
    with s3_server(folder / "s3") as s3:
        os.environ.update(s3.environment)
        lab = TwoNodes(folder, s3)
        try:
            yield lab
        finally:
            lab.nodes.cluster.shutdown()


def ddp_node_killed(lab: TwoNodes) -> None:
    launcher = lab.launch(*DDP)
    lab.until_a_checkpoint(launcher)
    lab.replace_node()
    ends(launcher, 0, "goes on from its last checkpoint")
    lab.expect_undisturbed_results(*DDP)


def ddp_worker_killed(lab: TwoNodes) -> None:
    launcher = lab.launch(*DDP)
    lab.until_a_checkpoint(launcher)
    expect(lab.kill_a_worker(), "there was no worker to kill")
    ends(launcher, 0, "goes on from its last checkpoint")
    lab.expect_undisturbed_results(*DDP)


def head_killed(lab: TwoNodes) -> None:
    launcher = lab.launch()
    lab.until_a_checkpoint(launcher)
    for node in lab.nodes.cluster.list_all_nodes():
        node.kill_all_processes(check_alive=False, allow_graceful=False)
    launcher.kill()  # the driver runs on the head
    lab.nodes.cluster.shutdown()
    lab.new_cluster()
    ends(lab.launch(), 0)
    lab.expect_undisturbed_results()


def s3_away(lab: TwoNodes) -> None:
    launcher = lab.launch()
    lab.until_a_checkpoint(launcher)
    lab.s3.stop()
    time.sleep(30)
    lab.s3.start()
    ends(launcher, 0)
    lab.expect_undisturbed_results()


def shards_damaged(lab: TwoNodes) -> None:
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


def launched_twice(lab: TwoNodes) -> None:
    first = lab.launch()
    while not lab.store.children("leases"):
        time.sleep(0.1)
    ends(lab.launch(), 2, "already running")
    ends(first, 0)
    lab.expect_undisturbed_results()


def two_sweeps_share_runs(lab: TwoNodes) -> None:
    one_each = "--set=resources.parallel=1"
    for launcher in [lab.launch(one_each), lab.launch(one_each, "--name=other")]:
        ends(launcher, 0)
    expect(sum(entry.key.endswith("hub.json") for entry in lab.store.entries("hubs")) == 1, "two hubs")
    expect(len(lab.store.children("runs")) == 2, "the runs were not shared")
    lab.expect_undisturbed_results()
    lab.expect_undisturbed_results(name="other")


def twenty_kills(lab: TwoNodes) -> None:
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


SCENARIOS = [
    ddp_node_killed,
    ddp_worker_killed,
    head_killed,
    s3_away,
    shards_damaged,
    launched_twice,
    two_sweeps_share_runs,
    twenty_kills,
]
