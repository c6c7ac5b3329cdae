import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from drsweep.classes import DR_GRADES, Classes
from drsweep.metrics import available_metrics, direction, majority_scores, score, weighted_scores
from drsweep.store.predictions import Predictions

WITH_UNGRADABLE = Classes((*DR_GRADES.names, "ungradable"), graded=5, referable_from=2)
UNORDERED = Classes(("a", "b", "c"), graded=0)
# The ViT + CSRA paper's confusion matrix on IDRiD. Rows are the truth.
PUBLISHED = np.array(
    [[20, 0, 14, 0, 0], [2, 3, 0, 0, 0], [3, 0, 29, 0, 0], [0, 0, 9, 10, 0], [1, 0, 2, 0, 10]]
)


def certain(labels, predicted, classes=DR_GRADES):
    predicted = np.array(predicted, dtype=np.int64)
    return score(np.array(labels, dtype=np.int64), predicted, np.eye(len(classes))[predicted], classes)


def test_the_published_matrix():
    scores = certain(*np.repeat(np.indices((5, 5)).reshape(2, -1), PUBLISHED.ravel(), axis=1))
    per_class = {
        "precision": [0.7692, 1, 0.5370, 1, 1],
        "recall": [0.5882, 0.6, 0.9063, 0.5263, 0.7692],
        "f1": [0.6667, 0.75, 0.6744, 0.6897, 0.8696],
        "specificity": [0.9130, 1, 0.6479, 1, 1],
        "npv": [63 / 77, 98 / 100, 46 / 49, 84 / 93, 90 / 93],
    }
    for rate, complement in [("fdr", "precision"), ("fnr", "recall"), ("fpr", "specificity")]:
        per_class[rate] = [1 - value for value in per_class[complement]]
    for name, values in per_class.items():
        assert [scores[f"{name}_{grade}"] for grade in range(5)] == pytest.approx(values, abs=1e-4)
        assert scores[name] == pytest.approx(np.mean(values), abs=1e-4)
    overall = [scores[name] for name in ("accuracy", "qwk", "mcc")]
    assert overall == pytest.approx([0.6990, 0.7102, 0.6104], abs=1e-4)
    assert (scores["referable_sensitivity"], scores["referable_specificity"]) == (60 / 64, 25 / 39)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_scikit_learn_on_the_photos_themselves(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=300)
    probabilities = random.multinomial(16, np.full(5, 0.2), 300) * 0.05 + np.eye(5)[labels] * 0.2  # with ties
    predicted = probabilities.argmax(1)
    expected = {
        "qwk": sk.cohen_kappa_score(labels, predicted, weights="quadratic"),
        "auc": sk.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "f1": sk.f1_score(labels, predicted, average="macro"),
        "precision": sk.precision_score(labels, predicted, average="macro"),
        "recall": sk.recall_score(labels, predicted, average="macro"),
        "accuracy": sk.accuracy_score(labels, predicted),
        "referable_sensitivity": sk.recall_score(labels >= 2, predicted >= 2),
        "referable_specificity": sk.recall_score(labels < 2, predicted < 2),
        "mcc": sk.matthews_corrcoef(labels, predicted),
        "referable_auc": sk.roc_auc_score(labels >= 2, probabilities[:, 2:].sum(1)),
    }
    scores = score(labels, predicted, probabilities, DR_GRADES)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_an_absent_grade_is_missing_and_keeps_its_distance():
    labels, predicted = [0, 0, 1, 4, 4], [0, 1, 4, 4, 1]
    scores = certain(labels, predicted)
    assert [scores[f"{name}_2"] for name in ("recall", "precision", "f1", "auc")] == [None] * 4
    assert scores["recall"] == pytest.approx(1 / 3)
    expected = sk.cohen_kappa_score(labels, predicted, labels=range(5), weights="quadratic")
    assert scores["qwk"] == pytest.approx(expected)


def test_a_class_that_is_never_predicted_counts_as_the_worst_in_a_macro_score():
    scores = certain([0, 0, 1], [0, 0, 0])
    assert scores["precision_1"] is None
    assert (scores["precision"], scores["fdr"]) == pytest.approx((1 / 3, 2 / 3))


def test_calling_a_photo_ungradable_does_not_hide_it_from_qwk():
    labels = np.array([0, 2, 4, 4, 5])
    probabilities = np.eye(6)[[0, 2, 4, 5, 3]] + 0.1 * np.eye(6)[1]
    scores = score(labels, probabilities.argmax(1), probabilities, WITH_UNGRADABLE)
    assert scores["qwk"] == certain([0, 2, 4, 4], [0, 2, 4, 1])["qwk"]
    assert scores["referable_sensitivity"] == 2 / 3
    assert scores["accuracy"] == 3 / 5


@pytest.mark.filterwarnings("error")
@given(st.sampled_from([DR_GRADES, WITH_UNGRADABLE, UNORDERED]), st.data())
def test_the_majority_baseline_is_the_score_of_a_constant_answer(classes, data):
    counts = st.lists(st.integers(0, 2), min_size=len(classes), max_size=len(classes))
    train, split = np.array(data.draw(counts)), data.draw(counts)
    labels = np.repeat(np.arange(len(classes)), split)
    prior = np.tile((train + 1) / (train + 1).sum(), (len(labels), 1))
    scores = score(labels, np.full(len(labels), train.argmax()), prior, classes)
    assert tuple(scores) == available_metrics(classes)
    assert majority_scores(train, split, classes) == pytest.approx(scores)


def test_unordered_classes_have_no_ordinal_scores():
    assert not {"qwk", "referable_auc"} & set(available_metrics(UNORDERED))


def test_errors_and_costs_are_better_when_low():
    assert set(map(direction, ["qwk", "f1_2", "npv", "referable_specificity"])) == {1}
    assert set(map(direction, ["fpr", "fnr_3", "fdr", "parameters", "multiply_adds", "steps"])) == {-1}


@pytest.mark.parametrize("classes", [DR_GRADES, WITH_UNGRADABLE, UNORDERED])
@settings(max_examples=20)
@given(seed=st.integers(0, 10_000), photos=st.integers(1, 30), constant=st.booleans())
def test_a_weight_counts_as_that_many_copies_in_every_metric(classes, seed, photos, constant):
    generator = np.random.default_rng(seed)
    label, predicted = generator.integers(len(classes), size=(2, photos))
    predicted *= not constant
    probabilities = generator.integers(1, 4, size=(photos, len(classes))).astype(np.float32) / 4  # many ties
    weights = generator.integers(3, size=(2, photos))
    weights[:, 0] += 1
    run = Predictions(label, label, label, label, predicted, probabilities)

    copies = np.repeat(np.arange(photos), weights[1])
    for metric, expected in score(label[copies], predicted[copies], probabilities[copies], classes).items():
        found = weighted_scores(metric, run, weights.astype(np.float32), classes)[1]
        assert found == pytest.approx(np.nan if expected is None else expected, nan_ok=True), metric


def test_only_the_scores_that_are_asked_for_and_available_are_given():
    labels = np.array([0, 1, 2, 2])
    scores = score(labels, labels, np.eye(3)[labels], UNORDERED, ["f1_2", "qwk", "accuracy", "f1_2"])
    assert scores == {"f1_2": 1, "accuracy": 1}
