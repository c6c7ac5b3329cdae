import copy

import pytest
import torch
from torch import nn, optim

from drsweep.config.parse import parse
from drsweep.training.config import Optimizer, Schedule
from drsweep.training.optimizers import parameter_groups
from tests.training.toys import trained


@pytest.mark.parametrize(
    ("options", "stock", "settings"),
    [
        ({"name": "adam", "beta1": 0.8, "beta2": 0.9}, optim.Adam, {"betas": (0.8, 0.9)}),
        ({"name": "adamw"}, optim.AdamW, {}),
        ({"name": "nadam"}, optim.NAdam, {}),
        ({"name": "adamax"}, optim.Adamax, {}),
        ({"name": "rmsprop"}, optim.RMSprop, {"alpha": 0.9}),
        ({"name": "sgd", "nesterov": True}, optim.SGD, {"momentum": 0.9, "nesterov": True}),
        ({"name": "sgd", "momentum": 0}, optim.SGD, {}),
    ],
)
def test_an_optimizers_options_reach_pytorch_and_its_decay_spares_biases(options, stock, settings):
    torch.manual_seed(0)
    theirs = nn.Conv2d(3, 4, 3)
    ours = copy.deepcopy(theirs).to(memory_format=torch.channels_last)
    parsed = parse(Optimizer, options | {"lr": 0.01, "weight_decay": 0.1})
    optimizer = parsed.build(parameter_groups(parsed, ours, head_lr=None))
    groups = [{"params": [theirs.weight], "weight_decay": 0.1}, {"params": [theirs.bias], "weight_decay": 0}]
    reference = stock(groups, lr=0.01, **settings)
    for photos in torch.randn(5, 2, 3, 6, 6):
        for network, stepper in ((ours, optimizer), (theirs, reference)):
            stepper.zero_grad()
            network(photos).square().mean().backward()
        optimizer.step()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1, 1, 1]),
        ({"name": "constant", "warmup": 2}, [0.25, 0.75, 1, 1, 1, 1]),
        ({"name": "constant", "warmup": 0.1}, [1, 1, 1, 1, 1, 1]),
        ({"name": "step", "every": 2, "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ({"name": "cosine", "warmup": 3}, [1 / 6, 0.5, 5 / 6, 1, 0.75, 0.25]),
        ({"name": "cosine", "warmup": 6}, [1 / 12, 3 / 12, 5 / 12, 7 / 12, 9 / 12, 11 / 12]),
        ({"name": "plateau", "patience": 2}, [1, 1, 1, 1, 0.1, 0.1]),
    ],
    ids=str,
)
def test_a_schedules_factor_as_each_epoch_starts(schedule, expected):
    losses, schedule = [3, 2, 1.999, 2.5, 1], parse(Schedule, schedule)
    assert [schedule.factor(2 * epoch, 2, 6, losses[:epoch]) for epoch in range(6)] == pytest.approx(expected)


def test_the_loop_follows_the_schedule():
    run = trained(epochs=3, batch_size=25, schedule={"name": "step", "every": 1, "gamma": 1e-9})
    assert [epoch.learning_rate for epoch in run.history] == pytest.approx(
        [1e-3, 1e-12, 1e-21], rel=1e-6, abs=0
    )
    assert run.history[0].loss != pytest.approx(run.history[1].loss)
    assert run.history[1].loss == pytest.approx(run.history[2].loss)
