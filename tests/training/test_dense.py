import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from drsweep.training.dense import (
    convolve_dense_layers,
    multiply_whole_map_convolutions,
    subsample_before_pointwise_convolutions,
)

SHAPES = [(3,), (512,), (32, 17), (4, 8, 16), (33, 17)]


@given(st.sampled_from(SHAPES), st.integers(1, 40), st.integers(1, 40), st.booleans(), st.booleans())
def test_a_convolved_layer_has_the_values_gradients_and_names_of_a_plain_one(
    rows, inputs, outputs, bias, strided
):
    torch.manual_seed(inputs)
    plain = nn.Linear(inputs, outputs, bias)
    convolve_dense_layers(convolved := copy.deepcopy(plain))
    features = (torch.randn(inputs, *rows).movedim(0, -1) if strided else torch.randn(*rows, inputs)).detach()
    features.requires_grad_()

    def through(layer):
        result = layer(features)
        gradients = torch.autograd.grad(result.square().mean(), [features, *layer.parameters()])
        return result.view(-1), gradients, layer.state_dict()  # models view what a dense layer gives

    torch.testing.assert_close(through(convolved), through(plain))


def test_only_plain_layers_with_many_rows_are_convolved():
    class OwnLinear(nn.Linear):
        pass

    plain, own = nn.Linear(4, 4), OwnLinear(4, 4)
    convolve_dense_layers(nn.Sequential(plain, own))

    def convolves(layer, rows):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            layer(torch.zeros(rows, 4))
        return any("conv" in event.name for event in profile.events())

    assert [convolves(plain, 512), convolves(plain, 64), convolves(own, 512)] == [True, False, False]


@pytest.mark.parametrize("stride", [2, 3, 4])
def test_a_strided_pointwise_convolution_of_photos_has_the_right_gradients(stride):
    layer = torch.nn.Conv2d(3, 64, 1, stride).to(memory_format=torch.channels_last)
    exact = copy.deepcopy(layer).double()
    subsample_before_pointwise_convolutions(layer)
    for count in (128, 56) * 6:
        photos = torch.randn(count, 3, 16, 16).contiguous(memory_format=torch.channels_last)
        layer(photos).square().mean().backward()
        exact(photos.double()).square().mean().backward()
    assert torch.allclose(layer.weight.grad, exact.weight.grad.float(), atol=1e-4)


@pytest.mark.parametrize("map_size", [(3, 2), (2, 5), (4, 4)], ids=str)
def test_a_convolution_over_the_whole_map_gives_the_same_outputs_and_gradients(map_size, monkeypatch):
    monkeypatch.setattr("drsweep.training.dense._FEWEST_WEIGHTS", 1)
    torch.manual_seed(0)
    stock = nn.Conv2d(4, 6, (min(3, map_size[0]), 2)).to(memory_format=torch.channels_last)
    ours, maps = copy.deepcopy(stock), torch.randn(5, 4, *map_size)
    multiply_whole_map_convolutions(ours)
    assert type(ours) is not nn.Conv2d
    for layer in (stock, ours):
        layer(maps).square().sum().backward()
    torch.testing.assert_close((ours(maps), ours.weight.grad), (stock(maps), stock.weight.grad))
