"""Files of weights as their authors ship them. The real ones are gated, so these are small likenesses."""

import argparse
import json
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from drsweep.config.parse import parse
from drsweep.config.shareable import packed_for_job
from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from drsweep.models import Model, Task
from drsweep.models.base import Pretrained
from drsweep.models.libraries import Headless
from drsweep.options import identity
from drsweep.runs.pretrained import local_pretrained, store_pretrained
from drsweep.scheduling.upgrade import RunUpgrade
from drsweep.training.checkpoint import encode_weights

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
HALF = {"mean": 0.5, "std": 0.5}
SIDE = 32
PHOTOS = torch.rand(2, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
ARGS = argparse.Namespace(lr=0.001, output_dir=Path("out"))


@cache
def network(name="test_vit", seed=0, **options):
    """No weight is at its initial value, so none can be left out unseen."""
    torch.manual_seed(seed)
    made = timm.create_model(name, **({"img_size": SIDE} if "vit" in name else {}), **options).eval()
    for weight in made.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return made


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def features_of(made, mean, std, pool=None):
    mean, std = (torch.tensor(each).reshape(-1, 1, 1) for each in (mean, std))
    tokens = made.forward_features((PHOTOS - mean) / std)
    return tokens[:, made.num_prefix_tokens :].mean(1) if pool else made.forward_head(tokens, pre_logits=True)


@pytest.fixture
def load(store, tmp_path):
    """The features of a backbone with these weights, which a network rebuilt from its state must give too."""

    def run(content=None, **options):
        if content is not None:
            torch.save(content, tmp_path / "w.pth")
        model = parse(Model, {"name": "timm", "backbone": "test_vit", "weights": "w.pth"} | options)
        run.notes = []
        run.digest = store_pretrained(model, store, tmp_path, run.notes.append)
        built = model.build(Task(5, SIDE, local_pretrained(store, run.digest))).eval()
        rebuilt = model.build(Task(5, SIDE)).eval()
        rebuilt.load_state_dict(built.state_dict())
        assert torch.equal(rebuilt(PHOTOS), built(PHOTOS))
        return built.backbone(PHOTOS)

    return run


def mae(state):
    decoder = {"mask_token": torch.zeros(1, 1, 8), "decoder_blocks.0.norm1.weight": torch.ones(8)}
    return {"model": state | decoder, "optimizer": {"state": {0: {"step": torch.ones(1)}}}, "args": ARGS}


def dinov2(state):
    in_chunks = {name.replace("blocks.", "blocks.0."): value for name, value in state.items()}
    teacher = under("backbone.", in_chunks | {"mask_token": torch.zeros(1, 64)})
    student = under("backbone.", network(seed=1).state_dict())
    return {"student": student, "teacher": teacher | {"dino_head.mlp.0.weight": torch.zeros(8, 64)}}


class Settings(dict):
    """A trainer's own class, which a reader does not have."""


LAYOUTS = {
    "plain": lambda state: state,
    "mae": mae,
    "dinov2": dinov2,
    "compiled and parallel": lambda state: {"state_dict": under("_orig_mod.module.", state)},
    "lightning": lambda state: {
        "state_dict": under("net.encoder.", state),
        "hyper_parameters": Settings(a=1),
    },
    "with numpy's numbers": lambda state: {"net": state, "best": np.float64(0.9), "curve": np.zeros(3)},
    "with an average": lambda state: {"state_dict": network(seed=1).state_dict(), "state_dict_ema": state},
    "a whole module": lambda state: network(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_backbone_is_found_under_any_wrapper_and_prefix(layout, load):
    features = load(LAYOUTS[layout](network().state_dict()), **IMAGENET, pool="token")
    torch.testing.assert_close(features, features_of(network(), **IMAGENET))


def test_what_was_dropped_is_noted(load):
    load(dinov2(network(num_classes=0).state_dict()), **IMAGENET, pool="token")
    said = "took the backbone from under teacher.backbone; dropped mask_token, student, dino_head"
    assert load.notes == [f"Weights w.pth: {said}."]


def test_a_file_that_does_not_say_how_it_was_trained_is_asked_about(load):
    with pytest.raises(
        InputError, match=r"(?s)which mean, std, pool.*mean: 0.5, std: 0.5, pool: mean  # RETFound-G"
    ):
        load(network().state_dict())
    with pytest.raises(InputError, match="which pool it was"):
        load(**HALF)
    load(name="csra", **HALF)
    torch.testing.assert_close(load(**HALF, pool="mean"), features_of(network(), **HALF, pool="mean"))
    with pytest.raises(InputError, match=r"which mean, std it was(?s:.*)\[0.485, 0.456, 0.406\]"):
        load(network("test_resnet").state_dict(), backbone="test_resnet")


def test_a_fine_tuned_file_has_its_norm_after_the_mean_of_the_patches(load):
    tuned = network(global_pool="avg", num_classes=5)
    torch.testing.assert_close(load(mae(tuned.state_dict()), **IMAGENET), features_of(tuned, **IMAGENET))
    assert "found pool: mean" in load.notes[0]
    assert load(name="csra", **IMAGENET).shape == (2, 64, 2, 2)


@pytest.mark.parametrize("place", ["args", "metadata", "its config", "a repository's config"])
def test_settings_come_from_the_file_or_its_config_unless_the_model_gives_them(place, load, tmp_path):
    said, state = IMAGENET | {"global_pool": "avg"}, network().state_dict()
    file = {"args": "w.pth", "a repository's config": "model.safetensors"}.get(place, "w.safetensors")
    if place == "args":
        torch.save({"model": state, "args": argparse.Namespace(**said)}, tmp_path / file)
    else:
        metadata = {key: json.dumps(value) for key, value in said.items()} if place == "metadata" else None
        safetensors.torch.save_file(state, tmp_path / file, metadata)
        (tmp_path / ("w.json" if place == "its config" else "config.json")).write_text(json.dumps(said))
    torch.testing.assert_close(load(weights=file), features_of(network(), **IMAGENET, pool="mean"))
    as_stated = load.digest
    torch.testing.assert_close(load(weights=file, **HALF, pool="token"), features_of(network(), **HALF))
    assert load.digest != as_stated  # these options restate the backbone's own, so this must part the runs


def test_another_files_config_is_not_taken(load, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(IMAGENET | {"global_pool": "avg"}))
    with pytest.raises(InputError, match="does not say"):
        load(network().state_dict())


def test_a_run_of_the_last_release_keeps_its_id_only_if_its_guess_was_right(load, store):
    made = timm.create_model("test_vit", num_classes=0)
    guessed = Headless(Pretrained("timm", "test_vit"))
    guessed.network.load_state_dict(made.state_dict())
    load(made.state_dict(), **HALF, pool="token")
    assert local_pretrained(store, load.digest).read_bytes() == encode_weights(guessed.state_dict())
    options = {"name": "timm", "backbone": "test_vit", "weights": "w.pth"}
    released = identity(parse(Model, options))
    assert identity(parse(Model, options | HALF | {"pool": "token"})) == released
    for other in (HALF | {"pool": "mean"}, IMAGENET | {"pool": "token"}):
        assert identity(parse(Model, options | other)) != released


@pytest.mark.parametrize(
    ("family", "backbone", "sizes"),
    [
        ("ViT", "test_vit", (64, 6, 2, 16)),
        ("Dinov2", "vit_small_patch14_dinov2", (384, 12, 6, 14)),
    ],
)
def test_transformers_names_give_transformers_features(family, backbone, sizes, load, tmp_path):
    import transformers

    options = dict(
        zip(("hidden_size", "num_hidden_layers", "num_attention_heads", "patch_size"), sizes, strict=True)
    )
    config = getattr(transformers, f"{family}Config")(
        image_size=SIDE, intermediate_size=192, layer_norm_eps=1e-6, **options
    )
    theirs = getattr(transformers, f"{family}Model")(config).eval()
    theirs.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.3] * 3, "image_std": [0.2] * 3})
    )
    expected = theirs((PHOTOS - 0.3) / 0.2).last_hidden_state[:, 0]
    torch.testing.assert_close(
        load(backbone=backbone, weights="model.safetensors"), expected, atol=1e-4, rtol=1e-4
    )


