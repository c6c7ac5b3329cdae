"""cluster/slurm.sbatch on a real Slurm, whose controller and two compute nodes are hosts of their own."""

import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.faults.lab import ONE_LONG_EPOCH, ONE_RUN, SLOWLY, Lab, expect, until
from benchmarks.faults.network import Host, become_the_head

SCRIPT = Path(__file__).parents[2] / "cluster" / "slurm.sbatch"
CONFIGURATION = """\
ClusterName=faults
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=node[1-2] CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""
SHORT = (ONE_RUN, "--set=base.epochs=2")


class Slurm(Lab):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.address = "inline"  # for the undisturbed launches

    def submit(self, allocation: str, *options: str) -> None:
        self.output = self.folder / f"job-{time.time_ns()}.out"
        self.job = _output(
            *["sbatch", "--parsable", f"--output={self.output}", "--cpus-per-task=1", "--gpus-per-node=0"],
            *[*allocation.split(), str(SCRIPT), str(self.sweep), "--store", self.store.url, *options],
        )

    def until_it_trains(self) -> None:
        until(lambda: self.files("log.txt") or self._has_ended(), "training")
        expect(not self._has_ended(), f"the job ended early:\n{self.output.read_text()}")
        time.sleep(5)

    def job_ends(self, saying: str) -> None:
        until(self._has_ended, "the job ending")
        said = self.output.read_text()
        expect(saying in said and "Traceback" not in said, said)
        time.sleep(1)
        expect(not (left := list(Path("/var/tmp").iterdir())), f"it left {left}")

    def _has_ended(self) -> bool:
        return not _output("squeue", "--noheader", f"--jobs={self.job}")


@contextmanager
def set_up(folder: Path) -> Iterator[Slurm]:
    become_the_head(folder)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/var/tmp"], check=True)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    os.environ.update(SLURM_CONF=str(folder / "slurm.conf"), TMPDIR="/var/tmp")
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = [
        "munged",
        "--foreground",
        "--force",
        *(f"--{key}={folder}/munge.{end}" for key, end in files.items()),
    ]
    with (folder / "daemons.log").open("wb") as log:
        subprocess.Popen(munge, stderr=log)
        until((folder / "munge.socket").exists, "munge starting")
        subprocess.Popen(["slurmctld", "-D"], stdout=log, stderr=log)
        for name in ("node1", "node2"):
            subprocess.Popen(Host(name).command("slurmd", "-D", "-N", name), stdout=log, stderr=log)
    lab = Slurm(folder)
    lab.build_hub_once()
    until(lambda: _output("sinfo", "--noheader", "--format=%t %D") == "idle 2", "two idle nodes", seconds=30)
    yield lab


def _output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    expect(done.returncode == 0, f"{' '.join(command)}: {done.stderr}")
    return done.stdout.strip()


def one_node(lab: Slurm) -> None:
    lab.submit("--mem-per-cpu=4G", *SHORT)
    lab.job_ends("up to 1 at once")
    lab.expect_undisturbed_results(*SHORT)


def two_nodes_with_ddp(lab: Slurm) -> None:
    lab.submit("--nodes=2 --mem-per-cpu=4G", *SHORT, "--set=resources.workers=2")
    lab.job_ends("Trial 0 completed")


def time_limit_on_two_nodes(lab: Slurm) -> None:
    """The script's own warning comes in the middle of an epoch, two minutes before the limit."""
    lab.submit("--nodes=2 --mem=4G", *ONE_LONG_EPOCH, SLOWLY)
    lab.until_it_trains()
    _output("scontrol", "update", f"JobId={lab.job}", "TimeLimit=2")
    lab.job_ends("Stopped by SIGTERM")
    lab.expect_to_go_on_within_the_epoch()


def time_limit_without_warning(lab: Slurm) -> None:
    """At the limit itself, Slurm sends SIGTERM to every process of the job."""
    lab.submit("--mem=4G --time=1 --signal=B:CONT@1", *ONE_LONG_EPOCH, SLOWLY)
    lab.job_ends("Stopped by SIGTERM")
    expect("DUE TO TIME LIMIT" in lab.output.read_text(), lab.output.read_text())
    lab.expect_to_go_on_within_the_epoch()


SCENARIOS = [one_node, two_nodes_with_ddp, time_limit_on_two_nodes, time_limit_without_warning]
