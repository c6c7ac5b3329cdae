"""The `leaderboard` command: finding sweeps, the terminal, and bad input."""

import os
import re
import subprocess
import sys

import pytest

from tests.results import factory
from tests.results.factory import Hub, Sweep


def test_with_no_sweep_it_takes_the_one_launched_last(store, leaderboard):
    first = Sweep(store, "a")
    Sweep(store, "b")
    Sweep(store, "a", variant="changed")
    assert leaderboard(store).startswith("a@2 ")
    first.save()
    assert leaderboard(store).startswith("a@1 ")


@pytest.mark.parametrize(("file", "text"), [("other.yaml", "name: steps"), ("steps.YML", "hub: eyes")])
def test_a_sweeps_file_stands_for_its_name(sweeps, leaderboard, tmp_path, file, text):
    (tmp_path / file).write_text(text)
    assert leaderboard(sweeps, tmp_path / file).startswith("steps@1 ")


def test_the_table_shows_the_varying_axes_and_the_baseline(sweeps, leaderboard, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    text = leaderboard(sweeps, "cct")
    assert "activation" in text
    assert not re.search(r"rank .* epochs", text)
    assert re.search(r"majority +0\.000 +0\.000 +1\.000 +0\.183 +0\.500", text)


def test_an_undefined_score_is_missing_and_not_zero(store, leaderboard, rows):
    factory.ablation(store, hubs=[Hub(test_labels=lambda grades: 0 * grades)])
    assert rows(store, "--test")[0]["test_auc"] is None
    assert "n/a" in leaderboard(store, "--test", "--metrics", "auc")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cctt"], 'Did you mean "cct"?'),
        (["cct@7"], "Choose from: cct@1."),
        (["missing.yaml"], "missing.yaml: cannot be read"),
        (["--output", "a.pdf"], "a.pdf: the extension names no format"),
        (["--output", "a.csv", "--format", "json"], "the extension says csv"),
        (["--output", "file/a.csv"], "cannot be written"),
        (["--output", ".", "--format", "csv"], "cannot be written"),
        (["--predictions", "a.xlsx"], "Choose from: .csv, .parquet."),
        (["--output", "a.csv", "--predictions", "a.csv"], "Name two files."),
        (["--top", "0"], "--top"),
        (["--store", "nowhere"], "holds no sweeps"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(
    sweeps, drsweep, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    finished = drsweep("leaderboard", "--store", sweeps, *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_it_loads_none_of_the_slow_libraries(sweeps):
    command = [sys.executable, "-X", "importtime", "-m", "drsweep", "leaderboard", "switches", "--test"]
    environment = os.environ | {"DRSWEEP_STORE": str(sweeps)}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {
        "ray",
        "torch",
        "pandas",
        "sklearn",
        "matplotlib",
        "optuna",
        "openpyxl",
        "scipy.stats",
    }
