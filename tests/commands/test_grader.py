"""The keys that let one sweep file serve any hub, and the bundled graders that use them."""

import csv
import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from drsweep.hub.sources.phantom import Eye

TINY = ["base.epochs=2", "base.image_size=32", "base.model.backbone=test_vit", "base.model.pretrained=false"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(50):
        (folder := Path("photos", str(number % 5))).mkdir(parents=True, exist_ok=True)
        (folder / f"eye{number}.png").write_bytes(Eye(0, number, False, number % 5 / 4, 0, 64).read())
    return "photos"


def launch(drsweep, name, hub, *changes):
    settings = (f"--set={each}" for each in (*TINY, *changes))
    return drsweep("launch", name, "--hub", hub, "--address", "inline", *settings)


@pytest.mark.parametrize("name", ["grader", "grader_on_cpu"])
def test_one_command_goes_from_a_folder_to_a_calibrated_ensemble(name, drsweep, photos):
    launched = launch(drsweep, name, photos, "folds=2", "search.trials=2", "seeds=[0]")
    assert launched.code == 0, launched.err
    assert f"drsweep predict {name}-model PHOTOS" in launched.err

    manifest = json.loads(Path(f"{name}-model/model.json").read_text())
    assert (manifest["method"]["ensemble"], len(manifest["more_runs"])) == (True, 1)
    assert manifest["calibration"]["temperature"] != 1
    assert len(manifest["calibration"]["referral_thresholds"]) == 1
    card = Path(f"{name}-model/README.md").read_text()
    assert "the mean over all the model's runs" in card
    assert "Each validation photo was answered only by the runs that did not train on it" in card
    assert "no referral threshold" not in launched.err
    graded = drsweep("predict", f"{name}-model", "photos/4", "--format", "csv")
    assert [bool(row["referral_score"]) for row in csv.DictReader(io.StringIO(graded.out))] == [True] * 10


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("export.output=photos", "Name another with --set export.output"),
        ("export.operating_point=high", "write a whole percentage"),
        ("hub.split={folds: 3, test: each}", "no winner to export"),
        ("hub.split.val=0.3", "cannot divide this hub"),
        ("folds=null", "an ensemble needs several runs"),
    ],
)
def test_what_would_spoil_the_export_is_refused_before_any_work(change, cause, drsweep, photos):
    launched = launch(drsweep, "grader_on_cpu", photos, "seeds=[0]", change)
    assert (launched.code, cause in launched.err) == (2, True), launched.err
    assert not Path("drsweep-store").exists()


def test_a_scale_without_a_referable_class_is_pointed_out_with_its_remedy(drsweep, photos):
    shutil.rmtree("photos/4")
    noted = launch(drsweep, "grader_on_cpu", photos, "folds=2", "search=null").err
    assert noted.index("no referral threshold") < noted.index("Sweep grader_on_cpu@1")

    (remedy,) = shlex.split(re.search("--set ('hub.classes=.*?')", noted)[1])
    mended = launch(drsweep, "grader_on_cpu", photos, "folds=2", "search=null", remedy.replace("N}", "2}"))
    assert (mended.code, "no referral threshold" in mended.err) == (0, False), mended.err
    manifest = json.loads(Path("grader_on_cpu-model/model.json").read_text())
    assert list(manifest["calibration"]["referral_thresholds"]) == ["sensitivity_90"]


@pytest.mark.parametrize(("stored", "side"), [(28, 112), (128, 126), (224, 224), (300, 294), (512, 448)])
def test_the_image_size_follows_the_hub(stored, side):
    changes = ("base.image_size=448", "native_size={at_least: 112, multiple_of: 14}", f"hub.size={stored}")
    sweep = load_sweep(Request("grader", changes, hub="phantom"))
    assert {config["image_size"] for config in sweep.examples} == {side}
    assert sweep.notes == [f"image_size is {side}, as hub phantom-folds-5 has photos of {stored} px."] * (
        side < 448
    )


def test_folds_leave_a_hubs_own_folds_and_name_alone():
    (hub,) = load_sweep(Request("grader", ("hub.split={folds: 3}",), hub="phantom")).hubs.values()
    assert (hub.name, hub.folds) == ("phantom", 3)


@pytest.mark.parametrize(("held_out", "shares"), [(None, None), ("val", None), ("test", "{val: 0.2}")])
def test_folds_keep_the_test_photos_of_the_hub(held_out, shares, drsweep, photos):
    for number, photo in enumerate(sorted(Path(photos).glob("*/*")) if held_out else []):
        os.renames(photo, Path(photos, "train" if number % 3 else held_out, *photo.parts[1:]))
    Path("own.yaml").write_text(f"sources: [{{name: folders, path: photos}}]\nsplit: {shares}")
    hub = "own.yaml" if shares else photos

    def photos_tested(*changes):
        assert launch(drsweep, "grader_on_cpu", hub, "search=null", "export=null", *changes).code == 0
        drsweep("leaderboard", "grader_on_cpu", "--test", "--predictions", "each.csv")
        with Path("each.csv").open(encoding="utf-8-sig") as file:
            return {row["photo"] for row in csv.DictReader(file) if row["split"] == "test"}

    assert photos_tested("folds=2", "seeds=[0]") == photos_tested("folds=null", "seeds=[0]") != set()


def test_a_fingerprint_cannot_be_given_folds(drsweep, photos):
    drsweep("prepare", photos, "--address", "inline")
    (fingerprint,) = (folder.name for folder in Path("drsweep-store/hubs").iterdir())
    with pytest.raises(InputError, match="--set folds=null"):
        load_sweep(Request("grader", hub=fingerprint, store="drsweep-store"))
