"""A user's own optimizer, schedule, augmentation, metric and ways to read a loss."""

import inspect
import textwrap

import pytest

from drsweep import plugin
from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.plugins.check import _grades_at_minimum
from drsweep.plugins.loading import PLUGINS
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import History, find_run
from drsweep.training.config import Loss
from tests.training.test_golden import built_in

HEADER = """\
from dataclasses import dataclass
import torch
from torch import nn
from drsweep.plugin import *
"""
CORN = """
@register("my_corn")
@dataclass(frozen=True)
class Corn(Loss):
    def per_photo(self, outputs, labels):
        ranks = torch.arange(4)
        above = (labels[:, None] > ranks).float()
        losses = nn.functional.binary_cross_entropy_with_logits(outputs[:, :4], above, reduction="none")
        return (losses * (labels[:, None] >= ranks)).sum(1)
"""
HOOKS = """
    def output_count(self, classes):
        return classes - 1

    def probabilities(self, outputs, classes):
        above = outputs.sigmoid().cumprod(1)
        return nn.functional.pad(above, (1, 0), value=1) - nn.functional.pad(above, (0, 1))
"""


def example_of(name):
    return textwrap.dedent(inspect.getdoc(getattr(plugin, name)).partition("Example:")[2])


@pytest.fixture
def launch(begin, tmp_path):
    def launch(source, base, **keys):
        (tmp_path / "parts.py").write_text(HEADER + source)
        return begin(
            base={"model": {"name": "mlp", "depth": 1, "width": 8}} | base, plugins=["parts.py"], **keys
        )

    yield launch
    PLUGINS.activate([])


def test_the_examples_in_the_docstrings_train_together(drsweep, launch, store):
    source = "".join(
        map(example_of, ["Augmentation", "BatchLoss", "Loss", "Metric", "Optimizer", "Schedule"])
    )
    base = {"optimizer": "adagrad", "schedule": "linear", "loss": "soft_f1", "augment": {"extra": ["noise"]}}
    search = {
        "strategy": "grid",
        "axes": {"augment.extra": [[], [{"name": "noise", "sd": 0.5}]], "loss": ["poly", "soft_f1"]},
    }
    trials = launch(source, base, search=search, objective="grade_error").run().trials
    runs = [find_run(store, trial.runs[0]) for trial in trials]
    histories = [History.read(store, run.file("history.json")).epochs for run in runs]
    assert len({history[-1].loss for history in histories}) == 4
    for run, history in zip(runs, histories, strict=True):
        assert run.val["grade_error"] == min(epoch.val["grade_error"] for epoch in history)
        stored = read_predictions(store, run, "test")
        assert run.test["grade_error"] == pytest.approx(abs(stored.label - stored.predicted).mean())

    PLUGINS.activate([])
    table = drsweep("leaderboard", "study", "--test", "--store", store)
    assert (table.code, "grade_error" in plugin.Metric.registry) == (0, False)
    assert f"{min(run.val['grade_error'] for run in runs):.3f}" in table.out


def test_a_loss_whose_predictions_do_not_follow_its_minimum_is_refused_until_it_has_its_hooks(launch):
    with pytest.raises(
        InputError, match=r'parts.py:\d+: loss "my_corn": the outputs that minimise it.*`probabilities`'
    ):
        launch(CORN, {"loss": "my_corn"})
    assert launch(CORN + HOOKS, {"loss": "my_corn"}).run().trials[0].status == "completed"


@pytest.mark.parametrize("classes", [2, 5, 12])
def test_every_built_in_loss_would_pass_that_check(classes):
    for name in built_in(Loss):
        predicted = _grades_at_minimum(parse(Loss, name), classes)
        assert sum(grade != label for label, grade in enumerate(predicted)) <= classes / 3, name


@pytest.mark.parametrize(
    ("name", "old", "new", "base", "message"),
    [
        ("Metric", "grade_error", "distance", {"metrics": ["distance"]}, "its name says otherwise"),
        ("Metric", "grade_error", "fnr", {"metrics": ["fnr"]}, "name of a built-in one"),
        ("Metric", ".mean()", "", {"metrics": ["grade_error"]}, 'metric "grade_error": TypeError'),
        (
            "Augmentation",
            ".clamp(0, 1)",
            "[0]",
            {"augment": {"extra": ["noise"]}},
            r"returns shape \(3, 8, 8\)",
        ),
        ("Augmentation", ".clamp(0, 1)", ".double()", {"augment": {"extra": ["noise"]}}, "finite float32"),
    ],
)
def test_a_mistake_in_a_part_is_named_at_launch(launch, name, old, new, base, message):
    with pytest.raises(InputError, match=rf"parts.py:\d+: .*{message}"):
        launch(example_of(name).replace(old, new), base)


def test_everything_that_a_plugin_imports_has_an_example():
    assert [name for name in plugin.__all__ if not example_of(name).strip()] == []
