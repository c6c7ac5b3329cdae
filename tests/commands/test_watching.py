import io
import sys
import threading
from datetime import timedelta

import pytest
from rich.console import Console

import drsweep as api
from drsweep.console import TerminalProgress, live_view
from drsweep.progress import Progress, RunStatus, Stage, SweepStatus, announce
from drsweep.store import leases
from drsweep.store.keys import attempt_key
from drsweep.store.records import now
from drsweep.store.runs import EpochRecord, History
from drsweep.store.stages import find_stages, publishing_stages
from tests.results.factory import ATTEMPT, Sweep
from tests.sweeps import wait_for


@pytest.fixture(autouse=True)
def quick_beats(store, monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.05)
    monkeypatch.setenv("DRSWEEP_STORE", store.url)


def train(sweep, number, scores):
    """Leaves what a run does that has had these scores so far."""
    epochs = [
        EpochRecord(
            number=n, loss=1, learning_rate=1, gradient_norm=1, val={"qwk": qwk}, predicted=(), seconds=1
        )
        for n, qwk in enumerate(scores, 1)
    ]
    key = attempt_key(sweep.trials[number].runs[0], ATTEMPT, "history.json")
    History(epochs=epochs, node="secret-node", written=now()).write(sweep.store, key)


def test_follow_shows_each_step_of_a_launch_from_the_store_alone(store, monkeypatch):
    seen, launcher = [], Progress()
    monkeypatch.setattr(TerminalProgress, "sweep", lambda _, status: seen.append(status))
    monkeypatch.setattr(TerminalProgress, "stage", lambda _, *stage: seen.append(Stage(*stage)))
    follower = threading.Thread(target=lambda: seen.append(api.show("cct", follow=True)))

    def shown(condition):
        return wait_for(lambda: isinstance(seen[-1], SweepStatus) and condition(seen[-1]) and seen[-1], 20)

    with leases.hold_lease(store, "cct", print, launcher):
        launcher.latest = Stage("Preprocessing", 3, 9)
        follower.start()
        wait_for(lambda: launcher.latest in seen, 20)
        sweep = Sweep(store)
        sweep.save("running", planned=3, expected_end=now() + timedelta(hours=1))
        sweep.add(), sweep.add({"model.kernel": 5}, status="running")
        with publishing_stages(store, run := sweep.trials[1].runs[0]):
            announce("computing frozen features", 10, 40)
            status = shown(lambda status: status.running and status.running[0].stage)
        assert status.running[0].stage == Stage("computing frozen features", 10, 40)
        assert not find_stages(store, [run])
        train(sweep, 1, [0.1, 0.3, 0.2])
        status = shown(lambda status: status.running[0].epoch)
        (row,) = status.running
        assert (row.trial, row.curve, row.best, row.settings) == (1, [0.1, 0.3, 0.2], 0.3, "kernel=5")
        assert (status.ended, status.planned, status.leader) == (1, 3, (0, sweep.trials[0].scores["qwk"]))
        assert 3500 < status.seconds_left <= 3600
    follower.join(20)
    assert seen[-1].running == []


def test_following_a_sweep_that_does_not_run_ends_at_once(drsweep, store):
    Sweep(store).save("running", planned=3)
    assert "0 of 3 trials done. It is interrupted." in drsweep("show", "cct", "--follow").err
    assert drsweep("show", "cxt", "--follow").code == 2


@pytest.mark.parametrize("width", [80, 160])
def test_the_live_view_has_one_line_a_run_and_names_each_wait(width):
    settings = "lr=0.001 [bold]\x1b[2J " * 12
    runs = [
        RunStatus(7, "seed 0", 50, 100, 0.5, settings, [n / 100 for n in range(50)]),
        RunStatus(8, "seed 0", 0, 100, None, settings, stage=Stage("computing frozen features", 320, 25000)),
        RunStatus(9, "seed 0", 0, 100, None, settings, seconds=12),
    ]
    console = Console(file=io.StringIO(), width=width)
    console.print(live_view(SweepStatus("cct@1", "qwk", 7, 200, runs, (3, 0.6), 3600), width))
    *headline, _, first, second, third = console.file.getvalue().splitlines()
    assert "1 training, 1 computing frozen features, 1 starting" in " ".join(" ".join(headline).split())
    assert ("▁" in first, "█" in first, "[bold]" in first, "\x1b" in first) == (True, True, True, False)
    assert "computing frozen features (320/25,000)" in second
    assert "starting (12 s)" in third


@pytest.fixture
def tracked(store):
    sweep = Sweep(store)
    sweep.add({"model.weights": "/home/secret/best.pt"}), sweep.add({"model.kernel": 5}, status="running")
    train(sweep, 1, [0.1, 0.3])
    return sweep


def finish_the_second(sweep):
    sweep.trials.pop()
    sweep.add({"model.kernel": 5})


def test_mlflow_gets_each_point_once(tracked, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    uri = (tmp_path / "mlruns").as_uri()
    assert [api.show("cct", mlflow=uri) for _ in range(2)] == [2, 0]
    finish_the_second(tracked)
    assert [api.show("cct", mlflow=uri, follow=True) for _ in range(2)] == [1, 0]
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("cct").experiment_id])
    assert len(runs) == 2
    for run in runs:
        trial = tracked.trials[int(run.data.params["trial"])]
        assert (run.info.status, run.data.metrics["best/val_qwk"]) == ("FINISHED", trial.scores["qwk"])
        assert run.data.params["model.kernel"] == str(trial.config["model"]["kernel"])
        assert sorted(point.step for point in client.get_metric_history(run.info.run_id, "val/qwk")) == [
            1,
            2,
            3,
            4,
        ]
        assert "secret" not in repr(run.data)
        assert not [name for name in run.data.metrics if "test" in name]


def logged_steps(log):
    """W&B's file has a header of 7 bytes, and so has each record, with its length."""
    from wandb.proto.wandb_internal_pb2 import Record

    records, start = [], 7
    while start < len(log):
        end = start + 7 + int.from_bytes(log[start + 4 : start + 6], "little")
        records.append(Record.FromString(log[start + 7 : end]))
        start = end
    return [record.history.step.num for record in records if record.HasField("history")]


def test_wandb_offline_gets_each_ended_run_once(tracked, tmp_path, monkeypatch):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    import wandb

    try:
        assert [api.show("cct", wandb="eyes") for _ in range(2)] == [1, 0]
        finish_the_second(tracked)
        assert [api.show("cct", wandb="eyes") for _ in range(2)] == [1, 0]
    finally:
        wandb.teardown()
    logs = [path.read_bytes() for path in tmp_path.glob("wandb/offline-run-*/*.wandb")]
    assert [logged_steps(log) for log in logs] == [[1, 2, 3, 4]] * 2
    assert all(b"best/val_qwk" in log and b"model.kernel" in log for log in logs)
    assert not [log for log in logs if b"secret" in log or bytes(tmp_path) in log or b"pytest" in log]


def test_a_tracker_that_refuses_is_named_without_its_password(drsweep, tracked):
    done = drsweep("show", "cct", "--mlflow", "nosuch://me:secret@place")
    assert (done.code, done.err.startswith("--mlflow: "), "secret" in done.err) == (1, True, False)


@pytest.mark.parametrize("tracker", ["mlflow", "wandb"])
def test_a_missing_extra_is_named(drsweep, tracked, tracker, monkeypatch):
    monkeypatch.setitem(sys.modules, tracker, None)
    done = drsweep("show", "cct", f"--{tracker}", "x")
    assert (done.code, f"drsweep[{tracker}]" in done.err) == (2, True)
