"""The CCT's layers that train on a CPU with fewer products must give the plain layers' numbers."""

import copy

import pytest
import torch
from torch import nn

from drsweep.models.cct import SelfAttention
from drsweep.models.cost import counting_multiply_adds
from drsweep.training.folded_attention import fold_attention
from drsweep.training.winograd import use_winograd


def compare(plain, change, features):
    """Return the changed layer's share of the multiply-adds, once its numbers have matched in float64."""
    change(changed := copy.deepcopy(plain))
    assert changed.state_dict().keys() == plain.state_dict().keys()
    weights, found = torch.randn_like(plain(features)), []
    for layer, inputs in ((changed, features), (plain.double(), features.double())):
        with counting_multiply_adds() as counted:
            result = layer(inputs.requires_grad_())
        gradients = torch.autograd.grad((result * weights).sum(), [inputs, *layer.parameters()])
        found.append(([result, *gradients], counted.total))
    (ours, fewer), (exact, all_products) = found
    for own, wanted in zip(ours, exact, strict=True):
        assert (own - wanted).abs().max() < 1e-4 * wanted.abs().max()
    return fewer / all_products


@pytest.mark.parametrize(
    ("side", "is_used"), [(4, True), (7, True), (8, True), (14, True), (16, True), (5, False)]
)
def test_winograds_convolution(side, is_used):
    torch.manual_seed(side)
    layer = nn.Conv2d(64, 128, 3, padding=1, bias=False).to(memory_format=torch.channels_last)
    share = compare(layer, use_winograd, torch.randn(33, side, side, 64).permute(0, 3, 1, 2))
    assert share < 0.55 if is_used else share == 1


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"bias": True}, {"groups": 2}, {"padding_mode": "reflect"}]
)
def test_other_convolutions_are_left_alone(options):
    use_winograd(layer := nn.Conv2d(64, 64, 3, padding=1, **{"bias": False} | options))
    assert type(layer) is nn.Conv2d


@pytest.mark.parametrize(("heads", "tokens"), [(1, 16), (2, 16), (4, 49)])
def test_folded_attention(heads, tokens):
    torch.manual_seed(heads)
    layer = SelfAttention(heads)
    nn.init.normal_(layer.project.bias)
    assert compare(layer, fold_attention, 2 * torch.randn(80, tokens, 128)) < 0.65


def test_answers_come_from_the_plain_layers():
    network = nn.Sequential(nn.Conv2d(64, 128, 3, padding=1, bias=False), nn.Flatten(2))
    attention, features = SelfAttention(2).eval(), torch.randn(32, 64, 8, 8)
    before = attention(network.eval()(features).mT)
    use_winograd(network)
    fold_attention(attention)
    assert torch.equal(attention(network(features).mT), before)
