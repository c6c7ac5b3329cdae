"""`drsweep launch` on a real Ray."""

import ipaddress
import json
import subprocess
import sys
from pathlib import Path

import psutil

from drsweep.commands.doctor import versions
from drsweep.store.runs import History, attempt_files, find_run
from drsweep.store.sweeps import find_revision
from tests.sweeps import stalling, wait_for, write_sweep


def test_a_search_on_retinamnist_beats_the_majority_class(drsweep, ray_cluster, real_data, store):
    arguments = ["launch", "cct", "--hub", "retinamnist", "--data", real_data, "--store", store]
    arguments += [
        "--set",
        "search.trials=3",
        "--set",
        "base.epochs=10",
        "--set",
        "search.axes.image_size=[16]",
    ]
    first = drsweep(*arguments)
    assert first.code == 0, first.err
    assert "majority" in first.out
    rows = json.loads(drsweep("leaderboard", "cct", "--format", "json", "--store", store).out)
    assert rows[0]["val_qwk"] > 0.4
    assert store.exists("sweeps/cct/1/leaderboard.csv")

    files = store.entries("runs")
    again = drsweep(*arguments)
    assert (again.out, store.entries("runs")) == (first.out, files)
    assert "Nothing is left to train" in again.err
    assert "finished" in drsweep("status", "--store", store).out
    assert "goes on with cct@1" in drsweep(*arguments, "--dry-run").out


def test_more_workers_than_the_cluster_has_stores_no_sweep(drsweep, ray_cluster, store, tmp_path):
    result = drsweep("launch", write_sweep(tmp_path, resources={"workers": 1000}), "--store", store)
    assert result.code == 2
    assert "has room for" in result.err
    assert store.children("sweeps") == []


def test_doctor_names_what_is_wrong_with_its_fix(drsweep, tmp_path, monkeypatch):
    assert drsweep("doctor", "--store", tmp_path / "store").code == 0
    (tmp_path / "file").touch()
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "file" / "cache"))
    answers = iter([versions() | {"torch": "1.0"}, versions()])
    monkeypatch.setattr("drsweep.commands.doctor.versions", lambda: next(answers))
    result = drsweep("doctor", "--store", tmp_path / "file" / "store")
    problems = [line for line in result.out.splitlines() if line.startswith("problem")]
    assert result.code == 1
    assert all(
        fix in line for fix, line in zip(["--store", "DRSWEEP_CACHE", "torch: 1.0"], problems, strict=True)
    )


def test_a_killed_launch_leaves_nothing_running_and_ends_with_the_same_weights(
    drsweep, begin, store, tmp_path, monkeypatch
):
    command = [
        sys.executable,
        "-m",
        "drsweep",
        "launch",
        write_sweep(tmp_path, **stalling(tmp_path)),
        "--store",
        store.url,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
        try:
            wait_for(lambda: max(map(len, stored_epochs(store)), default=0) == 2)
            family = psutil.Process(launcher.pid).children(recursive=True)
            reaper = next(
                each for each in psutil.Process(launcher.pid).children() if "reaper.py" in str(each.cmdline())
            )
            scratch = Path(reaper.cmdline()[-1])
            listening = [
                ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
                for connection in psutil.net_connections()
                if connection.status == "LISTEN" and connection.pid in {each.pid for each in family}
            ]
        finally:
            launcher.kill()
        wait_for(lambda: not any(map(is_at_work, family)), 45)  # Ray's agents would stay for 60 s
        said = launcher.stderr.read().splitlines()
    assert scratch.name.startswith("drsweep-")
    assert not scratch.exists()
    assert listening
    assert all(address.is_loopback for address in listening)
    assert all(line.startswith(("Ray dashboard", "The cluster", "Sweep", "study@1")) for line in said), said
    assert "interrupted" in drsweep("status", "--store", store).out

    (run,) = find_revision(store, "study").trials()[0].runs
    assert attempt_files(store, run, "checkpoint.pt")
    monkeypatch.setenv("STALLING_IS_OVER", "1")
    assert begin(**stalling(tmp_path)).run().epochs[0][1] == 2
    resumed = store.read(find_run(store, run).file("weights.safetensors"))
    for entry in store.entries("runs"):
        store.delete(entry.key)
    assert begin(**stalling(tmp_path), name="unbroken").run().epochs[0][1] == 1
    assert store.read(find_run(store, run).file("weights.safetensors")) == resumed


def stored_epochs(store):
    keys = [entry.key for entry in store.entries("runs") if entry.key.endswith("history.json")]
    return [history.epochs for history in History.read_many(store, keys)]


def is_at_work(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
