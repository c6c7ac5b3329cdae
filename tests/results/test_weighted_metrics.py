import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drsweep.classes import DR_GRADES, Classes
from drsweep.metrics import score
from drsweep.results.weighted_metrics import weighted_scores
from drsweep.store.predictions import Predictions

WITH_UNGRADABLE = Classes((*DR_GRADES.names, "ungradable"), graded=5, referable_from=2)
UNORDERED = Classes(("left", "right"), graded=0)


@pytest.mark.parametrize("classes", [DR_GRADES, WITH_UNGRADABLE, UNORDERED])
@settings(max_examples=20)
@given(seed=st.integers(0, 10_000), photos=st.integers(1, 30), constant=st.booleans())
def test_a_weight_counts_as_that_many_copies_in_every_metric(classes, seed, photos, constant):
    generator = np.random.default_rng(seed)
    label, predicted = generator.integers(len(classes), size=(2, photos))
    predicted *= not constant
    chances = generator.integers(1, 4, size=(photos, len(classes))).astype(np.float32) / 4  # many ties
    weights = generator.integers(3, size=(2, photos))
    weights[:, 0] += 1
    run = Predictions(label, label, label, label, predicted, chances)

    copies = np.repeat(np.arange(photos), weights[1])
    for metric, expected in score(label[copies], predicted[copies], chances[copies], classes).items():
        found = weighted_scores(metric, run, weights.astype(np.float32), classes)[1]
        assert found == pytest.approx(np.nan if expected is None else expected, nan_ok=True), metric
