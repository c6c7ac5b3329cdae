"""Reading a store of which one file is cut short or gone. These stores have no spare records."""

import csv
import json
from pathlib import Path

import pytest

from drsweep.results.exports import render
from drsweep.results.exports.rows import trial_records
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.report.page import build_report
from drsweep.store.sweeps import find_revision
from tests.results import factory
from tests.results.factory import ATTEMPT, Hub, Sweep

WINNER = 1
FILES = {
    "trial": "sweeps/cct/1/trials/000001.json",
    "last trial": "sweeps/cct/1/trials/000002.json",
    "reference": "sweeps/cct/1/trials/000000.json",
    "state": "sweeps/cct/1/state.json",
    "evaluation": "sweeps/cct/1/evaluations/other.json",
    "run": "runs/{run}/run.json",
    "predictions": f"runs/{{run}}/{ATTEMPT}/predictions.parquet",
    "other predictions": "runs/{run}/evaluations/*.parquet",
    "history": f"runs/{{run}}/{ATTEMPT}/history.json",
    "log": f"runs/{{run}}/{ATTEMPT}/log.txt",
    "weights": f"runs/{{run}}/{ATTEMPT}/weights.safetensors",
    "hub": "hubs/*/hub.json",
}
IN_THE_TABLES = {"trial", "last trial", "reference", "state", "run", "predictions", "other predictions"}
NEEDED_TO_EXPORT = {"trial", "last trial", "reference", "run", "weights", "hub"}


def spoil(store, pattern, how="deleted"):
    (path,) = Path(str(store)).glob(pattern)
    path.unlink() if how == "deleted" else path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.fixture
def sweep(store):
    sweep = Sweep(store, strategy="ablation", hubs=[Hub(photos=40)])
    rows = {f"K{k}": sweep.add({"model.kernel": k}, error, (0, 1)) for k, error in enumerate((1, 0.3, 2))}
    sweep.study("ablation", "Ablation", rows, reference=0)
    sweep.evaluate(Hub("other", photos=40, split_seed=3))
    return sweep


@pytest.mark.parametrize("how", ["cut short", "deleted"])
@pytest.mark.parametrize("kind", FILES)
def test_reading_commands_show_the_rest_and_nothing_wrong(sweep, store, drsweep, tmp_path, kind, how):
    run = sweep.trials[WINNER].runs[0]
    before = {row["trial"]: row for row in trial_records(build_leaderboard([sweep.revision], test=True))}
    weights = store.read(f"runs/{run}/{ATTEMPT}/weights.safetensors")
    spoil(store, FILES[kind].format(run=run), how)

    arguments = ["--test", "--format", "json", "--predictions", tmp_path / "photos.csv", "--store", store]
    listed = drsweep("leaderboard", *arguments)
    rows = json.loads(listed.out)
    is_told = kind in IN_THE_TABLES or (kind, how) == ("evaluation", "cut short")
    assert (listed.code, "damaged" in listed.err, " again" in listed.err) == (0, is_told, is_told)
    assert len(rows) == 3 - ("trials" in FILES[kind])
    for row in rows:
        earlier, (place,) = before[row["trial"]], row["tables"]
        assert place["label"] == (None if kind == "state" else f"K{row['config']['model']['kernel']}")
        assert place["reference"] == (row["trial"] == (WINNER if kind == "state" else 0))
        assert row["val_qwk"] == earlier["val_qwk"]
        assert row["test_qwk"] == (None if (kind, row["trial"]) == ("run", WINNER) else earlier["test_qwk"])
    with (tmp_path / "photos.csv").open() as file:
        written = {int(line["trial"]) for line in csv.DictReader(file)}
    assert written == {row["trial"] for row in rows if not row["damaged"]}

    board = build_leaderboard([sweep.revision], test=True)
    assert [b"damaged" in render(board, each) for each in ("table", "markdown", "latex")] == [is_told] * 3
    assert all(render(board, each) for each in ("csv", "parquet", "xlsx"))

    shown = drsweep("show", "cct", WINNER, "--store", store)
    assert shown.code == (2 if kind == "trial" else 0)
    is_missed = kind in ("run", "history") or (kind, how) == ("log", "deleted")
    assert ("Missing or damaged" in shown.out) == is_missed

    exported = drsweep("export", "cct", "--output", tmp_path / "model", "--store", store)
    if kind in NEEDED_TO_EXPORT:
        assert (exported.code, "Launch the sweep again" in exported.err) == (1, True)
        assert not (tmp_path / "model").exists()
    else:
        assert (tmp_path / "model" / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize("kind", ["trial", "state", "run", "predictions", "history"])
def test_the_report_says_what_it_lacks(sweep, store, kind):
    spoil(store, FILES[kind].format(run=sweep.trials[WINNER].runs[0]), "cut short")
    page = build_report(sweep.revision, test=True).page.decode()
    assert all(words in page for words in ("missing or damaged", "Launch the sweep again", "<table"))


def test_a_lost_test_still_counts_in_the_correction(store, rows):
    def p_of_the_worst():
        return rows(store, "--test")[-1]["tables"][0]["test_p"]

    sweep = factory.ablation(store)
    before = p_of_the_worst()
    spoil(store, FILES["predictions"].format(run=sweep.trials[2].runs[0]))
    assert p_of_the_worst() == pytest.approx(before, rel=1e-6)


def test_export_does_not_guess_a_pick_or_a_finalist_without_the_state(store, drsweep, tmp_path):
    factory.ladder(store)
    search = Sweep(store)
    search.add()
    search.study("confirmation", "Finalists", {"trial 0": search.add(seeds=(1, 2), confirms=0)})
    for name in ("steps", "cct"):
        store.delete(find_revision(store, name).key("state.json"))
        arguments = ["export", name, "--output", tmp_path / name, "--store", store]
        assert (drsweep(*arguments).code, drsweep(*arguments, "--trial", 1).code) == (1, 0)


def test_the_last_trial_of_a_grid_is_missed_though_its_state_has_no_count(store, leaderboard):
    factory.switch_grid(store).save(trial_count=None)
    spoil(store, "sweeps/switches/1/trials/000007.json")
    assert "the record of 1 trial (7) is missing" in leaderboard(store)
