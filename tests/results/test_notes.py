"""What the tables, the report and the model card say about their numbers."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from drsweep.classes import DR_GRADES
from drsweep.text import CONTROL
from tests.results import factory
from tests.results.factory import Hub, Sweep


@pytest.fixture
def said(drsweep, store, tmp_path, monkeypatch):
    """The text of the terminal's table, the report, the model card, or the tables in a format."""
    monkeypatch.setenv("COLUMNS", "1000")
    monkeypatch.setattr("drsweep.results.report.drawing.Picture.encoded", lambda *_: b"")  # slow to draw

    def run(kind, *more):
        command, file = {
            "report": (["report", "--output", tmp_path / "page.html"], "page.html"),
            "card": (["export", "cct", "--output", tmp_path / "model"], "model/README.md"),
        }.get(kind, (["leaderboard", "--format", kind], None))
        finished = drsweep(*command, "--store", store, *more)
        assert finished.code == 0, finished.err
        return (tmp_path / file).read_text() if file else finished.out

    return run


def two_trials(store, hub=None, **options):
    sweep = Sweep(store, hubs=[hub or Hub()], **options)
    for kernel in (1, 2):
        sweep.add({"model.kernel": kernel}, error=0.5 * kernel)
    return sweep


@pytest.mark.parametrize(
    ("unnamed", "unit"), [(0, "patients."), (120, "photos."), (30, "photos (grouped by patient")]
)
def test_an_interval_is_over_patients_only_where_they_are_known(store, said, unnamed, unit):
    two_trials(store, Hub(unnamed=unnamed))
    assert f"95% intervals (CI) over {unit}" in said("table")
    for kind in ("table", "report", "card"):
        warnings = set(re.findall(r"the patient is unknown for (.*?) photos", said(kind)))
        assert warnings == ({f"{unnamed} validation"} if unnamed else set())


def test_unknown_patients_are_told_of_though_only_training_has_them(store, said):
    two_trials(store, Hub(without_patient={"train": 7, "val": 0, "test": 0}))
    assert "unknown for 7 training photos" in said("table")


def test_an_evaluation_counts_all_that_it_left_out(store, said):
    sweep = two_trials(store)
    sweep.evaluate(Hub("other", unnamed=120))
    assert "left out" not in said("table")
    sweep.evaluate(Hub("other", unnamed=120), left_out=2, unused={"copy": 9})
    assert "11 more were left out (copy: 9; the runs had met them or their patients: 2)" in said("table")
    assert "photos from other, with 95% intervals (CI) over photos." in said("table")
    assert json.loads(said("json"))[0]["on_other_left_out"] == 11


def test_a_trial_that_avoids_a_grade_is_marked_everywhere(store, said):
    hub = Hub()
    hub.answers["val"] = lambda grades: np.where(grades == 1, 2, grades)
    two_trials(store, hub)
    assert all("rarely predicts “mild”" in said(kind) for kind in ("table", "markdown", "latex", "report"))
    assert all("rarely or never predicts “mild”." in said(kind) for kind in ("report", "card"))
    assert [(r["val_rarely_predicted"], r["val_below_majority"]) for r in json.loads(said("json"))] == [
        (["mild"], False)
    ] * 2


def test_a_trial_below_the_majority_line_is_marked_everywhere(store, said):
    hub = Hub()
    hub.answers["val"] = lambda grades: (4 - grades + 1) % 5 * (grades != 0) + 4 * (grades == 0)
    Sweep(store, hubs=[hub]).add(error=0.1)
    assert all("below majority in QWK and accuracy" in said(kind) for kind in ("table", "latex"))
    assert all("is below the majority line in QWK" in said(kind) for kind in ("report", "card"))
    assert json.loads(said("json"))[0]["val_below_majority"] is True


def test_a_weakness_on_test_shows_only_with_the_test_scores(store, said):
    hub = Hub()
    hub.answers["test"] = lambda grades: np.where(grades == 1, 2, grades)
    two_trials(store, hub)
    assert not any("rarely" in said(kind) for kind in ("table", "card"))
    assert "rarely predicts “mild” on test" in said("table", "--test")


def test_rows_of_different_precisions_are_named(store, said):
    sweep = two_trials(store)
    assert "precision" not in said("table")
    sweep.precision = "bfloat16"
    sweep.add({"model.kernel": 3}, error=2)
    assert "float32 in trials 0, 1; bfloat16 in trial 2." in said("table")
    assert [row["precision"] for row in json.loads(said("json"))] == ["float32", "float32", "bfloat16"]


def test_the_source_of_the_first_weights_is_shown_with_its_revision(store, said, drsweep):
    Sweep(store).add({"init_from": "pre@1/0"})
    assert all("pre@1/0" in said(kind) for kind in ("table", "csv", "json", "latex", "report", "card"))
    assert "init_from: pre@1/0" in drsweep("show", "cct", 0, "--store", store).out


@pytest.mark.parametrize(
    ("state", "limit"),
    [({"phase": "out of time", "planned": 6}, "max_time"), ({"possible_trials": 6}, "search.trials")],
)
def test_a_sweep_that_was_cut_short_is_not_called_finished(store, said, drsweep, tmp_path, state, limit):
    two_trials(store, strategy="grid").save(**state)
    for text in (said("table"), said("report")):
        assert f"cut short by {limit}, with 2 trials of 6" in text
        assert "never tried" in text
        assert "finished" not in text
    assert "cut short" in drsweep("leaderboard", "--format", "csv", "--store", store).err
    assert "cut short" in drsweep("export", "cct", "--output", tmp_path / "m", "--store", store).err


def test_control_characters_reach_no_terminal_and_no_page(store, said, drsweep):
    name = "a\x1b]0;x\x07\x9b\u202eb"
    hub = Hub(classes=replace(DR_GRADES, names=("none", name, "c", "d", "e")))
    hub.answers["val"] = lambda grades: np.where(grades == 1, 2, grades)
    sweep = factory.ablation(store, [name], "cct", hubs=[hub])
    failed = sweep.add({"model.name": name}, status="failed", reason=name)
    texts = [said(kind) for kind in ("table", "csv", "json", "markdown", "latex", "report", "card")]
    texts += [
        drsweep("show", "cct", failed, "--store", store).out,
        drsweep("show", name, "--store", store).err,
    ]
    assert [CONTROL.findall(text.replace("\n", "")) for text in texts] == [[]] * len(texts)
    assert json.loads(said("json"))[0]["val_rarely_predicted"] == [name]
