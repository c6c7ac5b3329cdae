from dataclasses import replace

import numpy as np
import pytest
import torch

from drsweep.training.augment import Augment
from drsweep.training.data import Photos, Sampler
from tests.training.toys import configured, losses, toy_data, trained

# 36 photos of three grades, each with two variants.
LABELS = np.tile(np.repeat([0, 1, 3], [24, 8, 4]), 3)
SKEWED = replace(toy_data(), train=Photos(None, LABELS, np.tile(np.arange(36), 3).astype(str)))


def epoch_rows(epoch=1, seed=0, **options):
    return np.concatenate(Sampler(configured(**options), SKEWED, seed).batches(epoch))


def test_an_epoch_draws_each_row_once_in_an_order_of_its_own():
    assert sorted(epoch_rows()) == list(range(108))
    assert epoch_rows(1).tolist() != epoch_rows(2).tolist()


def test_oversampling_evens_the_grades_and_repeats_rows_evenly():
    rows = epoch_rows(oversample=True)
    assert np.bincount(LABELS[rows]).tolist() == [36, 36, 0, 36]
    assert set(np.bincount(rows, minlength=108)[LABELS == 3]) == {3}
    assert set(rows) != set(epoch_rows(2, oversample=True))


def test_a_fraction_keeps_whole_photos_of_each_grade_and_nests():
    quarter, half = (epoch_rows(train_fraction=fraction) for fraction in (0.25, 0.5))
    assert np.bincount(LABELS[quarter]).tolist() == [18, 6, 0, 3]
    assert set(np.bincount(quarter % 36)) == {0, 3}
    assert set(quarter) < set(half) == set(epoch_rows(2, train_fraction=0.5))
    assert set(half) != set(epoch_rows(seed=1, train_fraction=0.5))
    assert set(LABELS[epoch_rows(train_fraction=1e-6)]) == {0, 1, 3}


@pytest.mark.parametrize("oversample", [False, True])
def test_balanced_weights_give_each_grade_an_equal_say(oversample):
    weights = Sampler(configured(class_weights="balanced", oversample=oversample), SKEWED, 0).class_weights()
    labels = LABELS[epoch_rows(oversample=oversample)]
    assert np.bincount(labels, weights[labels]) == pytest.approx([36, 36, 0, 36])


def test_class_weights_count_by_their_ratios():
    assert losses(trained(class_weights=[3] * 5)) == losses(trained())
    assert losses(trained(class_weights=[9, 1, 1, 1, 1])) != losses(trained())


@pytest.mark.parametrize(
    "change", [{"flips": True}, {"rotation": 90}, {"crop": 0.5}, {"jitter": 0.5}], ids=str
)
def test_an_augmentation_draws_for_each_photo_and_spares_validation(change):
    torch.manual_seed(0)
    photos = torch.rand(1, 3, 8, 8).repeat(40, 1, 1, 1)
    changed = Augment(**change).apply(photos)
    assert len(changed.unique(dim=0)) == (4 if "flips" in change else 40)
    assert 0 <= changed.min() <= changed.max() <= 1

    still = {"epochs": 1, "optimizer": {"name": "sgd", "lr": 1e-30}}
    augmented, plain = trained(augment=change, **still), trained(**still)
    assert losses(augmented) != losses(plain)
    assert np.array_equal(augmented.result().val.probabilities, plain.result().val.probabilities)


def test_rotation_is_in_degrees_and_a_crop_stays_inside_the_photo():
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, 33).expand(200, 3, 33, 33)
    turned = Augment(rotation=30).apply(ramp)[:, 0]
    angles = torch.atan2(turned[:, 17, 16] - turned[:, 15, 16], turned[:, 16, 17] - turned[:, 16, 15])
    assert 28 < angles.rad2deg().abs().max() <= 30.01
    row = Augment(crop=0.4).apply(ramp)[:, 0, 16]
    assert (row.diff() > 0).all()
    assert (row[:, -1] - row[:, 0]).min() == pytest.approx(0.6, abs=0.02)
