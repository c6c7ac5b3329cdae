"""Calibration, operating points and both eyes, against scikit-learn and cases with known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import average_precision_score, brier_score_loss

from drsweep.answering import Calibration, decide, fellow_probabilities, fit_calibration, grades_of
from drsweep.classes import DR_GRADES
from drsweep.metrics import OperatingPoint, direction, referral_scores, weighted_scores
from drsweep.store.predictions import Predictions


def graded(seed, count=200, sharpness=1.0):
    """Labels that are drawn from the probabilities, which are then made too sharp by a factor."""
    generator = np.random.default_rng(seed)
    logits = 2 * generator.normal(size=(count, 5))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    return labels, softmax(sharpness * logits, axis=1).astype(np.float32)


def as_run(labels, probabilities):
    names = np.arange(len(labels)).astype(str)
    return Predictions(names, names, names, labels, probabilities.argmax(1), probabilities)


def test_average_precision_and_brier_are_scikit_learns_under_weights_and_ties():
    labels, probabilities = graded(0)
    tied = probabilities.round(1)
    weights = np.random.default_rng(1).poisson(size=(3, len(labels))).astype(np.float32)

    def ours(metric, probabilities):
        return weighted_scores(metric, as_run(labels, probabilities), weights, DR_GRADES)

    referable = [average_precision_score(labels >= 2, tied[:, 2:].sum(1), sample_weight=w) for w in weights]
    assert ours("referable_average_precision", tied) == pytest.approx(referable)
    macro = [average_precision_score(np.eye(5)[labels], tied, sample_weight=w) for w in weights]
    assert ours("average_precision", tied) == pytest.approx(macro)
    brier = [brier_score_loss(labels, probabilities, sample_weight=w) for w in weights]
    assert ours("brier_uncalibrated", probabilities) == pytest.approx(brier, abs=1e-5)


def test_ece_is_the_mean_gap_between_confidence_and_accuracy():
    sure, unsure = [0.9, 0.1, 0, 0, 0], [0.5, 0.3, 0.2, 0, 0]
    run = as_run(np.array([0, 1, 0, 0, 0, 0]), np.array([sure] * 2 + [unsure] * 4, dtype=np.float32))
    expected = 2 / 6 * (0.9 - 0.5) + 4 / 6 * (1 - 0.5)
    assert weighted_scores("ece_uncalibrated", run, np.ones((1, 6)), DR_GRADES).item() == pytest.approx(
        expected
    )
    assert [direction(name) for name in ("ece", "brier", "average_precision")] == [-1, -1, 1]


def test_the_temperature_undoes_overconfidence_and_changes_no_decision():
    labels, probabilities = graded(0, 5000, sharpness=3)
    fitted = fit_calibration(labels, probabilities, None, DR_GRADES)
    assert fitted.temperature == pytest.approx(3, rel=0.05)
    calibrated = decide(probabilities, None, fitted, DR_GRADES).calibrated
    assert (calibrated.argmax(1) == probabilities.argmax(1)).all()
    assert fit_calibration(probabilities.argmax(1), probabilities, None, DR_GRADES).temperature == 1


@given(
    st.integers(0, 99), st.sampled_from(["sensitivity", "specificity"]), st.integers(1, 100), st.booleans()
)
def test_a_threshold_just_reaches_its_rate(seed, rate, percent, tied):
    labels, probabilities = graded(seed, 40)
    probabilities, point = probabilities.round(1) if tied else probabilities, OperatingPoint(rate, percent)
    fitted = fit_calibration(labels, probabilities, None, DR_GRADES, [point], with_temperature=False)
    referred, ill = decide(probabilities, None, fitted, DR_GRADES).referred[str(point)], labels >= 2
    scores = referral_scores(probabilities, DR_GRADES)
    if rate == "sensitivity":
        right, one_step_on = referred[ill], (scores > scores[referred].min())[ill]
    else:
        right, one_step_on = ~referred[~ill], (scores < scores[~referred].max())[~ill]
    assert 100 * right.sum() >= percent * len(right) > 100 * one_step_on.sum()


def test_a_sensitivity_cannot_be_fixed_without_a_referable_photo():
    labels, probabilities = graded(0)
    points = [OperatingPoint("sensitivity", 90), OperatingPoint("specificity", 90)]
    fitted = fit_calibration(labels % 2, probabilities, None, DR_GRADES, points)
    assert list(fitted.referral_thresholds) == ["specificity_90"]


def test_a_photo_is_blended_with_its_patients_other_photos_and_not_its_own_variants():
    probabilities = np.eye(5, dtype=np.float32)[:4]
    photo, patient = np.array(["a", "a", "b", "c"]), np.array(["1", "1", "1", "2"])
    fellows = fellow_probabilities(probabilities, photo, patient)
    assert fellows[:, :4].tolist() == [[0, 0, 1, 0], [0, 0, 1, 0], [0.5, 0.5, 0, 0], [0, 0, 0, 1]]
    blended = decide(probabilities, fellows, Calibration(fellow_weight=0.25), DR_GRADES).probabilities
    assert blended[0].tolist() == [0.75, 0, 0.25, 0, 0]


def test_the_fellow_eye_counts_only_if_it_tells_something():
    labels, probabilities = graded(0, 2000)
    stranger, knowing = graded(1, 2000)[1], np.eye(5, dtype=np.float32)[labels]
    weights = [
        fit_calibration(labels, probabilities, each, DR_GRADES).fellow_weight for each in (stranger, knowing)
    ]
    assert weights == pytest.approx([0, 0.5], abs=0.03)


def test_an_ordinal_loss_keeps_grading_by_the_median():
    probabilities = np.array([[0.4, 0.05, 0.2, 0.35, 0]], dtype=np.float32)
    assert [grades_of(probabilities, loss).item() for loss in ("cross_entropy", "corn")] == [0, 2]
