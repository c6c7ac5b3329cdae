"""Tables, `evaluate`, `export`, `predict` and Python give the same answers from the same trained runs."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch

import drsweep
from drsweep.errors import InputError
from drsweep.hub.sources.phantom import Eye
from drsweep.models.backbone import Backbone
from drsweep.store import open_store
from drsweep.store.keys import dropped_weights_key
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision

EVERYTHING = {"ensemble": True, "tta": True, "both_eyes": True}
NAMES = ["none", "mild", "moderate", "severe", "proliferative"]
CALIBRATED, SHOWN = [f"calibrated_{label}" for label in range(5)], [f"p_{name}" for name in NAMES]
PROBABILITIES = [f"probability_{label}" for label in range(5)]


def launch(folder, name, base, **keys):
    (folder / f"{name}.yaml").write_text(json.dumps({"hub": "clinic.yaml", "base": base, **keys}))
    drsweep.launch(folder / f"{name}.yaml")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, cache):
    """Both eyes of 30 patients, and a regression that was cross-validated on them with two seeds."""
    folder = tmp_path_factory.mktemp("clinic")
    (folder / "photos").mkdir()
    lines = ["photo,grade,patient,camera"]
    for number in range(60):
        patient, name = number // 2, f"{number // 2:03}_{['left', 'right'][number % 2]}.png"
        (folder / "photos" / name).write_bytes(Eye(0, number, False, patient % 5 / 4, 0, 40).read())
        lines.append(f"{name},{patient % 5},P{patient:03},{'AB'[patient % 2]}")
    (folder / "grades.csv").write_text("\n".join(lines))
    source = {"name": "table", "file": "grades.csv", "path": "photos", "attributes": ["camera"]}
    (folder / "clinic.yaml").write_text(
        json.dumps({"sources": [source], "size": 16, "split": {"folds": 2, "test": 0.3}})
    )
    (folder / "other.yaml").write_text(
        json.dumps({"sources": [{"name": "phantom", "patients": 12, "seed": 7}]})
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRSWEEP_STORE", str(folder / "store"))
        patch.setenv("DRSWEEP_ADDRESS", "inline")
        launch(
            folder,
            "study",
            {"image_size": 8, "epochs": 2, "batch_size": 8, "loss": "regression"},
            seeds=[0, 1],
        )
        yield folder


def graded_like(stored, model, *photos, **options):
    grades = drsweep.predict(model, *photos, **options)
    return grades.set_index(grades["photo"].str.rpartition("/")[2]).loc[stored["own_id"]]


def assert_same(grades, stored):
    assert len(stored) >= 10
    assert grades["grade"].tolist() == stored["predicted"].tolist()
    assert grades["referable"].tolist() == stored["referred_at_sensitivity_90"].tolist()
    assert grades[SHOWN].to_numpy() == pytest.approx(stored[CALIBRATED].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("method", [{"ensemble": True}, EVERYTHING])
def test_predict_repeats_the_tables_answers(clinic, tmp_path, method):
    runs = drsweep.leaderboard("study")["runs"][0]
    stored = drsweep.predictions("study", test=True, **method).query("split == 'test'")
    model = drsweep.export("study", output=tmp_path / "model", **method).folder
    assert_same(graded_like(stored, model, clinic / "photos"), stored)
    row = drsweep.leaderboard("study", test=True, **method).iloc[0]
    assert (row["test_accuracy"], row["runs"]) == (
        pytest.approx((stored["label"] == stored["predicted"]).mean()),
        runs,
    )
    assert f"{row['test_qwk']:.3f} [" in (model / "README.md").read_text()


def test_both_eyes_finds_patients_in_a_table_or_says_that_it_found_none(clinic, tmp_path):
    model = drsweep.export("study", both_eyes=True, output=tmp_path / "model").folder
    manifest = json.loads((model / "model.json").read_text())
    manifest["calibration"]["fellow_weight"] = 0.4
    (model / "model.json").write_text(json.dumps(manifest))
    pair = sorted((clinic / "photos").iterdir())[:2]
    renamed = [tmp_path / "x.png", tmp_path / "y.png"]
    for photo, copy in zip(pair, renamed, strict=True):
        copy.write_bytes(photo.read_bytes())
    (tmp_path / "who.csv").write_text("photo,patient\nx,7\ny.png,007\n")
    by_name, alone = drsweep.predict(model, *pair), drsweep.predict(model, *renamed)
    assert drsweep.predict(model, *renamed, patients=tmp_path / "who.csv")[SHOWN].equals(by_name[SHOWN])
    assert (alone["patient"].isna().all(), alone[SHOWN].equals(by_name[SHOWN])) == (True, False)
    with pytest.raises(InputError, match="--patient-pattern needs brackets"):
        drsweep.predict(model, *pair, patient_pattern="x")


def test_an_ensembles_validation_uses_only_the_runs_that_held_the_photo_out(clinic):
    single, together = (drsweep.predictions("study", test=True, ensemble=each) for each in (False, True))
    sizes = single.groupby(["split", "photo"]).size()
    assert (set(sizes["val"]), set(sizes["test"])) == ({2}, {4})
    expected = single.groupby(["split", "photo"])[PROBABILITIES].mean()
    pd.testing.assert_frame_equal(
        together.set_index(["split", "photo"])[PROBABILITIES].sort_index(), expected
    )


def test_where_each_fold_has_its_own_test_photos_it_answers_and_is_calibrated_alone(clinic, tmp_path):
    hub = json.loads((clinic / "clinic.yaml").read_text()) | {"split": {"folds": 3, "test": "each"}}
    (clinic / "rotated.yaml").write_text(json.dumps(hub))
    launch(clinic, "each", {"image_size": 8, "epochs": 1}, seeds=[0, 1], hub="rotated.yaml")
    stored = drsweep.predictions("each", test=True, **EVERYTHING).query("split == 'test'")
    assert (len(stored), stored["photo"].nunique()) == (60, 60)
    accuracy = drsweep.leaderboard("each", test=True, **EVERYTHING)["test_accuracy"][0]
    assert accuracy == pytest.approx((stored["label"] == stored["predicted"]).mean())
    model = drsweep.export("each", trial=0, fold=1, output=tmp_path / "model", **EVERYTHING).folder
    own = stored.query("fold == 1")
    assert_same(graded_like(own, model, clinic / "photos"), own)


def test_any_seed_and_fold_can_be_exported_and_loaded_as_a_module(clinic, tmp_path):
    stored = drsweep.predictions("study", test=True).query("seed == 1 and fold == 1")
    model = drsweep.export("study", seed=1, fold=1, output=tmp_path / "model").folder
    assert_same(graded_like(stored, model, clinic / "photos"), stored)
    module = drsweep.load_model(model)
    photos = torch.stack([module.preprocess(clinic / "photos" / name) for name in stored["own_id"]])
    assert module(photos).numpy() == pytest.approx(stored[CALIBRATED].to_numpy(), abs=1e-4)
    assert module.networks[0](photos)[:, 0].tolist() == pytest.approx(stored["output_0"].tolist(), abs=1e-5)
    for options, message in [
        ({"seed": 5}, "Choose from: 0, 1"),
        ({"seed": 0, "fold": 0, "ensemble": True}, "nothing to average"),
        ({"operating_point": "sensitivity=0.9"}, "a whole percentage"),
    ]:
        with pytest.raises(InputError, match=message):
            drsweep.export("study", output=tmp_path / "refused", **options)


def test_tta_gives_a_turned_photo_the_same_answer(clinic, tmp_path):
    stored = drsweep.predictions("study", tta=True).query("seed == 0 and fold == 0")
    module = drsweep.load_model(drsweep.export("study", tta=True, output=tmp_path / "model").folder)
    photos = torch.stack([module.preprocess(clinic / "photos" / name) for name in stored["own_id"]])
    for view in (photos, photos.flip(2), photos.transpose(2, 3)):
        assert module(view).numpy() == pytest.approx(stored[CALIBRATED].to_numpy(), abs=1e-4)
    assert not torch.allclose(module.networks[0](photos), module.networks[0](photos.flip(2)))


def test_a_model_of_0_1_0_refers_by_grade_with_its_own_probabilities(clinic, tmp_path):
    model = drsweep.export("study", output=tmp_path / "model").folder
    manifest = json.loads((model / "model.json").read_text())
    old = [
        "format",
        "config",
        "recipe",
        "size",
        "classes",
        "thresholds",
        "plugins",
        "weights_sha256",
        "warnings",
    ]
    (model / "model.json").write_text(json.dumps({key: manifest[key] for key in old}))
    stored = drsweep.predictions("study").query("seed == 0 and fold == 0")
    grades = graded_like(stored, model, clinic / "photos")
    assert list(grades) == ["photo", "grade", "class", "referable", *SHOWN, "problem"]
    assert grades[SHOWN].to_numpy() == pytest.approx(stored[PROBABILITIES].to_numpy(), abs=1e-4)
    assert grades["referable"].tolist() == (stored["predicted"] >= 2).tolist()


def test_evaluate_answers_in_each_way(clinic, tmp_path):
    assert drsweep.evaluate("study", on=clinic / "other.yaml")["on_other_photos"][0] == 24
    drsweep.report("study", tta=True, by="camera", output=tmp_path / "report.html")
    assert "scored without --tta" in (tmp_path / "report.html").read_text()
    row = drsweep.evaluate("study", on=clinic / "other.yaml", **EVERYTHING).iloc[0]
    stored = drsweep.predictions("study", **EVERYTHING).query("dataset == 'other'")
    assert (len(stored), row["on_other_accuracy"]) == (
        24,
        pytest.approx((stored["label"] == stored["predicted"]).mean()),
    )


def test_evaluate_runs_a_shared_frozen_backbone_once_in_any_number_of_shares(clinic, monkeypatch):
    from drsweep.runs import scoring

    safetensors.torch.save_file(
        timm.create_model("test_resnet").state_dict(), clinic / "backbone.safetensors"
    )
    model = {"name": "timm", "backbone": "test_resnet", "weights": "backbone.safetensors", "frozen": True}
    model |= {"mean": 0.5, "std": 0.5}
    launch(clinic, "frozen", {"image_size": 16, "epochs": 1, "model": model}, seeds=[0, 1])
    forward, plan, passes = Backbone.forward, scoring.prediction_tasks, []
    monkeypatch.setattr(
        Backbone, "forward", lambda self, photos: passes.append(len(photos)) or forward(self, photos)
    )
    monkeypatch.setattr(scoring, "prediction_tasks", lambda *arguments: plan(*arguments[:-1], parallel=True))
    monkeypatch.setattr(scoring, "_PASSES_IN_A_SHARE", 8)
    photos = drsweep.evaluate("frozen", on=clinic / "clinic.yaml")["on_clinic_photos"][0]
    assert sum(count for count in passes if count > 1) == photos  # a network tries single photos when built
    stored = (
        drsweep.predictions("frozen", test=True)
        .set_index(["split", "run", "photo"])
        .sort_index()[PROBABILITIES]
    )
    assert stored.loc["external"].to_numpy() == pytest.approx(stored.loc["test"].to_numpy(), abs=1e-4)
    assert np.ptp(stored.loc["test"].groupby("run").mean(), axis=0).min() > 1e-4


def test_runs_whose_weights_were_cleaned_away_are_passed_over(clinic, capsys):
    search = {"strategy": "grid", "axes": {"optimizer.lr": [0.001, 0.01]}}
    launch(clinic, "cleaned", {"image_size": 8, "epochs": 1}, search=search)
    store = open_store(str(clinic / "store"))
    run = find_run(store, find_revision(store, "cleaned").trials()[0].runs[0])
    store.write(dropped_weights_key(run.id, run.attempt), b"")
    store.delete(run.file("weights.safetensors"))
    board = drsweep.evaluate("cleaned", on=clinic / "other.yaml").dropna(subset="on_other_photos")
    assert (board["trial"].tolist(), "1 run cannot predict" in capsys.readouterr().err) == ([1], True)


def test_histories_has_a_line_for_each_epoch(clinic):
    histories = drsweep.histories("study")
    assert histories[["seed", "fold", "epoch"]].to_numpy().tolist() == [
        [seed, fold, epoch] for seed in (0, 1) for fold in (0, 1) for epoch in (1, 2)
    ]
    best = histories.groupby("run")["val_qwk"].max().mean()
    assert best == pytest.approx(drsweep.leaderboard("study")["val_qwk"][0])
