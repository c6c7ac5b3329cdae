"""The bundled RETFound sweep, with small files in its authors' layouts."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

from drsweep.runs.weights import complete_weights
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision
from tests.models.test_checkpoints import HALF, dinov2, mae, network


def every_tenth_photo(real_data, folder):
    """A copy of IDRiD whose tables list fewer photos, as reading them all would take ten seconds."""
    for file in filter(Path.is_file, (real_data / "idrid").rglob("*")):
        copy = folder / file.relative_to(real_data)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".csv":
            copy.write_text("\n".join(file.read_text().splitlines()[::10]))
        elif file.stem.endswith("0"):
            shutil.copy(file, copy)
    return folder


def test_a_file_in_each_layout_fine_tunes_on_idrid(drsweep, store, real_data, tmp_path):
    state = network(num_classes=0).state_dict()
    files = {
        "mae": (mae(state), {}),
        "tuned": (mae(network(global_pool="avg", num_classes=5).state_dict()), {"pool": None, "lora": 2}),
        "dinov2": (dinov2(state), {"pool": "token", "unfreeze": 2}),
        "green": (state, HALF),
    }
    variants = {}
    for name, (content, options) in files.items():
        torch.save(content, tmp_path / f"{name}.pth")
        variants[name] = {"model": {"weights": str(tmp_path / f"{name}.pth")} | options}
    hub = {"sources": ["idrid"], "size": 32, "dedupe": "identical", "split": {"official": True, "val": 0.2}}
    (tmp_path / "idrid.yaml").write_text(json.dumps(hub))
    changes = {"seeds": [0], "base.image_size": 32, "base.epochs": 1, "base.model.backbone": "test_vit"}
    changes |= {"base.model.weights": str(tmp_path / "mae.pth"), "base.batch_size": 16}
    changes |= {"search.variants": variants, "search.reference": "mae"}
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    data = every_tenth_photo(real_data, tmp_path / "data")
    places = ["--hub", tmp_path / "idrid.yaml", "--data", data, "--store", store, "--address", "inline"]
    launched = drsweep("launch", "retfound", *places, *words)
    assert launched.code == 0, launched.err
    assert "dropped mask_token, decoder_blocks" in launched.err

    trials = find_revision(store, "retfound").trials()
    assert [trial.status for trial in trials] == ["completed"] * 4
    for trial in trials:
        tuned = safetensors.torch.load(complete_weights(store, find_run(store, trial.runs[0])))
        mean = 0.5 if "green" in trial.config["model"]["weights"] else 0.485
        assert tuned["backbone.normalize.mean"][0] == pytest.approx(mean)
        if not trial.config["model"]["lora"]:
            change = tuned["backbone.network.blocks.5.mlp.fc1.weight"] - state["blocks.5.mlp.fc1.weight"]
            assert 0 < change.abs().max() < 0.01


def test_it_passes_a_smoke_test_without_its_weights(drsweep, store):
    launched = drsweep(
        "launch", "retfound", "--smoke", "--set", "base.epochs=1", "--store", store, "--address", "inline"
    )
    assert launched.code == 0, launched.err
