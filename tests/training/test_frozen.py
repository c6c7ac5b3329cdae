"""A frozen backbone's features are computed once, and shared, only where that changes no number."""

import random
from dataclasses import dataclass, replace

import pytest
import safetensors.torch
import torch
from torch import nn

from drsweep.models import Classifier, OnBackbone, Task
from drsweep.models.base import Pretrained
from drsweep.models.libraries import Headless
from drsweep.training.checkpoint import encode_weights
from drsweep.training.frozen import fixed_front
from drsweep.training.inference import Runtime
from drsweep.training.trainer import Trainer
from tests.training.toys import CPU, configured, finish, losses, own_trainer, toy_data

CHANGES = {
    "none": lambda network: None,
    "structure": lambda network: setattr(network, "maxpool", nn.Identity()),
    "attribute": lambda network: setattr(network.bn1, "eps", 10.0),
    "seeded weights": lambda network: nn.init.normal_(network.bn1.bias),
    # This one leaves bright photos alone, so that trying the backbone on noise would not show it.
    "hook": lambda network: network.register_forward_pre_hook(
        lambda _, inputs: inputs[0] * (1 + (inputs[0].amax((1, 2, 3), keepdim=True) < 0.9 * inputs[0].max()))
    ),
}


@dataclass(frozen=True)
class Changed(OnBackbone):
    name, version = "changed", "digest"
    change: str = "none"

    def build(self, task):
        backbone = self.build_backbone(task)
        CHANGES[self.change](backbone.network)
        return Classifier(backbone, nn.Linear(backbone.width, task.outputs), frozen=True)


def test_what_the_cache_holds_changes_no_run(tmp_path):
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(encode_weights(Headless(Pretrained("timm", "test_resnet")).state_dict()))

    def run(model, seed, cache):
        config = replace(configured(epochs=1), model=model)
        return tuple(losses(finish(Trainer(config, toy_data(cache=cache), seed, "qwk", CPU, weights))))

    runs = [(Changed("test_resnet", change=change), 0) for change in CHANGES]
    runs += [(Changed("test_resnet", change="seeded weights"), 1)]
    alone = [run(*each, cache=None) for each in runs]
    assert [run(*each, cache=tmp_path) for each in runs] == alone
    assert len(set(alone)) == len(runs)

    files = set(tmp_path.glob("*.table"))
    for head in ("csra", "linear", "mlp"):
        model = configured(
            model={"name": "csra", "backbone": "test_resnet", "frozen": True, "head": head}
        ).model
        run(model, 0, tmp_path)
    assert len(set(tmp_path.glob("*.table")) - files) == 2  # training and validation photos, for all three


class Limited(nn.Module):
    def forward(self, features):
        return features.clamp(max=1e3)


# None of these changes the output for the noise that a front is tried on.
UNSEEN = {
    "attribute": lambda layer, option: setattr(layer, "act1", nn.Hardtanh(0, 1e3 + option)),
    "hook": lambda layer, option: layer.register_forward_hook(lambda _, __, out: out.clamp(max=1e3 + option)),
    "method": lambda layer, option: setattr(layer.act1, "forward", lambda x: x.clamp(0, 1e3 + option)),
    "own layer": lambda layer, option: setattr(layer, "act1", Limited()),
    "nothing": lambda layer, option: None,
}


@pytest.mark.parametrize("change", UNSEEN)
def test_a_plugins_variants_share_features_only_if_their_fronts_are_sure_to_be_the_same(change):
    def key(option):
        torch.manual_seed(0)
        model, task = Changed("test_resnet", head_lr=option), Task(5, 16)
        network = model.build(task)
        UNSEEN[change](network.backbone.network, option)
        return fixed_front(network, model, task, Runtime(configured(), CPU)).key

    assert key(1) == key(1)
    assert (key(1) == key(2)) == (change == "nothing")


class Pixels(nn.Flatten):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, photos):
        return self.scale * super().forward(photos)


class SeldomFlips(Pixels):
    def forward(self, photos):
        return super().forward(photos.flip(3) if random.random() < 0.2 else photos)


class Counts(Pixels):
    def forward(self, photos):
        self.calls += 1
        return super().forward(photos) * (1 + (self.calls > 5))


class Cooled(Classifier):
    def forward(self, photos):
        return super().forward(photos) / 4


def partly_thawed(*parts, frozen):
    network = Classifier(*parts, frozen=frozen)
    network.backbone.scale.requires_grad_(True)
    return network


@pytest.mark.parametrize(
    ("backbone", "join"),
    [(SeldomFlips, Classifier), (Counts, Classifier), (Pixels, Cooled), (Pixels, partly_thawed)],
)
def test_a_network_that_is_more_than_a_head_on_a_fixed_function_trains_whole(backbone, join, monkeypatch):
    monkeypatch.setattr(
        "drsweep.training.network.stored_features", lambda *_: pytest.fail("it was tabulated")
    )
    run = finish(own_trainer(lambda task: join(backbone(), nn.Linear(768, task.outputs), frozen=True)))
    scale = safetensors.torch.load(run.result().weights)["backbone.scale"]
    assert (scale != 1) == (join is partly_thawed)
