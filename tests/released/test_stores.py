"""Stores that earlier versions wrote must open whole. Never write them again to make this pass."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from drsweep.store import open_store
from drsweep.store.sweeps import find_revision


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def released(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "released"))
    monkeypatch.setenv("DRSWEEP_STORE", "store")
    return open_store("store")


def test_every_command_reads_it_and_the_scores_stand(drsweep, released):
    def scores(text):
        rows = csv.DictReader(io.StringIO(text))
        return [
            [row[key] for key in ("rank", "trial", "status", "runs", "val_qwk", "val_auc")] for row in rows
        ]

    then = released.read("sweeps/released/1/leaderboard.csv").decode()
    assert scores(drsweep("leaderboard", "released", "--format", "csv", "--test").out) == scores(then)
    for command in ("status", "audit released", "show released 0", "report released", "export released"):
        assert drsweep(*command.split()).code == 0, command


def test_one_more_seed_trains_nothing_else(drsweep, ray_cluster, released):
    before = set(released.entries("runs"))
    assert "Nothing is left to train" in drsweep("launch", "sweep.yaml").err
    assert drsweep("launch", "sweep.yaml", "--set", "seeds=[0, 1, 2]").code == 0
    old, new = (find_revision(released, f"released@{number}").trials() for number in (1, 2))
    assert [trial.runs for trial in old] == [trial.runs[:2] for trial in new]
    finished = {
        entry.key.split("/")[1] for entry in set(released.entries("runs")) - before if "run.json" in entry.key
    }
    assert finished == {trial.runs[2] for trial in new if trial.status == "completed"} != set()
