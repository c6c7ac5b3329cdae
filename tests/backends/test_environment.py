"""Limits, folders, proxies, signals and pipes. `python -m benchmarks.faults machine` launches under them."""

import os
import signal
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest

from drsweep.backends import limits
from drsweep.backends.ray import local
from drsweep.errors import InputError
from drsweep.scheduling.halt import Halt

MIB = 2**20


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine of 64 cores and 256 GiB, whose control groups are the files that a test writes."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**38))
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({}, 64, 2**38),
        ({"membership": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2, 2**38),
        ({"membership": "0::/a", "a/cpu.max": "50000 100000", "a/memory.max": "1000"}, 1, 1000),
        (
            {
                "membership": "4:memory:/a\n2:cpu,cpuacct:/a",
                "cpu,cpuacct/a/cpu.cfs_quota_us": "300",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "memory/a/memory.limit_in_bytes": "2000",
            },
            3,
            2000,
        ),
    ],
)
def test_control_groups_limit_cores_and_memory_at_any_depth(machine, files, cores, memory):
    machine(files)
    assert (limits.usable_cores(), limits.usable_memory()) == (cores, memory)


@pytest.mark.parametrize(
    ("slurm", "shared", "expected"),
    [
        ({"CPUS_PER_TASK": 3, "MEM_PER_CPU": 1000}, 8000, (3, 300, 2700)),
        ({"CPUS_PER_TASK": 1, "MEM_PER_CPU": 512}, 8000, (1, 80, 432)),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 131072}, 64, (64, 80, 130992)),
        ({"MEM_PER_NODE": 0}, 100_000, (64, 2048, 2**18 - 2048)),
    ],
)
def test_a_local_ray_keeps_to_any_slurm_allocation(machine, monkeypatch, slurm, shared, expected):
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setattr(local.shutil, "disk_usage", lambda _: SimpleNamespace(free=shared * MIB))
    found = local.local_limits()
    assert (found["num_cpus"], found["object_store_memory"] / MIB, found["memory"] / MIB) == expected


def test_a_long_temporary_folder_is_avoided_and_a_long_ray_tmpdir_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scratch = local.new_scratch_folder()
    scratch.rmdir()
    assert str(scratch.parent) == "/tmp"
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    with pytest.raises(InputError, match=r"RAY_TMPDIR.*at most 28 characters"):
        local.ray_folder(scratch)


def test_loopback_joins_the_hosts_that_bypass_the_proxy(monkeypatch):
    monkeypatch.setattr(os, "environ", {"NO_PROXY": "lab.example"})
    for _ in range(2):
        local.bypass_proxy_for_loopback()
    assert os.environ["no_proxy"] == os.environ["no_grpc_proxy"] == "lab.example,127.0.0.1,localhost"  # noqa: SIM112


def test_a_repeated_hangup_keeps_the_grace_period_and_a_further_ctrl_c_ends_it():
    halt = Halt()
    halt.be_gentle()
    with halt.on_signals():
        for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM):
            signal.raise_signal(number)
        assert (halt.reason, halt.is_overdue) == ("SIGHUP", False)
        signal.raise_signal(signal.SIGINT)
    assert halt.is_overdue


def test_work_goes_on_when_its_output_pipe_has_closed(tmp_path):
    script = """
import pathlib, sys
from drsweep.cli.app import as_a_process
from rich.console import Console
with as_a_process():
    Console(stderr=True).print("progress")
    print("a table", flush=True)
    pathlib.Path(sys.argv[1]).touch()
"""
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "done"], stdout=writing, stderr=writing)
    os.close(writing)
    assert (done.returncode, (tmp_path / "done").exists()) == (0, True)
