"""Faults on three hosts: a head with S3 and no cores to give, and two workers, one with a wrong clock."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.faults.lab import ONE_RUN, Lab, ends, expect, start, until
from benchmarks.faults.network import ADDRESSES, Host, become_the_head
from cluster.local import BUCKET, s3_server

HEAD = f"{ADDRESSES['head']}:6379"
NODE = [sys.executable, "-m", "drsweep.backends.ray.start", HEAD]
DDP = (ONE_RUN, "--set=resources.workers=2", "--set=base.epochs=12")
PACED = "--set=base.schedule.pause=0.2"
SKEW_SECONDS = 300  # S3 refuses requests from a clock that is off by more than 900
# Linux has one wall clock for all namespaces, so each Python process on the host moves its own.
SKEW = f"import time, time_machine; time_machine.travel(time.time() + {SKEW_SECONDS}).start()"


class Hosts(Lab):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, f"s3://{BUCKET}")
        self.address = "http://127.0.0.1:8265"
        (folder / "skew").mkdir()
        (folder / "skew" / "sitecustomize.py").write_text(SKEW)
        subprocess.Popen([*NODE, "--head", "--cpus=0"])
        self.workers = {name: self.boot(name) for name in ("node1", "node2")}
        self.build_hub_once()
        subprocess.run([*NODE, "--wait-for=3"], check=True, timeout=90)

    def boot(self, name: str) -> Host:
        host = Host(name)
        with (self.folder / f"{name}.log").open("ab") as log:
            subprocess.Popen(self.on(host, *NODE, "--cpus=1"), stderr=log)
        return host

    def on(self, host: Host, *words: str) -> list[str]:
        settings = [f"DRSWEEP_CACHE={self.folder / host.name}"]
        if host.name == "node2":
            settings += [f"PYTHONPATH={self.folder / 'skew'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"]
        return host.command("env", *settings, *words)


@contextmanager
def set_up(folder: Path) -> Iterator[Hosts]:
    become_the_head(folder)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), TMPDIR="/var/tmp")
    subprocess.run(
        ["mount", "-t", "tmpfs", "tmpfs", "/var/tmp"], check=True
    )  # killed hosts leave their files
    with s3_server(folder / "s3", ADDRESSES["head"]) as s3:
        os.environ.update(s3.environment)
        yield Hosts(folder)


def clock_skewed(lab: Hosts) -> None:
    """A job trains across both workers. A second launch from the one whose clock is ahead leaves it alone."""
    skewed = lab.workers["node2"]
    its_time = float(
        subprocess.check_output(lab.on(skewed, sys.executable, "-c", "import time; print(time.time())"))
    )
    expect(abs(its_time - time.time() - SKEW_SECONDS) < 5, "the clock is not skewed")
    launcher = lab.launch(*DDP, PACED)
    until(lambda: lab.store.children("leases"), "a lease", launcher)
    ends(start(lab.on(skewed, *lab.command(*DDP, "--address=inline"))), 2, "already running")
    lab.until_a_checkpoint(launcher)
    expect(all(host.runs("ray::RayTrainWorker") for host in lab.workers.values()), "a host has no worker")
    ends(launcher, 0, "Trial 0 completed")
    lab.expect_undisturbed_results(*DDP)


def host_killed(lab: Hosts) -> None:
    _lose_a_host(lab, in_silence=False)


def link_cut(lab: Hosts) -> None:
    _lose_a_host(lab, in_silence=True)


def _lose_a_host(lab: Hosts, in_silence: bool) -> None:
    launcher, victim = lab.launch(*DDP, PACED), lab.workers["node1"]
    lab.until_a_checkpoint(launcher)
    lost_at = time.monotonic()
    if in_silence:
        victim.cut_link()
        until(lambda: not lab.workers["node2"].runs("ray::RayTrainWorker"), "Ray noticing", launcher)
    victim.kill()
    lab.workers["node1"] = lab.boot("node1")
    until(lambda: "going on from the checkpoint" in lab.logs(), "the run going on", launcher)
    print(f"  the run went on {time.monotonic() - lost_at:.0f} s after the fault")
    ends(launcher, 0, "goes on from its last checkpoint")
    lab.expect_undisturbed_results(*DDP)


SCENARIOS = [clock_skewed, host_killed, link_cut]
