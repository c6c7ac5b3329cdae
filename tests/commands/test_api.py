"""The Python API offers what the command line does."""

import inspect

import pytest
import typer

import drsweep
from drsweep.cli.app import app
from tests.sweeps import write_sweep

COMMANDS = typer.main.get_command(app).commands
# These only choose how the command line prints what the function returns.
PRINTING = {("audit", "format"), ("predict", "format")}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_a_function_with_every_option_documented(name):
    function = getattr(drsweep, name)
    parameters = inspect.signature(function).parameters
    offered = {each.opts[0].removeprefix("--").replace("-", "_") for each in COMMANDS[name].params}
    assert {option for option in offered if (name, option) not in PRINTING} <= set(parameters)
    assert all(f" {parameter}: " in function.__doc__ for parameter in parameters)
    assert f"drsweep.{name}(" in function.__doc__


def test_a_study_from_python(store, tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_STORE", store.url)
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
    sweep = write_sweep(tmp_path)
    assert dict(drsweep.launch(sweep, dry_run=True))["revision"] == "starts study@1"
    assert drsweep.status().rows == []
    assert not drsweep.prepare(tmp_path / "tiny.yaml").is_new
    board = drsweep.launch(sweep, set={"base.epochs": 2})
    assert board.equals(drsweep.leaderboard())
    assert drsweep.status().rows[0]["best val"] == f"qwk {board['val_qwk'][0]:.3f}"
    assert len(drsweep.show("study", 0).runs[0].history.epochs) == 2
    assert drsweep.stop("study") is False
    exported = drsweep.export("study", output=tmp_path / "model")
    assert list(drsweep.predict(exported.folder, tmp_path / "absent.png")["problem"]) == ["no such file"]


def test_status_and_export_agree_on_where_a_ladder_ended(store, tmp_path):
    def launch(name, **study):
        search = {
            "strategy": "ladder",
            "studies": [{"axis": "optimizer.lr", "values": [1e-9, 3e-3], **study}],
        }
        board = drsweep.launch(write_sweep(tmp_path, search, name=name), store=store.url, address="inline")
        return board.dropna(subset="trial")

    scores = launch("free").set_index("config.optimizer.lr")["val_qwk"]
    assert scores.min() < scores.max()
    board = launch("pinned", pick=float(scores.idxmin())).set_index("trial")
    trial = drsweep.export("pinned", output=tmp_path / "model", store=store.url).trial
    assert board["val_qwk"][trial] == scores.min()
    assert drsweep.status(store=store.url).rows[1]["best val"] == f"qwk {scores.min():.3f}"