def test_a_repository_is_fetched_once(load, tmp_path, monkeypatch):
    files = {"fundus.pth": tmp_path / "a", "config.json": tmp_path / "b"}
    torch.save(mae(network().state_dict()), files["fundus.pth"])
    files["config.json"].write_text(json.dumps({"pretrained_cfg": IMAGENET, "global_pool": "token"}))

    def download(repository, name, revision):
        assert (repository, revision) == ("lab/fundus", "v1")
        return shutil.copy(files[name], tmp_path / f"fetched-{name}")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository, revision: list(files))
    with pytest.raises(InputError, match=r"The repository has: fundus\.pth"):
        load(weights="hf-hub:lab/fundus@v1/other.pth")
    for _ in range(2):
        torch.testing.assert_close(load(weights="hf-hub:lab/fundus@v1"), features_of(network(), **IMAGENET))
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(InputError, match="cannot be fetched"):
        load(weights="hf-hub:lab/other")


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_file_that_is_absent_foreign_or_partial_is_refused_and_no_code_in_it_runs(load, tmp_path):
    state = network("test_resnet").state_dict()
    for content, cause in [
        (None, "there is no file"),
        (network().state_dict(), r"it lacks conv1\.0\.weight, .* and \d+ more"),
        ({"model": {name: state[name] for name in state if name != "bn1.bias"}}, r"it lacks bn1\.bias\. "),
        (state | {"bn1.bias": torch.ones(3)}, r"other shapes in bn1\.bias \(3 for 32\)"),
        (state | {"layer1.1.conv1.weight": torch.ones(1)}, r"no place for layer1\.1\.conv1\.weight"),
        (RunsCode(tmp_path / "ran"), "holds no tensors"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(content, backbone="test_resnet", **HALF)
    load({"model": state, "hook": RunsCode(tmp_path / "ran")}, backbone="test_resnet", **HALF)
    assert not (tmp_path / "ran").exists()
    (tmp_path / "w.pth").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="holds no tensors"):
        load()


def test_a_job_gets_the_config_that_lies_beside_a_file(tmp_path):
    for name in ("w.pth", "w.json"):
        (tmp_path / name).write_text("{}")
    (tmp_path / "s.yaml").write_text("{hub: phantom, base: {model: {name: timm, weights: w.pth}}}")
    (job := tmp_path / "job").mkdir()
    packed_for_job(load_sweep(Request(str(tmp_path / "s.yaml"))), job)
    assert {file.name for file in job.glob("files/0/*")} == {"w.pth", "w.json"}


def test_what_the_last_release_guessed_or_misread_is_not_reused_in_silence(store):
    def trial(model):
        config = {"model": model, "epochs": 1, "schedule": {}}
        return SimpleNamespace(number=3, drsweep="0.1.0", status="completed", runs=(), config=config)

    revision = Mock(record=Mock(plugins={}), trials=lambda: [trial({"weights": "w.pth"}), trial({})])
    (note,) = RunUpgrade(store).describe(revision)
    assert "pooling of the backbone's name: trial 3. Their runs are reused only where" in note
    run = SimpleNamespace(
        provenance={"drsweep": "0.1.0"}, config={"model": {"name": "csra", "backbone": "pit_s_224"}}
    )
    assert "class token" in RunUpgrade(store).fault_in(run)
