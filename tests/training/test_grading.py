from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drsweep.training.grading import fit_thresholds


def kappa(labels, predicted):
    return 1 - np.square(labels - predicted).mean() / np.square(labels[:, None] - predicted).mean()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-3, 3)), min_size=2, max_size=15))
def test_fitted_thresholds_are_as_good_as_the_best_of_all(photos):
    labels, outputs = np.array(photos).T
    thresholds = fit_thresholds(outputs.astype(np.float32), labels, grades=4)
    assert len(thresholds) == 3
    assert list(thresholds) == sorted(thresholds)
    if len(set(labels)) > 1:
        every = combinations_with_replacement(np.arange(-3.5, 4), 3)
        best = max(kappa(labels, np.searchsorted(cuts, outputs)) for cuts in every)
        assert kappa(labels, np.searchsorted(thresholds, outputs)) == pytest.approx(best)


def test_thresholds_undo_a_shift_and_a_scale():
    labels = np.array([0, 0, 1, 2, 3, 4, 4])
    assert fit_thresholds(10 + labels / 10, labels, grades=5) == pytest.approx([10.05, 10.15, 10.25, 10.35])
