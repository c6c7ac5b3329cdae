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


def test_only_the_regression_runs_are_trained_again_and_one_more_seed_trains_nothing_else(drsweep, released):
    def launch(*arguments):
        before = set(released.entries("runs"))
        result = drsweep("launch", "sweep.yaml", "--address", "inline", *arguments)
        assert result.code == 0, result.err
        new = {entry.key for entry in set(released.entries("runs")) - before}
        return result.err, {key.split("/")[1] for key in new if key.endswith("run.json")}

    table = drsweep("leaderboard", "released@1", "--format", "csv").out
    said, trained = launch()
    old, mended = (find_revision(released, f"released@{number}").trials() for number in (1, 2))
    assert f"then scored them: trial 1 (runs {', '.join(old[1].runs)})" in said
    assert (mended[0].runs, trained) == (old[0].runs, set(mended[1].runs) - set(old[1].runs))
    assert len(trained) == 2
    assert drsweep("leaderboard", "released@1", "--format", "csv").out == table

    _, trained = launch("--set", "seeds=[0, 1, 2]")
    extended = find_revision(released, "released@3").trials()
    assert [trial.runs for trial in mended] == [trial.runs[:2] for trial in extended]
    assert trained == {trial.runs[2] for trial in extended if trial.status == "completed"} != set()
