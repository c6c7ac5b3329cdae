"""Clinical metrics, subgroups, references and ensembles, from stored predictions."""

import csv
import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_curve

from drsweep.answering import Method
from drsweep.hub.ledger import Line, write_ledger
from drsweep.results.exports.rows import trial_records
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.store import open_store
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import find_run
from tests.results import factory
from tests.results.factory import Hub

CLINICAL = "referable_specificity_at_90,sensitivity_reached_at_90,ece,brier,average_precision"


def study(store, **hub):
    """An ablation on 120 photos a split, of which the first 40 are from a Canon."""
    sweep = factory.ablation(store, hubs=[Hub(**hub)])
    lines = [
        Line(
            f"secret-photo-{split}-{index}",
            patient=f"secret-patient-{split}-{index // 2}",
            rows=(0, 1, 0) if split == "val" else (0, 0, 1),
            attributes={
                "Camera": "Canon" if index < 40 else "=Topcon" * (index < 110),
                "age": str(index),
                "id": f"n{index}",
            },
            own_id=f"{index:04}.JPG",
        )
        for split in ("val", "test")
        for index in range(120)
    ]
    write_ledger(store, sweep.hubs[0].summary.fingerprint, lines)
    return sweep


def stored(store, row, split):
    return [read_predictions(store, find_run(store, run), split) for run in row["runs"]]


def qwk(labels, predicted):
    return cohen_kappa_score(labels, predicted, weights="quadratic")


def test_an_operating_point_is_fixed_on_validation_and_applied_elsewhere(store, rows):
    sweep, other = study(store), Hub("other", split_seed=3)
    sweep.evaluate(other)
    row = next(row for row in rows(store, "--test", "--metrics", CLINICAL) if row["trial"] == 0)
    found = {"test": [], "on_other": []}
    for run, val, test in zip(
        row["runs"], stored(store, row, "val"), stored(store, row, "test"), strict=True
    ):
        _, sensitivities, thresholds = roc_curve(
            val.label >= 2, val.probabilities[:, 2:].sum(1), drop_intermediate=False
        )
        threshold = thresholds[np.argmax(sensitivities >= 0.9)]
        for name, part in (("test", test), ("on_other", other.predict("test", 0.5, run))):
            found[name].append((part.probabilities[part.label < 2, 2:].sum(1) < threshold).mean())
    for name, specificities in found.items():
        key = f"{name}_referable_specificity_at_90"
        assert (row[key], row[f"{key}_sd"]) == pytest.approx(
            (np.mean(specificities), np.std(specificities, ddof=1))
        )
    assert 0.9 <= row["val_sensitivity_reached_at_90"] < 0.92
    for metric in CLINICAL.split(","):
        assert row[f"test_{metric}_low"] < row[f"test_{metric}"] < row[f"test_{metric}_high"]


def test_each_metric_has_a_difference_and_the_first_has_the_verdict(store, rows, leaderboard):
    study(store)
    by_trial = {row["trial"]: row for row in rows(store, "--test", "--metrics", "brier,qwk")}
    base, broken, (place,) = by_trial[0], by_trial[1], by_trial[1]["tables"]
    for metric in ("brier", "qwk"):
        gap = broken[f"test_{metric}"] - base[f"test_{metric}"]
        assert place[f"test_{metric}_difference"] == pytest.approx(gap, abs=1e-5)
    assert (place["metric"], place["test_verdict"], place["test_low"] > 0) == ("brier", "worse", True)
    assert "test referable specificity" in leaderboard(store, "--test", "--format", "markdown")


@pytest.mark.parametrize("method", [[], ["--ensemble", "--both-eyes"]])
def test_test_labels_change_no_rank_pick_threshold_or_answer(tmp_path, rows, method):
    outcomes = []
    for name, labels in (("true", None), ("flipped", lambda grades: 4 - grades)):
        store, file = open_store(str(tmp_path / name)), tmp_path / f"{name}.csv"
        study(store, test_labels=labels)
        found = rows(store, "--test", "--metrics", CLINICAL, "--predictions", file, *method)
        chosen = [
            {key: row[key] for key in row if key.startswith(("val_", "rank", "trial"))} for row in found
        ]
        outcomes.append((chosen, pd.read_csv(file), found[0]["test_qwk"]))
    (chosen, answers, honest), (chosen_again, answers_again, flipped) = outcomes
    assert (chosen, honest > 0 > flipped) == (chosen_again, True)
    assert answers[["calibrated_0", "referred_at_sensitivity_90"]].notna().all().all()
    assert answers.drop(columns="label").equals(answers_again.drop(columns="label"))


def test_subgroups_have_sizes_scores_and_intervals(store, rows, leaderboard):
    study(store)
    row = rows(store, "--test", "--by", "camera")[0]
    sizes = {name: each["test_photos"] for name, each in row["subgroups"].items()}
    assert sizes == {"=Topcon": 70, "Canon": 40, "unknown": 10}
    canon = row["subgroups"]["Canon"]
    expected = np.mean([qwk(run.label[:40], run.predicted[:40]) for run in stored(store, row, "test")])
    assert canon["test_qwk_low"] < canon["test_qwk"] == pytest.approx(expected)
    lines = csv.DictReader(io.StringIO(leaderboard(store, "--by", "camera", "--format", "csv")))
    assert Counter(line["subgroup"] for line in lines if line["status"] == "subgroup")["'=Topcon"] == 3
    assert list(rows(store, "--by", "age")[0]["subgroups"]) == [
        "0 to 29",
        "30 to 59",
        "60 to 89",
        "90 to 119",
    ]
    assert "Ablation, by camera" in leaderboard(store, "--by", "camera")


