"""A user's own model and loss: checked, stored, told apart from their edits, debugged and exported."""

import csv
import io
import json

import cv2
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import drsweep as api
from drsweep.hub.sources.phantom import Eye
from drsweep.plugins.loading import PLUGINS
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision
from tests.sweeps import write_sweep

PLUGIN = """\
from dataclasses import dataclass
import torch
from drsweep.plugin import Loss, Model, option, register
from sizes import CHANNELS

class Net(torch.nn.Linear):
    def forward(self, photos):
        if self.training and self.trouble == "crash":
            raise KeyError("the attention map")
        if self.training and self.trouble == "memory":
            torch.empty(2**45)
        return super().forward(photos.mean((2, 3)))

@register("mine")
@dataclass(frozen=True)
class Mine(Model):
    trouble: str = option("none", "What goes wrong in training.")

    def build(self, task):
        net = Net(CHANNELS, task.outputs)
        net.trouble = self.trouble
        return net

@register("my_loss")
@dataclass(frozen=True)
class MyLoss(Loss):
    def per_photo(self, outputs, labels):
        return torch.nn.functional.cross_entropy(outputs, labels, reduction="none")
"""
BOTH = {"strategy": "grid", "axes": {"model": ["mlp", "mine"]}}


@pytest.fixture(autouse=True)
def plugin(tmp_path):
    (tmp_path / "sizes.py").write_text("CHANNELS = 3\n")
    (tmp_path / "mine.py").write_text(PLUGIN)
    yield tmp_path / "mine.py"
    PLUGINS.activate([])


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch", "import torch(", "mine.py:2: SyntaxError"),
        ("import torch", "import no_such_library", "mine.py:2: ModuleNotFoundError"),
        (
            'register("mine")',
            'register("cct")',
            'mine.py:14: ValueError: there is already a model named "cct"',
        ),
        ("task.outputs)", "7)", 'mine.py:7: model "mine" at 8 px returns shape (2, 7) for 2 photos'),
        ("mean((2, 3))", "flatten(1)", 'mine.py:12: model "mine" at 8 px: RuntimeError'),
        (', reduction="none"', "", 'mine.py:27: loss "my_loss" returns shape ()'),
        ("@dataclass(frozen=True)\nclass Mine", "class Mine", "mine.py:14: TypeError: Mine must be a frozen"),
    ],
)
def test_a_mistake_is_named_by_file_and_line_before_any_training(
    drsweep, plugin, tmp_path, old, new, message
):
    edit(plugin, old, new)
    sweep = write_sweep(tmp_path, BOTH, {"loss": "my_loss"}, plugins=["mine.py"])
    result = drsweep("launch", sweep, "--store", tmp_path / "untouched")
    assert result.code == 2
    assert f"{tmp_path}/{message}" in result.err
    assert not (tmp_path / "untouched").exists()


@pytest.mark.parametrize("name", ["types", "timm"])
def test_a_plugin_may_not_hide_a_library(drsweep, plugin, tmp_path, name):
    plugin.rename(tmp_path / f"{name}.py")
    result = drsweep("launch", write_sweep(tmp_path, plugins=[f"{name}.py"]), "--dry-run")
    assert (result.code, "would hide the library" in result.err) == (2, True)


def test_a_package_is_a_plugin_too(begin, plugin, tmp_path):
    (tmp_path / "lab").mkdir()
    plugin.rename(tmp_path / "lab" / "nets.py")
    (tmp_path / "lab" / "__init__.py").write_text("from lab import nets\n")
    assert begin(base={"model": "mine"}, plugins=["lab"]).run().trials[0].status == "completed"


@pytest.mark.parametrize("file", ["mine.py", "sizes.py"])
def test_an_edit_makes_new_runs_of_that_model_alone(drsweep, begin, store, tmp_path, file):
    first = begin(BOTH, plugins=["mine.py"])
    (tmp_path / file).write_text((tmp_path / file).read_text() + "EDITED = True\n")
    first.run()
    plan = drsweep("launch", tmp_path / "study.yaml", "--store", store, "--dry-run").out
    assert 'has been edited since study@1. That makes new runs of model "mine"' in plan
    assert "1 of the 2 runs" in plan
    second = begin(BOTH, plugins=["mine.py"]).run()
    assert second.trained == set(second.trials[1].runs) != set(first.trials[1].runs)


def test_a_crash_or_lack_of_memory_fails_one_trial_and_can_be_looked_into(
    drsweep, ray_cluster, store, tmp_path
):
    search = {"strategy": "grid", "axes": {"model.trouble": ["crash", "memory", "none"]}}
    sweep = write_sweep(tmp_path, search, {"model": "mine"}, plugins=["mine.py"])
    with pytest.raises(api.errors.DrsweepError, match=r"2 trials failed\. `drsweep show study@1 0`"):
        api.launch(sweep, store=store.url, set={"base.epochs": 2})
    board = api.leaderboard("study", store=store.url)
    assert board["status"].tolist() == ["completed", "failed", "failed", "baseline"]

    crashed, starved, fine = (drsweep("show", "study", number, "--store", store).out for number in range(3))
    assert 'mine.py", line 9' in crashed
    assert "KeyError: 'the attention map'" in crashed
    assert "Out of memory. Set a smaller base.micro_batch" in starved
    assert all(word in fine for word in ("last sign of life", "grad norm", "predicted grades", "best"))

    files = store.entries("runs")
    debugged = drsweep("launch", sweep, "--store", store, "--trial", 0, "--debug")
    assert (debugged.code, store.entries("runs")) == (1, files)
    assert "KeyError: 'the attention map'" in debugged.err


