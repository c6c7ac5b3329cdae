import re

import numpy as np
import pytest
import torch
from torch import nn

from drsweep.classes import DR_GRADES, Classes
from drsweep.deploy.attribution import heat_maps
from drsweep.deploy.explain import typical_photos, worst_mistakes
from drsweep.hub.sources import phantom
from drsweep.models import Task
from drsweep.progress import Progress
from drsweep.store.predictions import Predictions
from drsweep.training.checkpoint import encode_weights
from drsweep.training.inference import Predictor
from drsweep.training.trainer import Data, Photos
from tests.training.toys import CPU, FAMILIES, configured, family_options, photos, trained

SIDE = 48


def untrained(config, seed=0, classes=5):
    torch.manual_seed(seed)
    network = config.model.build(Task(config.loss.output_count(classes), config.image_size))
    for weight in network.parameters():  # some layers start at zero
        weight.data += 0.02 * torch.randn_like(weight)
    return Predictor(config, classes, encode_weights(network.state_dict()), None, CPU)


def phantoms(count, seed, monkeypatch):
    """Photos of each grade in turn, and the pixels on which their lesions were drawn."""
    draw, masks = phantom._draw_lesions, []

    def draw_and_keep(canvas, *arguments):
        before = canvas.pixels.copy()
        draw(canvas, *arguments)
        masks.append((canvas.pixels != before).any(2))

    labels = np.arange(count) % 5
    with monkeypatch.context() as patch:
        patch.setattr(phantom, "_draw_lesions", draw_and_keep)
        drawn = [phantom.Eye(seed, row, False, label / 4, 0, SIDE).draw() for row, label in enumerate(labels)]
    images = np.stack(drawn)[:, :, SIDE // 8 : -SIDE // 8].copy()
    return Photos(images, labels, np.arange(count).astype(str)), np.stack(masks)


def test_maps_fall_on_the_lesions_more_than_a_randomised_models_do(monkeypatch):
    (train, _), (val, masks) = phantoms(200, 0, monkeypatch), phantoms(15, 1, monkeypatch)
    model = {"name": "hybrid_attention", "depth": 2, "width": 8, "five_views": False, "inception": False}
    options = {
        "model": model,
        "image_size": SIDE,
        "epochs": 8,
        "batch_size": 20,
        "optimizer": {"name": "adam", "lr": 0.01},
    }
    weights, config = (
        trained(Data(train, val, val, DR_GRADES), **options).result().weights,
        configured(**options),
    )
    ill = val.labels >= 2

    def share_on_lesions(predictor):
        _, maps = heat_maps(predictor, val.images[ill], DR_GRADES, Progress())
        heat = np.abs([each.values for each in maps])
        return heat[masks[ill]].sum() / heat.sum()

    learned = share_on_lesions(Predictor(config, 5, weights, None, CPU))
    randomised = [share_on_lesions(untrained(config, seed)) for seed in range(3)]
    assert learned > max(randomised) + 0.1
    assert learned > 4 * masks[ill].mean()


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"torchvision"}))
def test_a_familys_map_adds_up_to_the_change_in_its_expected_grade(family):
    predictor, images = untrained(configured(**family_options(family))), photos(1, 0, side=32).images
    method, (heat,) = heat_maps(predictor, images.copy(), DR_GRADES, Progress())
    assert (method, heat.values.shape) == ("integrated gradients", (32, 32))
    assert heat.score == pytest.approx(predictor.answer(images).probabilities[0] @ np.arange(5), abs=1e-4)
    assert heat.values.sum() == pytest.approx(
        heat.score - heat.smoothed_score, abs=0.05 * float(np.abs(heat.values).sum())
    )


class CornerCounter(nn.Module):
    """Answers class 1 for a bright pixel in the top left corner, and gives no useful gradient."""

    def __init__(self, cut):
        super().__init__()
        self.cut = cut

    def forward(self, photos):
        return self.cut(10 * photos[:, :, :8, :8].amax((1, 2, 3)))[:, None] * torch.tensor([0.0, 1.0])


@pytest.mark.parametrize("cut", [torch.detach, torch.round])
def test_a_network_without_gradients_is_explained_by_occlusion(cut):
    predictor = untrained(configured(), classes=2)
    predictor.network = CornerCounter(cut)
    images = np.zeros((1, 16, 16, 3), np.uint8)
    images[0, 3, 4] = images[0, 12, 12] = 255
    method, (heat,) = heat_maps(predictor, images, Classes(("a", "b"), graded=0), Progress())
    assert (method, heat.of_grade, heat.values.argmax()) == ("occlusion", False, 3 * 16 + 4)
    assert not heat.values[8:].any()


def test_the_worst_are_the_furthest_off_and_the_typical_are_of_middling_confidence():
    labels, predicted = np.array([0, 0, 4, 4, 0, 0, 0, 2]), np.array([1, 3, 1, 1, 0, 0, 0, 1])
    probabilities = np.eye(5)[predicted] * np.array([0.9, 0.5, 0.7, 0.6, 0.99, 0.6, 0.4, 0.3])[:, None]
    ids = np.array(list("abccdefg"))
    answers = Predictions(ids, ids, ids, labels, predicted, probabilities)
    assert worst_mistakes(answers, DR_GRADES, 3) == [2, 1, 0]
    assert [typical_photos(answers, label, 1) for label in range(3)] == [[5], [], [7]]


PLUGIN = """
from dataclasses import dataclass
from torch import nn
from drsweep.plugin import Model, register

@register("flat")
@dataclass(frozen=True)
class Flat(Model):
    def build(self, task):
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * task.image_size**2, task.outputs))
"""


def test_the_page_of_a_plugins_run_shows_pairs_and_says_that_it_holds_photos(drsweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flat.py").write_text(PLUGIN)
    (tmp_path / "eyes.yaml").write_text(
        "{sources: [{name: phantom, patients: 40, even: true}], size: 16, dedupe: identical}"
    )
    (tmp_path / "s.yaml").write_text(
        "{hub: eyes.yaml, plugins: [flat.py], base: {model: flat, loss: regression, epochs: 1}}"
    )
    assert drsweep("launch", "s.yaml", "--address", "inline").code == 0
    done = drsweep("explain", "s", "--mistakes", 2, "--typical", 1)
    page = (tmp_path / "s-explained.html").read_text()
    assert "patients' photos" in done.err
    assert "holds patients' photos" in page
    assert page.count("data:image/jpeg") == 2 * (2 + 5 - page.count("No validation photo has this label"))
    assert drsweep("explain", "s", "--test", "--output", "test.html").code == 0
    shown = [set(re.findall(r"phantom/\d+", text)) for text in (page, (tmp_path / "test.html").read_text())]
    assert all(shown)
    assert shown[0].isdisjoint(shown[1])
    for arguments, message in (
        (["--output", "flat.py"], "--force"),
        (["--typical", 101], "between 0 and 100"),
    ):
        assert message in drsweep("explain", "s", *arguments).err
