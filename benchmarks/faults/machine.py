"""Faults and awkward environments on one machine, where a launch starts its own Ray."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.faults.lab import ONE_LONG_EPOCH, ONE_RUN, SLOWLY, Lab, ends, expect, start, until
from drsweep.store.sweeps import find_revision

SHORT = (ONE_RUN, "--set=base.epochs=2")


@contextmanager
def set_up(folder: Path) -> Iterator[Lab]:
    lab = Lab(folder)
    lab.address = "inline"  # for the undisturbed launches
    lab.build_hub_once()
    yield lab


def awkward_environment(lab: Lab) -> None:
    """A long TMPDIR, a proxy, one core, a small Slurm allocation, and nobody who reads the output."""
    temporary = lab.folder / ("long" * 30)
    temporary.mkdir()
    before = set(Path("/tmp").glob("drsweep-????????"))
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        settings |= {"http_proxy": url, "https_proxy": url, "TMPDIR": str(temporary)}
        settings |= {"SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_CPU": "512"}
        reading, writing = os.pipe()
        os.close(reading)
        command = lab.command(*SHORT, "--address=local", "--set=base.schedule.pause=1")
        code = subprocess.call(command, env=settings, stdout=writing, stderr=writing)
        os.close(writing)
        expect(code == 0, f"exit code {code}")
        expect(not select.select([proxy], [], [], 0)[0], "the proxy was called")
    left = [*temporary.iterdir(), *set(Path("/tmp").glob("drsweep-????????")) - before]
    expect(not left, f"it left {left}")
    lab.expect_undisturbed_results(*SHORT)
    too_many = lab.command("--address=local", "--set=resources.workers=2")
    ends(start(["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *too_many]), 2, "room for 1")


def every_process_signalled(lab: Lab) -> None:
    """SIGHUP and SIGTERM reach all of a launch's processes in the middle of an epoch."""
    launcher = lab.launch(*ONE_LONG_EPOCH, SLOWLY, "--address=local")
    until(lambda: lab.files("log.txt"), "training", launcher)
    time.sleep(6)
    family, signalled = psutil.Process(launcher.pid).children(recursive=True), time.monotonic()
    os.killpg(launcher.pid, signal.SIGHUP)
    for process in [psutil.Process(launcher.pid), *family]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    ends(launcher, 1, "Stopped by SIGHUP")
    print(f"  it saved and ended in {time.monotonic() - signalled:.1f} s")
    expect(not psutil.wait_procs(family, 3)[1], "processes are left")
    lab.expect_to_go_on_within_the_epoch()


def worker_hangs(lab: Lab) -> None:
    options = ("--set=base.schedule.hangs=true", "--set=resources.hang_minutes=0.25")
    launcher = lab.launch(*SHORT, "--address=local", *options)
    assert launcher.stderr
    expect(any("It hung on" in line for line in launcher.stderr), "the hang was not reported")
    launcher.terminate()
    ends(launcher, 1, "Stopped by SIGTERM")


def bad_gpus(lab: Lab) -> None:
    """Of three mock GPUs, one fails the first proof, and one fails in every run. The third trains all."""
    said = ends(
        start([sys.executable, "-m", "benchmarks.faults.mock_gpus", str(lab.sweep), lab.store.url]), 0
    )
    expect(re.search("GPU 0 of .* cannot be used.*other GPUs", said), said)
    expect(len(re.findall("GPU 1 of .* failed. AcceleratorError", said)) == said.count("lost its") == 1, said)
    expect([trial.status for trial in find_revision(lab.store, "grid").trials()] == ["completed"] * 3, said)


SCENARIOS = [bad_gpus, worker_hangs, awkward_environment, every_process_signalled]
