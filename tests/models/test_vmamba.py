import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drsweep.models import Task
from drsweep.models import selective_scan as scans
from drsweep.models.vmamba import Scan2d, VMamba


def literal_scan(x, delta, a, b, c):
    state, outputs = 0, []
    for t in range(len(x)):
        step = delta[t][:, :, None, :]
        state = torch.exp(step * a) * state + step * b[t][..., None] * x[t][:, :, None, :]
        outputs.append((c[t][..., None] * state).sum(2))
    return torch.stack(outputs)


@given(st.integers(1, 30), st.tuples(*[st.integers(1, 3)] * 4), st.booleans())
def test_values_and_gradients_equal_a_literal_loop(steps, sizes, in_chunks):
    torch.manual_seed(steps)
    photos, directions, states, channels = sizes
    x, delta, d_y = torch.randn(3, steps, photos, directions, channels, dtype=torch.float64)
    b, c = torch.randn(2, steps, photos, directions, states, dtype=torch.float64)
    a = -torch.rand(directions, states, channels, dtype=torch.float64)
    inputs = [tensor.clone().requires_grad_() for tensor in (x, delta.abs(), a, b, c)]
    expected = literal_scan(*inputs)
    with pytest.MonkeyPatch.context() as patch:
        if in_chunks:
            patch.setitem(scans.CHUNK_VALUES, "cpu", 1)
        y = scans.selective_scan(*inputs)
        gradients = torch.autograd.grad(y, inputs, d_y)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, inputs, d_y))


def test_the_scan_stays_in_float32_under_autocast():
    torch.manual_seed(0)
    x, delta, b, c = torch.rand(4, 20, 2, 1, 3).bfloat16()
    a = -torch.rand(1, 3, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        y = scans.selective_scan(x, delta, a, b, c)
    torch.testing.assert_close(y, literal_scan(x.float(), delta.float(), a, b.float(), c.float()))


@pytest.mark.parametrize("directions", [1, 4])
def test_each_direction_visits_the_map_in_its_order_with_its_own_parameters(directions):
    torch.manual_seed(0)
    scan, features = Scan2d(5, directions, state_size=2, rank=1), torch.randn(2, 3, 4, 5)
    by_rows, by_columns = torch.arange(12), torch.arange(12).view(3, 4).T.flatten()
    expected = torch.zeros(12, 2, 5)
    for k, order in enumerate([by_rows, by_columns, by_rows.flip(0), by_columns.flip(0)][:directions]):
        x = features.flatten(1, 2).transpose(0, 1)[order, :, None]
        low_rank, b, c = (x @ scan.select[k]).split([1, 2, 2], dim=3)
        delta = torch.nn.functional.softplus(low_rank @ scan.to_delta[k] + scan.delta_bias.view(-1, 5)[k])
        a = -torch.tensor([1.0, 2.0]).view(1, 2, 1)
        expected[order] += (literal_scan(x, delta, a, b, c) + x)[:, :, 0]
    torch.testing.assert_close(scan(features), expected.transpose(0, 1).view(2, 3, 4, 5))


def test_without_the_additions_it_has_the_size_of_vmamba_t():
    with torch.device("meta"):
        network = VMamba(local=False, se=False).build(Task(outputs=5, image_size=224))
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == 22
