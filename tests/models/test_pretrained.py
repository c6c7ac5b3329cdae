import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision

from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.models import Model, Task
from drsweep.models.backbone import Backbone
from drsweep.options import identity
from drsweep.runs.pretrained import local_pretrained, store_pretrained, stored_pretrained
from drsweep.store import StoreError
from tests.training.toys import losses, toy_data, trained, trainer


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))


def published(folder, backbone="test_resnet", file="weights.safetensors", seed=0):
    """A network as timm publishes it, classifier included, and the options that name its file."""
    torch.manual_seed(seed)
    network = timm.create_model(backbone).eval()
    save = safetensors.torch.save_file if file.endswith(".safetensors") else torch.save
    save(network.state_dict(), folder / file)
    config = {
        "pretrained_cfg": network.pretrained_cfg,
        "global_pool": str(getattr(network, "global_pool", "")),
    }
    (folder / file).with_suffix(".json").write_text(json.dumps(config))
    return network, {"name": "timm", "backbone": backbone, "weights": file}


def through_the_store(options, store, folder):
    return local_pretrained(store, store_pretrained(parse(Model, options), store, folder))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_backbone_gets_the_weights_and_their_normalisation(name, store, tmp_path):
    network, options = published(tmp_path, name)
    backbone = parse(Model, options).build_backbone(Task(5, 160, through_the_store(options, store, tmp_path)))
    photos = torch.rand(2, 3, 160, 160)
    inputs = torchvision.transforms.Normalize(*map(network.pretrained_cfg.get, ("mean", "std")))(photos)
    expected = network.forward_head(network.forward_features(inputs), pre_logits=True)
    torch.testing.assert_close(backbone.eval()(photos), expected)


def test_googlenet_sees_photos_as_torchvisions_pretrained_one_does(store, tmp_path):
    network = torchvision.models.googlenet(transform_input=True, init_weights=False)
    torch.save(network.state_dict(), tmp_path / "googlenet.pth")
    options = {"name": "torchvision", "weights": "googlenet.pth", "mean": 0.5, "std": 0.5}
    backbone = parse(Model, options).build_backbone(Task(5, 64, through_the_store(options, store, tmp_path)))
    network.fc, network.dropout.p, photos = torch.nn.Identity(), 0, torch.rand(4, 3, 64, 64)
    inputs = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(photos)
    seen = []
    for each, given in ((network, inputs), (backbone, photos)):
        first = getattr(each, "network", each).conv1
        first.register_forward_hook(lambda layer, inputs, output: seen.append(output))
        each.eval()(given)
    torch.testing.assert_close(*seen)


@pytest.mark.parametrize("name", ["test_vit", "swin_tiny_patch4_window7_224"])
def test_a_pretrained_transformer_is_fitted_to_32_px(name, store, tmp_path):
    network, options = published(tmp_path, name)
    options |= {"name": "csra"}
    built = parse(Model, options).build(Task(5, 32, through_the_store(options, store, tmp_path)))
    assert torch.equal(built.backbone.network.patch_embed.proj.weight, network.patch_embed.proj.weight)
    assert built(torch.rand(2, 3, 32, 32)).shape == (2, 5)


def test_the_content_counts_and_not_the_path_or_format(store, tmp_path):
    first, same, other = (
        parse(Model, published(tmp_path, file=file, seed=seed)[1])
        for file, seed in [("a.safetensors", 0), ("b.pth", 0), ("c.pth", 1)]
    )
    planned_configs = stored_pretrained(first, store, tmp_path)
    assert not Path(store.url).exists()
    digests = [store_pretrained(model, store, tmp_path) for model in (first, same, other)]
    assert planned_configs == digests[0] == digests[1] != digests[2]
    assert identity(first) == identity(same)
    assert store_pretrained(first.miniature(), store, tmp_path) is None


def test_weights_are_fetched_by_name_once_and_a_failure_says_what_to_do(store, tmp_path, monkeypatch):
    model, create = parse(Model, {"name": "timm", "backbone": "test_resnet"}), timm.create_model

    def offline(*arguments, **options):
        raise OSError("no route to host")

    monkeypatch.setattr(timm, "create_model", offline)
    assert stored_pretrained(model, store, tmp_path) is None
    with pytest.raises(InputError, match=r"(?s)cannot be fetched: no route to host.*`weights:`"):
        store_pretrained(model, store, tmp_path)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
    digest = store_pretrained(model, store, tmp_path)
    monkeypatch.setattr(timm, "create_model", offline)
    assert store_pretrained(model, store, tmp_path) == stored_pretrained(model, store, tmp_path) == digest


def test_a_damaged_copy_is_fetched_again_and_a_damaged_original_is_named(store, tmp_path):
    copy = through_the_store(published(tmp_path)[1], store, tmp_path)
    content = copy.read_bytes()
    copy.write_bytes(content[:-1])
    assert local_pretrained(store, copy.stem).read_bytes() == content
    copy.unlink()
    store.write(f"pretrained/{copy.name}", content[:-1])
    with pytest.raises(StoreError, match="is damaged"):
        local_pretrained(store, copy.stem)


def test_a_run_never_starts_without_the_weights_that_it_asked_for():
    with pytest.raises(ValueError, match="needs its pretrained weights"):
        trainer(model={"name": "timm", "backbone": "test_resnet"})


def test_runs_share_a_frozen_backbones_features(store, tmp_path, monkeypatch):
    network, options = published(tmp_path)
    model, weights = options | {"frozen": True}, through_the_store(options, store, tmp_path)
    forward, passes = Backbone.forward, []
    monkeypatch.setattr(Backbone, "forward", lambda self, x: passes.append(len(x)) or forward(self, x))

    def run(data=None, **changes):
        passes.clear()
        done = trained(data or toy_data(cache=tmp_path), **{"pretrained": weights, "model": model} | changes)
        return losses(done), done.result(), sum(passes)

    parse(Model, options).build_backbone(Task(5, 16))  # a process finds the width only once
    first, second = run(), run()
    probes = 2  # for the cost and the key
    assert (first[2], second[2]) == (probes + 25 + 11 + 7, probes)
    assert (first[0], first[1].weights) == (second[0], second[1].weights)
    saved = safetensors.torch.load(first[1].weights)
    assert torch.equal(saved["backbone.network.bn1.running_var"], network.bn1.running_var)

    for damage in (lambda content: content[:-4] + b"junk", lambda content: content[:200], lambda _: b""):
        for file in tmp_path.glob("*.table"):
            file.write_bytes(damage(file.read_bytes()))
        assert run()[::2] == first[::2]

    other = through_the_store(published(tmp_path, seed=1)[1], store, tmp_path)
    assert run(pretrained=other)[2] == first[2]
    assert run(augment={"flips": True})[2] == probes + 2 * 25

    monkeypatch.setattr("drsweep.training.stored_features.MOST_FEATURE_BYTES", 0)
    every_epoch = run(toy_data())
    assert every_epoch[2] > first[2]
    assert np.allclose(every_epoch[0], first[0], rtol=1e-4)
