"""What every backend must do."""

import os
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest

import drsweep
from drsweep.backends import open_backend
from drsweep.errors import DrsweepError, InputError
from drsweep.progress import Progress
from drsweep.scheduling.coordinator import Coordinator
from drsweep.store.runs import attempt_files
from drsweep.store.sweeps import find_revision
from tests.sweeps import stalling, write_sweep

GRID = {"strategy": "grid", "axes": {"loss": ["cross_entropy", "regression"]}}


def test_both_give_a_sweep_the_same_hub_and_scores(ray_cluster, tmp_path):
    sweep = write_sweep(tmp_path, GRID, seeds=[0, 1])
    inline, on_ray = (
        drsweep.launch(sweep, store=tmp_path / address, address=address).filter(regex="^(val_|hub|trial)")
        for address in ("inline", "local")
    )
    assert inline.dropna(subset="trial")["val_qwk"].nunique() == 2
    assert inline.equals(on_ray)


def test_tasks_give_their_results_and_their_errors(address):
    def refuse():
        raise InputError("no such photo")

    with open_backend(address, Progress()) as backend:
        assert dict(backend.run_tasks("powers", [partial(pow, 2, n) for n in range(3)])) == {0: 1, 1: 2, 2: 4}
        with pytest.raises(InputError, match=r"^no such photo$"):
            list(backend.run_tasks("refusal", [refuse]))


def after_epoch(monkeypatch, number, action):
    on_epoch = Coordinator.on_epoch

    def spy(self, run, curve):
        if len(curve) < number:
            return on_epoch(self, run, curve)
        return action(self, partial(on_epoch, self, run, curve))

    monkeypatch.setattr(Coordinator, "on_epoch", spy)


@pytest.mark.parametrize(("number", "name"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_a_signal_ends_the_epoch_and_keeps_its_checkpoint(
    address, number, name, store, tmp_path, monkeypatch
):
    def send(coordinator, answer):
        os.kill(os.getpid(), number)
        while not coordinator.halt.reason:
            threading.Event().wait(0.01)
        return answer()

    after_epoch(monkeypatch, 1, send)
    with pytest.raises(DrsweepError, match=f"Stopped by {name}"):
        drsweep.launch(write_sweep(tmp_path, base={"epochs": 100_000}), store=store.url, address=address)
    revision = find_revision(store, "study")
    assert revision.state().phase == "stopped"
    assert attempt_files(store, revision.trials()[0].runs[0], "checkpoint.pt")


def test_an_epoch_that_outlasts_the_grace_period_is_given_up(address, store, tmp_path, monkeypatch):
    def stop_after_answering(coordinator, answer):
        goes_on = answer()
        coordinator.halt.request("the test")
        return goes_on

    monkeypatch.setattr("drsweep.scheduling.halt.GRACE_SECONDS", 0.5)
    after_epoch(monkeypatch, 2, stop_after_answering)
    sweep = write_sweep(tmp_path, **stalling(tmp_path))
    with pytest.raises(DrsweepError, match="Stopped by the test"):
        drsweep.launch(sweep, store=store.url, address=address)
    revision = find_revision(store, "study")
    assert (revision.state().phase, revision.trials()[0].status) == ("stopped", "running")


def test_inline_and_a_smoke_test_need_no_ray(tmp_path):
    script = """
import sys
sys.modules["ray"] = None
import drsweep
assert drsweep.launch("study.yaml", address="inline")["status"][0] == "completed"
assert drsweep.launch("study.yaml", smoke=True)["status"][0] == "completed"
try:
    drsweep.launch("study.yaml", store="other")
except drsweep.errors.InputError as error:
    print(error)
"""
    write_sweep(tmp_path)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "add --address inline" in done.stdout, done.stderr
