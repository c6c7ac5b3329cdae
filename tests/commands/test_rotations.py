"""Splits that test every photo, from the hub file to the tables."""

import json
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

import drsweep
from drsweep.answering import Method
from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from drsweep.metrics import score
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.stats.answers import joined
from drsweep.results.tables.columns import text_tables
from drsweep.runs import worker
from drsweep.store import open_store
from drsweep.store.predictions import read_predictions
from drsweep.store.sweeps import find_revision
from tests.sweeps import write_sweep

EACH = {"sources": [{"name": "phantom", "patients": 30}], "split": {"folds": 3, "test": "each"}}
LEAVE_OUT = {
    "sources": [
        {"name": "phantom", "patients": 12 + seed, "seed": seed, "alias": alias}
        for seed, alias in enumerate(["south", "east", "north"])
    ],
    "split": {"leave_out": "source", "val": 0.3},
}
RATES = {"strategy": "grid", "axes": {"optimizer.lr": [1e-9, 3e-3]}}
STUDY = {"axis": "optimizer.lr", "values": [1e-3, 3e-3]}


def sweep_on(folder, hub, search=RATES, **keys):
    (folder / "turns.yaml").write_text(json.dumps(hub | {"size": 16}))
    base = {"model": "mlp", "epochs": 2, "loss": "regression"}
    return write_sweep(folder, search, base, hub="turns.yaml", **keys)


def launched(sweep, store):
    drsweep.launch(sweep, store=store.url, address="inline")
    (table,) = build_leaderboard([find_revision(store, "study")], test=True).tables
    return table


def test_each_photo_is_tested_once_and_nothing_is_ranked(store, tmp_path):
    table = launched(sweep_on(tmp_path, EACH, seeds=[0, 1]), store)
    first, second = table.rows
    assert (table.reference, second.entry.trial.number) == (first.entry, 1)
    tested = [read_predictions(store, run, "test") for run in second.entry.runs]
    validated = [read_predictions(store, run, "val") for run in second.entry.runs]
    assert all(set(val.patient).isdisjoint(test.patient) for val, test in zip(validated, tested, strict=True))
    by_seed = [joined(tested[:3]), joined(tested[3:])]
    assert len(set(by_seed[0].photo)) == len(by_seed[0].photo) == 60
    pooled = fmean(
        score(p.label, p.predicted, p.probabilities, first.entry.hub.classes)["qwk"] for p in by_seed
    )
    assert second.estimates["test"].value == pytest.approx(pooled)
    assert second.comparisons["test"].verdict
    assert second.score("test", "qwk") == pytest.approx(pooled)

    drsweep.leaderboard("study", test=True, output=tmp_path / "table.json", store=store.url)
    assert '"rank": 1' not in (tmp_path / "table.json").read_text()
    with pytest.raises(InputError, match=r"no winner.*another's test photos.*--trial"):
        drsweep.export("study", output=tmp_path / "model", store=store.url)
    drsweep.export("study", trial=1, output=tmp_path / "model", store=store.url)
    assert "Each photo was tested by one of 3 folds" in (tmp_path / "model/README.md").read_text()
    options = BoardOptions(method=Method(ensemble=True))
    (together,) = build_leaderboard([find_revision(store, "study")], test=True, options=options).tables
    # Only the two seeds of a photo's own fold may grade it.
    mean = (by_seed[0].probabilities + by_seed[1].probabilities) / 2
    auc = score(by_seed[0].label, mean.argmax(1), mean, first.entry.hub.classes)["auc"]
    assert together.rows[1].score("test", "auc") == pytest.approx(auc)
    with pytest.raises(InputError, match="met all its 60 photos"):
        drsweep.evaluate("study", on=tmp_path / "turns.yaml", store=store.url, address="inline")


def test_leaving_out_each_source_gives_a_column_for_each_and_their_mean(store, tmp_path):
    table = launched(sweep_on(tmp_path, LEAVE_OUT, objective="auc"), store)
    row = table.rows[1]
    by_source = dict(zip(["east", "north", "south"], row.entry.runs, strict=True))
    for source, run in by_source.items():
        assert set(read_predictions(store, run, "test").source) == {source}
        assert set(read_predictions(store, run, "val").source) == by_source.keys() - {source}
    expected = {source: run.test["auc"] for source, run in by_source.items()}
    assert row.by_source("test") == pytest.approx(expected)
    assert row.estimates["test"].value == pytest.approx(fmean(expected.values()))
    page = drsweep.report("study", test=True, output=tmp_path / "page.html", store=store.url).read_text()
    assert "Each of the 3 sources was tested in turn" in page
    assert "no configuration was chosen by its score" in page
    (printed,) = text_tables(build_leaderboard([find_revision(store, "study")], test=True))
    shown = [column for column in printed.columns if column.header.endswith("test AUC")]
    assert [column.header.split()[0] for column in shown] == ["east", "north", "south", "mean"]
    assert [column.cells[-1] for column in shown] == ["0.500"] * 4
    drsweep.export("study", trial=1, fold=1, output=tmp_path / "model", store=store.url)
    assert "left out north" in (tmp_path / "model/README.md").read_text()


def test_a_folds_test_labels_change_no_epoch_threshold_or_order(store, tmp_path, monkeypatch):
    def choices(table):
        return [
            (run.id, run.best_epoch, run.thresholds, run.val) for row in table.rows for run in row.entry.runs
        ]

    def with_other_test_labels(*arguments, real=worker.splits_of_fold):
        splits = real(*arguments)
        return splits | {"test": replace(splits["test"], labels=4 - np.array(splits["test"].labels))}

    sweep = sweep_on(tmp_path, EACH)
    before = launched(sweep, store)
    monkeypatch.setattr(worker, "splits_of_fold", with_other_test_labels)
    after = launched(sweep, open_store(str(tmp_path / "other")))
    assert choices(after) == choices(before)
    assert after.rows[1].entry.runs[0].test != before.rows[1].entry.runs[0].test


@pytest.mark.parametrize("hub", [EACH, LEAVE_OUT])
@pytest.mark.parametrize(
    ("search", "choice"),
    [
        (RATES | {"strategy": "optuna", "trials": 2}, "optuna would choose configs"),
        (RATES | {"confirm": {"top": 1}}, "would choose its finalists"),
        ({"strategy": "ladder", "studies": [STUDY]}, "would make its picks"),
    ],
)
def test_a_sweep_that_its_scores_would_steer_is_refused(tmp_path, hub, search, choice):
    with pytest.raises(InputError, match=f"another's test photos, so .*{choice} by test photos"):
        load_sweep(Request(str(sweep_on(tmp_path, hub, search))))


@pytest.mark.parametrize("hub", [EACH, LEAVE_OUT])
def test_a_ladder_with_every_pick_pinned_is_allowed_even_as_a_smoke_test(tmp_path, hub):
    sweep = sweep_on(tmp_path, hub, {"strategy": "ladder", "studies": [STUDY | {"pick": 1e-3}]})
    (spec,) = load_sweep(Request(str(sweep), smoke=True)).hubs.values()
    assert spec.split.rotation