def test_any_row_can_be_the_reference(store, rows):
    study(store)
    by_label, by_number = (rows(store, "--test", "--reference", name) for name in ("No SE", "1"))
    places = {row["trial"]: row["tables"][0] for row in by_label}
    assert (by_label, places[1]["reference"], places[0]["test_verdict"]) == (by_number, True, "better")
    factory.ladder(store)
    start = next(row for row in rows(store, "steps", "--reference", "0") if row["trial"] == 0)
    assert [place["reference"] for place in start["tables"]] == [True, True]


def test_an_ensemble_averages_probabilities_and_keeps_the_ranks(store, rows):
    study(store)
    single, together = rows(store, "--test"), rows(store, "--test", "--ensemble")
    assert [row["trial"] for row in single] == [row["trial"] for row in together]
    runs = stored(store, together[0], "test")
    expected = qwk(runs[0].label, np.mean([run.probabilities for run in runs], axis=0).argmax(1))
    assert single[0]["test_qwk"] < together[0]["test_qwk"] == pytest.approx(expected)
    assert together[0]["test_qwk_low"] < expected < together[0]["test_qwk_high"]
    assert together[-1]["tables"][0]["test_verdict"] == "worse"


def test_top_changes_no_number_under_any_option(store):
    revision = study(store).revision
    options = BoardOptions(("ece", "qwk"), by="camera", method=Method(ensemble=True, both_eyes=True))
    whole, top = (build_leaderboard([revision], test=True, top=top, options=options) for top in (None, 1))
    assert top.tables[0].hidden
    assert trial_records(top) == trial_records(whole)[:1]


def test_predictions_hold_other_datasets_attributes_and_the_users_own_ids(store, leaderboard, tmp_path):
    study(store).evaluate(Hub("other", photos=30, split_seed=3))
    leaderboard(store, "--predictions", tmp_path / "photos.parquet")
    photos = pd.read_parquet(tmp_path / "photos.parquet")
    assert photos.groupby(["split", "dataset"]).size().to_dict() == {
        ("external", "other"): 9 * 30,
        ("val", "eyes"): 9 * 120,
    }
    assert photos.loc[7, ["own_id", "attribute.Camera"]].tolist() == ["0007.JPG", "Canon"]


def test_the_report_and_the_card_show_other_datasets(store, drsweep, tmp_path):
    study(store).evaluate(Hub("faraway", split_seed=3))
    drsweep("report", "--store", store, "--output", tmp_path / "report.html")
    drsweep("export", "parts", "--store", store, "--output", tmp_path / "model")
    first_screen = (tmp_path / "report.html").read_text().partition("</section>")[0]
    assert "<th>faraway <small>120 photos" in first_screen
    assert "<th>referable specificity</th>" in first_screen
    card = (tmp_path / "model" / "README.md").read_text()
    assert all(
        text in card for text in ("| test | faraway |", "specificity at 90% sensitivity", "temperature of")
    )


def test_each_file_is_read_once_and_together_with_others(store, monkeypatch):
    sweep = study(store)
    sweep.evaluate(Hub("other", photos=30, split_seed=3))
    read, reads, batches = type(store).read, Counter(), []

    def mapped(_, request, keys):
        batches.append(set(keys))
        return [request(key) for key in keys]

    monkeypatch.setattr(type(store), "read", lambda self, key: reads.update([key]) or read(self, key))
    monkeypatch.setattr(type(store), "map", mapped)
    build_leaderboard([sweep.revision], test=True, options=BoardOptions(("ece",), by="camera"))
    of_runs = {key: count for key, count in reads.items() if key.startswith("runs/")}
    assert (len(of_runs), set(of_runs.values())) == (9 * 3, {1})
    assert sorted(len(batch) for batch in batches if batch & of_runs.keys()) == [9, 18]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("parts --metrics brrier", 'Did you mean "brier"'),
        ("parts --metrics referable_sensitivity_at_0", "has no metric"),
        ("parts --by camara", 'Did you mean "camera"'),
        ("parts --by id", "it has 120 values, and the limit is 30"),
        ("parts --reference 9", "there is no such row"),
        ("steps --reference 3", "its status is infeasible"),
        ("parts steps --reference 0", "Choose from: "),
        ("parts --margin 2 --test", "between 0 and 1"),
        ("parts --margin 0.02", "Add --test"),
        ("cct --ensemble", "each trial has one run"),
    ],
)
def test_options_that_do_not_fit_are_refused(several, drsweep, arguments, message):
    refused = drsweep("leaderboard", *arguments.split(), "--store", several)
    assert (refused.code, message in " ".join(refused.err.split())) == (2, True), refused.err


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    store = open_store(str(tmp_path_factory.mktemp("several")))
    study(store)
    factory.ladder(store)
    factory.search(store, trials=2)
    return store
