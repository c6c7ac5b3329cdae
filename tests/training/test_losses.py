import math

import pytest
import torch

from drsweep.config.parse import parse
from drsweep.training.losses import DRFocal, Loss

P = (0.5, 0.3, 0.2)  # the label is 0
SIGMOIDS = [p / (1 + p) for p in P]
LOG = [math.log(p) for p in P]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("cross_entropy", -LOG[0]),
        ({"name": "cross_entropy", "label_smoothing": 0.3}, -0.8 * LOG[0] - 0.1 * LOG[1] - 0.1 * LOG[2]),
        ("bce", -math.log(SIGMOIDS[0] * (1 - SIGMOIDS[1]) * (1 - SIGMOIDS[2])) / 3),
        ("mse", (0.25 + 0.09 + 0.04) / 3),
        ("mae", 1 / 3),
        ("msle", (math.log(1.5 / 2) ** 2 + math.log(1.3) ** 2 + math.log(1.2) ** 2) / 3),
        ("focal", -0.25 * LOG[0]),
        ({"name": "focal", "gamma": 0, "label_smoothing": 0.3}, -0.8 * LOG[0] - 0.1 * LOG[1] - 0.1 * LOG[2]),
        ({"name": "dr_focal", "gamma": 1}, -0.5 * LOG[0]),
        ("hinge", 2 + LOG[1] + LOG[2] - 2 * LOG[0]),
        ("regression", LOG[0] ** 2),
    ],
    ids=str,
)
def test_a_loss_has_its_value_by_hand(loss, expected):
    value = parse(Loss, loss).per_photo(torch.tensor([LOG]), torch.tensor([0]))
    assert value.tolist() == pytest.approx([expected])


@pytest.mark.parametrize("loss", [*Loss.registry, {"name": "focal", "gamma": 0.5}], ids=str)
def test_certain_outputs_give_finite_gradients_and_probabilities(loss):
    loss = parse(Loss, loss)
    outputs = torch.tensor([[500.0, -500.0], [-500.0, -600.0]])[:, : 1 if loss.regression else 2]
    loss.per_photo(outputs.requires_grad_(), torch.tensor([0, 1])).sum().backward()
    assert outputs.grad.isfinite().all()
    assert loss.probabilities(outputs, 2).sum(1).tolist() == pytest.approx([1, 1])


def test_the_l2_term_spares_biases():
    layer = torch.nn.Linear(2, 3)
    torch.nn.init.constant_(layer.weight, 2)
    assert DRFocal(l2=0.1).penalty(layer).item() == pytest.approx(2.4)