def test_histories_become_tensorboard_events(drsweep, begin, store, tmp_path):
    (trial,) = begin().run().trials
    for _ in range(2):
        assert drsweep("show", "study", "--tensorboard", tmp_path / "tb", "--store", store).code == 0
    (file,) = (tmp_path / "tb").rglob("events.*")
    content, scores = file.read_bytes(), []
    while content:  # a record is its length, a checksum, the event and another checksum
        length = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        scores += [value.simple_value for value in event.summary.value if value.tag == "val/qwk"]
    assert scores == pytest.approx(trial.curve)


@pytest.fixture
def exported(drsweep, begin, store, tmp_path):
    def export(base, **keys):
        begin(base=base, **keys).run()
        assert drsweep("export", "study", "--output", tmp_path / "model", "--store", store).code == 0
        return tmp_path / "model"

    return export


def photo_file(folder, name="eye.png"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(Eye(0, 0, False, 0.5, 0, 96).read())
    return folder / name


def test_an_exported_plugin_runs_only_when_it_is_named(drsweep, exported, plugin, tmp_path):
    model, photo = exported({"model": "mine"}, plugins=["mine.py"]), photo_file(tmp_path / "new")
    PLUGINS.activate([])
    edit(plugin, "import torch", f"import torch; open({str(tmp_path / 'ran')!r}, 'w')")
    for naming in ([], ["--plugin", plugin]):
        refused = drsweep("predict", model, photo, *naming)
        assert (refused.code, (tmp_path / "ran").exists()) == (2, False)
    assert drsweep("predict", model, photo, "--plugin", refused.err.split()[-1]).code == 0


def test_an_export_holds_no_patient_data_and_overwrites_nothing(drsweep, exported, store, tmp_path):
    model = exported({})
    assert sorted(file.name for file in model.iterdir()) == ["README.md", "model.json", "model.safetensors"]
    text = (model / "README.md").read_text() + (model / "model.json").read_text()
    assert all(word in text for word in ("not a medical device", "synthetic", "QWK"))
    assert not any(word in text for word in (str(tmp_path), "_left", "_right"))
    again = ("export", "study", "--output", model, "--store", store)
    assert drsweep(*again).code == 0
    (model / "README.md").write_text("mine")
    assert (drsweep(*again).code, (model / "README.md").read_text()) == (2, "mine")


def test_a_bad_photo_gets_a_row_and_the_rest_go_on(drsweep, exported, tmp_path):
    model, good = exported({}), photo_file(tmp_path / "new", "=good.png")
    (good.parent / "cut.png").write_bytes(good.read_bytes()[:200])
    (good.parent / "Thumbs.db").touch()
    cv2.imwrite(str(good.parent / "black.jpg"), np.zeros((64, 64, 3), np.uint8))
    result = drsweep("predict", model, good.parent, tmp_path / "gone.jpg", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [row["problem"] for row in rows] == ["", "all black", "truncated or damaged", "no such file"]
    assert (result.code, rows[0]["class"] != "", "not a medical device" in result.err) == (0, True, True)
    assert "no such file" in drsweep("predict", model, tmp_path / "gone.jpg").out


def test_predict_repeats_the_stored_predictions_from_raw_photos(
    drsweep, ray_cluster, real_data, store, tmp_path
):
    photos = sorted((real_data / "idrid").rglob("*Training Set/*.jpg"))[100:140]
    for number, photo in enumerate(photos):
        (tmp_path / "raw" / str(number % 5)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "raw" / str(number % 5) / photo.name).symlink_to(photo)
    hub = {
        "sources": [{"name": "folders", "path": "raw"}],
        "recipe": "graham",
        "size": 24,
        "split": {"val": 0.3},
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(hub))
    sweep = write_sweep(tmp_path, base={"loss": "regression", "image_size": 16}, hub="mine.yaml")
    assert drsweep("launch", sweep, "--store", store).code == 0
    drsweep("export", "study", "--output", tmp_path / "model", "--store", store)
    drsweep("predict", tmp_path / "model", tmp_path / "raw", "--output", tmp_path / "grades.csv")

    rows = {row["photo"][-13:-4]: row for row in csv.DictReader((tmp_path / "grades.csv").open())}
    stored = read_predictions(
        store, find_run(store, find_revision(store, "study").trials()[0].runs[0]), "val"
    )
    again = [next(row for name, row in rows.items() if name in photo) for photo in stored.photo]
    assert len(set(stored.predicted)) > 1
    assert [int(row["grade"]) for row in again] == stored.predicted.tolist()
    scores = stored.probabilities[:, 2:].sum(1)
    assert [float(row["referral_score"]) for row in again] == pytest.approx(scores, abs=1e-4)
