import math

import pytest
import torch
from sklearn.metrics import cohen_kappa_score

from drsweep.config.parse import parse
from drsweep.training.losses import DRFocal, Loss, mean_loss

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
    outputs = torch.tensor([[500.0, -500.0], [-500.0, -600.0]])[:, : loss.output_count(2)]
    loss.per_photo(outputs.requires_grad_(), torch.tensor([0, 1])).sum().backward()
    assert outputs.grad.isfinite().all()
    assert loss.probabilities(outputs, 2).sum(1).tolist() == pytest.approx([1, 1])


def test_the_l2_term_spares_biases():
    layer = torch.nn.Linear(2, 3)
    torch.nn.init.constant_(layer.weight, 2)
    assert DRFocal(l2=0.1).penalty(layer).item() == pytest.approx(2.4)


@pytest.fixture
def batch():
    """Logits for 40 photos of 5 classes, and their labels."""
    generator = torch.Generator().manual_seed(0)
    return 2 * torch.randn(40, 5, generator=generator), torch.randint(5, (40,), generator=generator)


def test_corn_is_the_papers_sum_over_conditional_subsets_and_its_own_log_likelihood(batch):
    outputs, labels, loss, total = batch[0][:, :4], batch[1], parse(Loss, "corn"), 0
    for task in range(4):
        for logit, label in zip(outputs[labels >= task, task], labels[labels >= task], strict=True):
            total -= math.log(logit.sigmoid() if label > task else 1 - logit.sigmoid())
    assert loss.per_photo(outputs, labels).sum().item() == pytest.approx(total, rel=1e-5)
    likelihoods = loss.probabilities(outputs, 5).gather(1, labels[:, None])[:, 0]
    torch.testing.assert_close(likelihoods, (-loss.per_photo(outputs, labels)).exp())
    assert loss.predicted_classes(loss.probabilities(outputs, 5)).equal(
        (outputs.sigmoid().cumprod(1) > 0.5).sum(1)
    )


def test_coral_is_the_papers_loss_and_rank(batch):
    loss, labels = parse(Loss, "coral"), batch[1]
    outputs, levels = batch[0][:, :1] + loss.output_biases(5), (labels[:, None] > torch.arange(4)).float()
    expected = -(outputs.sigmoid().log() * levels + (-outputs).sigmoid().log() * (1 - levels)).sum(1)
    torch.testing.assert_close(loss.per_photo(outputs, labels), expected)
    assert loss.predicted_classes(loss.probabilities(outputs, 5)).equal((outputs > 0).sum(1))
    assert loss.probabilities(loss.output_biases(5)[None], 5)[0].tolist() == pytest.approx([0.2] * 5)
    assert (loss.probabilities(batch[0][:, :4], 5) >= 0).all()  # even with biases that are out of order


def test_the_kappa_loss_is_one_minus_scikit_learns_kappa(batch):
    outputs, labels = batch
    pairs = [(label, grade) for label in labels.tolist() for grade in range(5)]
    weights = outputs.softmax(1).flatten().numpy()
    kappa = cohen_kappa_score(*zip(*pairs, strict=True), weights="quadratic", sample_weight=weights)
    assert mean_loss(parse(Loss, "kappa"), outputs, labels).item() == pytest.approx(1 - kappa, rel=1e-4)
