"""Intervals of rates near 0 and 1."""

import numpy as np
import pytest
from scipy.stats import binomtest

from drsweep.results.stats.bootstrap import Estimate
from drsweep.results.stats.rates import at_least_wilsons
from tests.results import factory


def test_a_perfect_rate_has_wilsons_interval_over_the_patients_that_it_counts(store, rows):
    hub = factory.Hub(photos=40)
    hub.answers["test"] = lambda _: hub.labels["test"]
    factory.ablation(store, hubs=[hub])
    labels, patients = hub.labels["test"], hub.predict("test", 0.5, "any").patient
    counted = {
        "referable_sensitivity": labels >= 2,
        "referable_specificity": labels < 2,
        "recall_0": labels == 0,
        "accuracy": labels >= 0,
    }
    row = rows(store, "--test", "--metrics", ",".join(counted))[0]
    for metric, photos in counted.items():
        count = len(np.unique(patients[photos]))
        expected = binomtest(count, count).proportion_ci(method="wilson")
        assert (row[f"test_{metric}_low"], row[f"test_{metric}_high"]) == pytest.approx(tuple(expected))


def test_only_a_rate_with_few_hits_or_misses_is_widened():
    rare, common = Estimate(0.05, 0.0, 0.1, None), Estimate(0.5, 0.49, 0.51, None)
    high = binomtest(2, 40).proportion_ci(method="wilson").high
    widened = at_least_wilsons(rare, 40)
    assert (widened.low, widened.high) == pytest.approx((0, high))
    assert at_least_wilsons(common, 40) == common
