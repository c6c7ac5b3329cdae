"""Runs that hang or crash, and nodes that keep failing."""

import subprocess
import sys

import pytest
import ray

import drsweep
from drsweep.errors import DrsweepError
from drsweep.runs.failures import crash
from drsweep.runs.spec import Outcome, Site
from drsweep.runs.watchdog import read_last_words
from drsweep.store.sweeps import find_revision
from tests.sweeps import write_sweep

CARD = Site("gpu-7", "3")
ECC = "torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered"
GRID = {"strategy": "grid", "axes": {"epochs": list(range(1, 9))}}
TROUBLE = """\
import ctypes, time
from dataclasses import dataclass
from drsweep.plugin import Schedule, option, register

@register("troubled")
@dataclass(frozen=True)
class Troubled(Schedule):
    trouble: str = option("hang", "What happens in the second epoch.")

    def decay(self, epoch, epochs, losses):
        if losses:
            time.sleep(600) if self.trouble == "hang" else ctypes.string_at(0)
        return 1.0
"""
WORKER = """\
import ctypes, pathlib, sys, time
from drsweep.heartbeat import beat
from drsweep.runs.spec import Site
from drsweep.runs.watchdog import watching_worker

def stuck_holding_the_gil():
    ctypes.PyDLL(None).sleep(600)

with watching_worker(0.5, Site("node-1"), pathlib.Path(sys.argv[1])):
    for _ in range(80):
        beat()
        time.sleep(0.01)
    stuck_holding_the_gil()
"""


@pytest.mark.parametrize(
    ("line", "kind", "suspect"),
    [
        (ECC, "lost", "gpu"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "lost", "gpu"),
        ("torch.AcceleratorError: CUDA error: device-side assert triggered", "failed", None),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "failed", None),
        ("OSError: [Errno 28] No space left on device", "failed", "node"),
        ("ModuleNotFoundError: No module named 'timm'", "failed", "node"),
        ("drsweep.errors.DrsweepError: A shard is damaged.", "failed", "node"),
        ("KeyError: 'the attention map'", "failed", None),
    ],
)
def test_an_error_is_put_down_to_the_gpu_the_node_or_the_run(line, kind, suspect):
    outcome = crash(f"Traceback (most recent call last):\n{line}\n", worker_died=False, site=CARD)
    assert (outcome.kind, outcome.suspect) == (kind, suspect)


def fail_until_halted(coordinator, outcome_of=lambda spec: crash(ECC, worker_died=False, site=CARD)):
    coordinator.halt.be_gentle()
    while spec := coordinator.next_run():
        coordinator.on_end(spec.run, outcome_of(spec))
    return sum(trial.status == "failed" for trial in coordinator.trials)


def test_a_node_that_keeps_failing_stops_the_launch_and_the_next_launch_gets_further(begin):
    coordinator = begin(GRID).coordinator
    assert fail_until_halted(coordinator) == 3
    assert "in a row on the node gpu-7. The last: GPU 3 of gpu-7 failed" in coordinator.halt.message
    assert fail_until_halted(begin(GRID).coordinator) == 6


@pytest.mark.parametrize(
    "outcome", [Outcome("failed", "A bug.", CARD), Outcome("lost", "The node is gone.", None, "node")]
)
def test_a_runs_own_errors_and_departed_nodes_stop_no_launch(begin, outcome):
    coordinator = begin(GRID).coordinator
    assert (fail_until_halted(coordinator, lambda spec: outcome), coordinator.halt.reason) == (8, None)


def test_a_worker_is_ended_when_it_is_stuck_in_c_and_not_while_it_is_slow(tmp_path):
    subprocess.run([sys.executable, "-c", WORKER, tmp_path / "words"], timeout=60)
    site, words = read_last_words(tmp_path / "words")
    assert "in stuck_holding_the_gil" in words
    assert crash(words, worker_died=True, site=site).reason.startswith("It hung on node-1, with no step in")


def reason_for(trouble, folder, store, address, **resources):
    (folder / "troubled.py").write_text(TROUBLE)
    base = {"schedule": {"name": "troubled", "trouble": trouble}}
    sweep = write_sweep(folder, base=base, plugins=["troubled.py"], resources=resources)
    with pytest.raises(DrsweepError, match="1 trial failed"):
        drsweep.launch(sweep, store=store.url, address=address)
    return find_revision(store, "study").trials()[0].reason


def test_a_hung_run_is_ended_inline(tmp_path, store, monkeypatch):
    monkeypatch.setattr("drsweep.scheduling.coordinator.MAX_LOSSES", 1)
    drsweep.launch(write_sweep(tmp_path, name="warm"), store=store.url, address="inline")  # imports are slow
    reason = reason_for("hang", tmp_path, store, "inline", hang_minutes=0.03)
    assert reason.startswith("It hung on")
    assert "in decay" in reason


def test_a_segfault_is_reported_with_its_stack_and_frees_its_resources(
    ray_cluster, tmp_path, store, monkeypatch
):
    monkeypatch.setattr("drsweep.scheduling.coordinator.MAX_LOSSES", 1)
    reason = reason_for("segfault", tmp_path, store, "local")
    assert reason.startswith("Segmentation fault on")
    assert "in decay" in reason
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}
