import pytest
import torch
from torch import nn

from drsweep.training import inference
from drsweep.training.trainer import NotReproduced
from tests.training.toys import FAMILIES, family_options, finish, own_trainer, trained, trainer


class Plain(nn.Linear):
    def __init__(self, task):
        super().__init__(3 * task.image_size**2, task.outputs)
        self.shift, self.order = 0, torch.randperm(self.in_features)

    def forward(self, photos):
        return super().forward(self.prepare(photos.flatten(1)))

    def prepare(self, pixels):
        return pixels


class LearnsOutsideItsState(Plain):
    def prepare(self, pixels):
        self.shift = pixels.mean() if self.training else self.shift
        return pixels - self.shift


class DrawsOutsideItsState(Plain):
    def prepare(self, pixels):
        return pixels[:, self.order]


class DropsOutInEvalMode(Plain):
    def prepare(self, pixels):
        return nn.functional.dropout(pixels, 0.2)


class MixesPhotos(Plain):
    def prepare(self, pixels):
        return pixels - pixels.mean(0)


class GrowsWhileTraining(Plain):
    def prepare(self, pixels):
        if self.training:
            self.register_buffer("seen", torch.ones(1))
        return pixels


class HasHugeLogits(Plain):
    def prepare(self, pixels):
        return 1e6 * pixels


@pytest.mark.parametrize(
    "make", [LearnsOutsideItsState, DrawsOutsideItsState, DropsOutInEvalMode, MixesPhotos, GrowsWhileTraining]
)
def test_weights_that_do_not_give_the_stored_predictions_are_caught(make):
    run = finish(own_trainer(make))
    with pytest.raises(NotReproduced, match=r'model "mine": its saved weights.*not in the state dict'):
        run.verify(run.result())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sound_runs_raise_no_alarm(dtype, monkeypatch):
    monkeypatch.setattr(inference, "compute_dtype", lambda config, device: dtype)
    runs = [trained(epochs=1, **family_options(family)) for family in FAMILIES if family != "torchvision"]
    for run in [
        *runs,
        trained(model=FAMILIES["csra"] | {"frozen": True}),
        finish(own_trainer(HasHugeLogits)),
    ]:
        run.verify(run.result())


def test_a_best_epoch_from_a_device_of_another_precision_raises_no_alarm(monkeypatch):
    resumed = trainer(model="cct")
    with monkeypatch.context() as patch:
        patch.setattr(inference, "compute_dtype", lambda config, device: torch.bfloat16)
        resumed.restore(trained(model="cct").checkpoint())
    resumed.verify(resumed.result())
