"""Features from several depths of a backbone."""

import pytest
import torch

from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.models import Model, Task


def backbone(name, side=32, **options):
    torch.manual_seed(0)
    model = parse(Model, {"name": "timm", "backbone": name, "pretrained": False, **options})
    return model.build(Task(5, side)).backbone.eval()


def test_a_vits_levels_are_its_evenly_spaced_blocks_after_the_last_norm():
    vit, outputs = backbone("test_vit", levels=3, pool=["token", "max"]), []
    for block in vit.network.blocks:
        block.register_forward_hook(lambda _, __, tokens: outputs.append(vit.network.norm(tokens)))
    features = vit(torch.rand(2, 3, 32, 32))
    assert len(outputs) == 6
    wanted = [part for tokens in outputs[1::2] for part in (tokens[:, 0], tokens[:, 1:].amax(1))]
    torch.testing.assert_close(features, torch.cat(wanted, 1))


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext", "test_efficientnet"])
def test_every_weight_that_trains_gets_a_gradient(name):
    network = backbone(name, levels=2).train()
    features = network(torch.rand(2, 3, 32, 32))
    features.square().sum().backward()
    assert features.shape == (2, network.width)
    assert [key for key, each in network.named_parameters() if each.requires_grad and each.grad is None] == []


def test_more_levels_than_blocks_are_refused():
    with pytest.raises(ValueError, match="gives features at 6"):
        backbone("test_vit", levels=7)


def test_csra_takes_no_levels():
    with pytest.raises(InputError, match="Remove levels"):
        parse(Model, {"name": "csra", "levels": 2})
