import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from drsweep.training.grading import answers_from, fit_thresholds
from drsweep.training.losses import Regression

# The share of each grade in IDRiD and in EyePACS, the noise in a grader's output, and the least gain on
# test over a search for the best QWK. Even spacing costs a little with a good grader and uneven grades.
SETTINGS = [([0.33, 0.05, 0.33, 0.18, 0.11], 1.5, 0), ([0.73, 0.07, 0.15, 0.03, 0.02], 0.6, -0.01)]


def kappa(labels, outputs, thresholds):
    predicted = np.searchsorted(thresholds, outputs)
    chance = labels.var() + predicted.var() + (labels.mean() - predicted.mean()) ** 2
    return 1 - np.square(labels - predicted).mean() / chance


def best_thresholds(outputs, labels):
    """The exact maximum of QWK on these photos, by Dinkelbach's method."""
    order = outputs.argsort()
    places = np.append(outputs[order] - 1e-9, outputs.max())
    places[1:-1] = (places[:-2] + places[1:-1]) / 2
    thresholds = halfway = np.arange(4) + 0.5
    for _ in range(8):
        agreement = kappa(labels, outputs, thresholds)
        costs = (labels.mean() + agreement * (halfway - labels.mean()))[:, None] - labels[order]
        thresholds = places[np.pad(costs.cumsum(1), ((0, 0), (1, 0))).argmax(1)]
    return thresholds


def photos(random, count, shares, noise):
    labels = random.choice(5, count, p=shares)
    return labels + random.normal(0, noise, count), labels


@pytest.mark.parametrize(("shares", "noise", "gain"), SETTINGS)
def test_fitting_gives_no_lead_on_validation_and_holds_up_on_test(shares, noise, gain):
    random = np.random.default_rng(0)
    test_outputs, test_labels = photos(random, 5000, shares, noise)
    fixed = fit_thresholds(test_outputs, test_labels, 5)
    leads, on_test, mild = [], [], []
    for _ in range(150):
        outputs, labels = photos(random, 120, shares, noise)
        both = fit_thresholds(outputs, labels, 5), best_thresholds(outputs, labels)
        leads.append([kappa(labels, outputs, each) - kappa(labels, outputs, fixed) for each in both])
        on_test.append([kappa(test_labels, test_outputs, each) for each in both])
        mild.append([np.mean(np.searchsorted(each, test_outputs) == 1) for each in both])
    (lead, searched_lead), (qwk, searched_qwk) = np.mean(leads, 0), np.mean(on_test, 0)
    assert abs(lead) < 0.01 < 0.02 < searched_lead
    assert qwk - searched_qwk > gain
    assert np.min(mild, 0)[0] > 0.02 > np.min(mild, 0)[1]


def test_on_real_photos_fitting_costs_no_test_qwk(real_data):
    """A ridge regression on RetinaMNIST's pixels, with 120 of the other photos as validation each time."""
    arrays = np.load(real_data / "retinamnist.npz")
    pixels, labels = (
        np.concatenate([arrays[f"{split}_{part}"] for split in ("train", "val", "test")])
        for part in ("images", "labels")
    )
    pixels, labels = pixels[:, ::2, ::2].reshape(len(labels), -1) / 255, labels[:, 0].astype(np.int64)
    outputs = Ridge(alpha=10).fit(pixels[:1080], labels[:1080]).predict(pixels)
    random, scores = np.random.default_rng(0), []
    for _ in range(100):
        val, test = np.split(1080 + random.permutation(520), [120])
        both = fit_thresholds(outputs[val], labels[val], 5), best_thresholds(outputs[val], labels[val])
        scores.append([kappa(labels[test], outputs[test], each) for each in both])
    qwk, searched_qwk = np.mean(scores, 0)
    assert qwk >= searched_qwk > 0.4


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-3, 3)), min_size=1, max_size=15))
def test_every_grade_keeps_a_range_of_outputs(rows):
    labels, outputs = np.array(rows).T
    thresholds = fit_thresholds(outputs.astype(np.float32), labels, grades=5)
    assert len(thresholds) == 4
    assert np.diff(thresholds).min() > 0.01


def test_thresholds_undo_a_shift_and_a_scale():
    labels = np.array([0, 0, 1, 2, 3, 4, 4])
    outputs = 10 + labels / 10
    assert np.searchsorted(fit_thresholds(outputs, labels, grades=5), outputs).tolist() == labels.tolist()


@given(st.lists(st.sampled_from([-1, 0.5, 0.98, 1.023, 1.5, 2.5, 7]), min_size=1, max_size=6).map(sorted))
def test_the_grade_its_probabilities_and_any_referral_agree(thresholds):
    """Thresholds may be equal or very close, as in the models that drsweep 0.1 exported."""
    outputs = np.sort(np.concatenate([np.linspace(-3, 9, 2000), thresholds, [-1e30, 1e30]])).astype(
        np.float32
    )
    grades = len(thresholds) + 1
    answers = answers_from(torch.from_numpy(outputs)[:, None], Regression(), grades, tuple(thresholds))
    assert answers.predicted.tolist() == np.searchsorted(thresholds, outputs).tolist()
    assert answers.predicted.tolist() == answers.probabilities.argmax(1).tolist()
    assert np.allclose(answers.probabilities.sum(1), 1)
    for cut in range(1, grades):
        referable = answers.probabilities[:, cut:].sum(1)
        assert np.array_equal(referable > 0.5, answers.predicted >= cut)
        assert np.diff(referable).min() > -1e-6
