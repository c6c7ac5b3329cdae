"""Each image goes through a frozen backbone once, whatever its splits, folds, runs and commands."""

import json

import numpy as np
import pytest
import torch

import drsweep
from drsweep.hub.sources.phantom import Eye
from drsweep.models.backbone import Backbone
from drsweep.pieces import COMPUTING_FEATURES
from drsweep.progress import Stage
from drsweep.runs.spec import Allocation
from drsweep.runs.worker import train_alone
from drsweep.store.evaluations import tta_key
from drsweep.store.predictions import decode_predictions
from drsweep.store.runs import find_run
from drsweep.store.stages import StageReader
from drsweep.training import stored_features
from tests.models.test_pretrained import published

PHOTOS = 24


@pytest.fixture
def passes(tmp_path, monkeypatch):
    """The number of images in each pass that has filled a table. Pieces are small, so that folds cut them."""
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(stored_features, "_PIXELS_IN_A_PASS", 16 * 16 * 5)
    monkeypatch.setattr(stored_features, "_FEWEST_PASSES_IN_A_PIECE", 1)
    counts, real = [], stored_features._features
    monkeypatch.setattr(
        stored_features, "_features", lambda *given: (counts.append(len(x)) or x for x in real(*given))
    )
    return counts


def test_folds_tta_and_ensembles_compute_each_image_in_each_orientation_once(
    passes, store, tmp_path, monkeypatch, capsys
):
    hub = {"sources": [{"name": "phantom", "patients": PHOTOS // 2}], "size": 16, "augment": ["flip_both"]}
    (tmp_path / "folded.yaml").write_text(json.dumps(hub | {"split": {"folds": 3, "test": "each"}}))
    model = published(tmp_path)[1] | {"frozen": True, "levels": 2, "standardize": True}
    base = {"image_size": 16, "epochs": 4, "model": model, "augment": {"flips": True}}
    base["optimizer"] = {"name": "sgd", "lr": 0.05}  # Adam would enlarge the rounding of a gradient near 0
    sweep = {"hub": "folded.yaml", "base": base, "search": {"strategy": "ablation", "variants": {"A": {}}}}
    (tmp_path / "heads.yaml").write_text(json.dumps(sweep))
    where = {"store": store.url, "address": "inline"}

    def outputs():
        drsweep.launch(tmp_path / "heads.yaml", **where)
        trained = sum(passes)
        drsweep.leaderboard("heads", tta=True, **where)
        runs = [find_run(store, run) for run in store.children("runs")]
        keys = [key for run in runs for key in (run.file("predictions.parquet"), tta_key(run.id))]
        found = [decode_predictions(store.read(key), split, key) for key in keys for split in ("val", "test")]
        return trained, np.concatenate([each.outputs for each in found])

    trained, shared = outputs()
    assert (trained, sum(passes) - trained) == (2 * PHOTOS * 4, PHOTOS * 4)
    assert not store.entries("features")

    for photo, grade in enumerate("012340"):
        (tmp_path / "other" / grade).mkdir(parents=True, exist_ok=True)
        (tmp_path / "other" / grade / f"{photo}.png").write_bytes(Eye(9, photo, False, 0.5, 0, 48).read())
    passes.clear()
    drsweep.evaluate("heads", on=tmp_path / "other", **where)
    assert (sum(passes), "two splits" in capsys.readouterr().err) == (6, False)

    folder = drsweep.export("heads", trial=0, ensemble=True, output=tmp_path / "model", **where).folder
    loaded, files = drsweep.load_model(folder), sorted((tmp_path / "other").rglob("*.png"))
    with monkeypatch.context() as patch:
        forward, seen = Backbone.forward, []
        patch.setattr(Backbone, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
        graded = drsweep.predict(folder, tmp_path / "other").filter(regex="^p_")
        probabilities = loaded(torch.stack([loaded.preprocess(file) for file in files])).detach()
    assert seen == [1, 6, 6]  # a network tries a single photo when it is built
    assert graded.to_numpy()[:, :5] == pytest.approx(probabilities.numpy(), abs=1e-4)

    store.delete_many(
        [entry.key for folder in ("runs", "sweeps", "end-states") for entry in store.entries(folder)]
    )
    monkeypatch.setattr(stored_features, "MOST_FEATURE_BYTES", 0)
    assert np.abs(outputs()[1] - shared).max() < np.abs(shared[0] - shared[1]).max() / 100


def test_an_idle_worker_helps_a_run_with_much_left_and_passes_its_pieces_on(
    passes, begin, store, tmp_path, monkeypatch
):
    monkeypatch.setattr("drsweep.training.network._MULTIPLY_ADDS_FOR_A_BYTE", {"cpu": 0})
    base = {"image_size": 16, "epochs": 1, "model": published(tmp_path)[1] | {"frozen": True}}
    coordinator = begin({"strategy": "ablation", "variants": {"A": {}}}, base).coordinator
    spec, two_nodes = coordinator.next_run(), Allocation(1, 1, 0, 2, nodes=2)

    def helper_at(done, room):
        monkeypatch.setattr(StageReader, "of", lambda *_: {spec.run: Stage(COMPUTING_FEATURES, done, 100)})
        coordinator.show_status()
        return coordinator.next_helper(room)

    assert (helper_at(99, room=2), helper_at(1, room=1)) == (None, None)
    helper = helper_at(1, room=2)
    assert helper_at(1, room=2) is None
    assert not coordinator.on_end(helper.run, train_alone(helper, two_nodes, None))
    assert (sum(passes), store.children("runs"), coordinator.running_count()) == (80, [], 1)

    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "another node"))
    assert train_alone(spec, two_nodes, coordinator.on_epoch).kind == "finished"
    assert sum(passes) == 80
