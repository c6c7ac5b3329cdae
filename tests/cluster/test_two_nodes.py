"""Two Ray nodes with their own caches, and S3, as `cluster/local.py` starts them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from drsweep.store import open_store
from drsweep.store.evaluations import evaluations_of
from drsweep.store.leases import live_lease, stop_launcher
from drsweep.store.runs import attempt_files, find_run
from drsweep.store.sweeps import find_revision
from tests.sweeps import wait_for, write_sweep

SCRIPT = Path(__file__).parents[2] / "cluster" / "local.py"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    folder = tmp_path_factory.mktemp("cluster")
    with subprocess.Popen([sys.executable, SCRIPT, "--folder", folder], stdout=subprocess.PIPE) as process:
        try:
            assert b"are up" in process.stdout.readline()
            lines = (folder / "env.sh").read_text().splitlines()
            process.settings = dict(shlex.split(line)[1].split("=", 1) for line in lines)
            process.folder = folder
            yield process
        finally:
            process.terminate()


@pytest.fixture
def laptop(cluster, monkeypatch):
    """Runs a command as a user who has sourced the cluster's settings."""
    for name, value in cluster.settings.items():
        monkeypatch.setenv(name, value)

    def run(*arguments, **environment):
        command = [sys.executable, "-m", "drsweep", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, timeout=240
        )

    yield run
    # A failed test's endless run would keep the next one waiting.
    if live_lease(store := open_store(cluster.settings["DRSWEEP_STORE"]), "study"):
        stop_launcher(store, "study")


def test_a_detached_ddp_job_outlives_a_killed_worker_and_stops_on_request(cluster, laptop, tmp_path):
    store = open_store(cluster.settings["DRSWEEP_STORE"])
    sweep = write_sweep(tmp_path, base={"epochs": 100_000}, resources={"workers": 2})
    submitted = laptop("launch", sweep, "--detach")
    assert submitted.returncode == 0, submitted.stderr

    def stored(name):
        return [entry.key for entry in store.entries("runs") if entry.key.endswith(name)]

    def train_workers():
        family = psutil.Process(cluster.pid).children(recursive=True)
        return [each for each in family if each.name().startswith("ray::RayTrainW")]

    wait_for(lambda: stored("checkpoint.pt"))
    train_workers()[-1].kill()
    wait_for(lambda: b"going on from the checkpoint" in store.read(stored("log.txt")[-1]))
    assert "running" in laptop("status").stdout
    assert sorted(path.parent.name for path in cluster.folder.glob("cache-*/entries")) == [
        "cache-1",
        "cache-2",
    ]

    assert "has stopped" in laptop("stop", "study").stdout
    wait_for(lambda: not train_workers())
    revision = find_revision(store, "study")
    (run,) = revision.trials()[0].runs
    assert len(stored("log.txt")) == 2
    assert (revision.state().phase, find_run(store, run)) == ("stopped", None)
    assert len(attempt_files(store, run, "checkpoint.pt")) == 1
    secret = cluster.settings["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in store.read(entry.key) for entry in store.entries())


def test_a_job_is_followed_to_its_leaderboard(laptop, tmp_path):
    sweep = write_sweep(tmp_path, {"strategy": "grid", "axes": {"model.kernel": [1, 2]}}, name="followed")
    done = laptop("launch", sweep)
    assert done.returncode == 0, done.stderr
    assert "Trial 1 completed" in done.stderr
    assert "Leaderboard: followed@1" in done.stdout
    rows = json.loads(laptop("leaderboard", "followed", "--format", "json").stdout)
    assert [row["rank"] for row in rows] == [1, 2]


def test_prepare_and_evaluate_run_as_jobs(laptop, tmp_path):
    assert laptop("launch", write_sweep(tmp_path, name="scored"), "--address", "inline").returncode == 0
    other = tmp_path / "other.yaml"
    other.write_text("sources: [{name: phantom, patients: 20, seed: 5}]\nsize: 16")
    prepared = laptop("prepare", other, "--set", "size=24")
    assert ("Submitted" in prepared.stderr, "at 24 px" in prepared.stdout) == (True, True), prepared.stderr
    scored = laptop("evaluate", "scored", "--on", other)
    assert ("Submitted" in scored.stderr, scored.returncode) == (True, 0), scored.stderr
    (evaluation,) = evaluations_of(find_revision(store := open_store(os.environ["DRSWEEP_STORE"]), "scored"))
    assert (evaluation.photos, len(evaluation.scores), store.children("jobs")) == (40, 1, ["files"])


def test_doctor_looks_at_each_node_though_they_share_a_name(laptop):
    said = laptop("doctor").stdout
    assert all(cache in said for cache in ("cache-1", "cache-2")), said


def test_a_wrong_token_is_named(laptop):
    refused = laptop("doctor", RAY_AUTH_TOKEN="not-the-token")
    assert refused.returncode == 2
    assert "RAY_AUTH_TOKEN" in refused.stderr
