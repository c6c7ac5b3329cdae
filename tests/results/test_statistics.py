from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import calibration
from benchmarks.calibration import Scenario
from drsweep.classes import DR_GRADES
from drsweep.results.stats.answers import TrialAnswers
from drsweep.results.stats.bootstrap import RESAMPLES, Bootstrap, Estimate, contrast
from drsweep.results.stats.comparisons import Comparison, judge
from drsweep.results.stats.noise import Floor, Noise, Sample, SeedNoise, typical_seed_variance
from drsweep.results.stats.verdicts import Remedy, holm
from drsweep.store.predictions import Predictions


def seeds_alone(*scores):
    return Sample(np.mean(scores), np.full(RESAMPLES, np.mean(scores)), np.array(scores))


def accuracy_difference(patient, right_a, right_b):
    label = np.zeros(len(patient), dtype=np.int64)
    photo = np.arange(len(patient))
    bootstrap = Bootstrap(photo, patient, DR_GRADES)
    runs = [Predictions(photo, patient, patient, label, 1 - right, None) for right in (right_a, right_b)]
    a, b = (bootstrap.sample(TrialAnswers([run]), "accuracy") for run in runs)
    return contrast([(1, a), (-1, b)], bootstrap.patients)


def test_without_photo_noise_it_is_welchs_test():
    a, b = (0.71, 0.74, 0.69), (0.60, 0.68, 0.55, 0.63)
    found = contrast([(1, seeds_alone(*a)), (-1, seeds_alone(*b))], patients=100)
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert (found.low, found.high, found.p) == pytest.approx((*welch.confidence_interval(), welch.pvalue))


def test_with_one_seed_it_is_the_paired_interval_over_photos_and_has_no_p():
    a, b = np.random.default_rng(0).integers(2, size=(2, 300))
    found = accuracy_difference(np.arange(300), a, b)
    low, high = stats.ttest_rel(a, b).confidence_interval()
    assert found.value == pytest.approx(a.mean() - b.mean())
    assert found.high - found.low == pytest.approx(high - low, rel=0.06)
    assert found.p is None


def test_a_second_eye_that_copies_the_first_does_not_narrow_the_interval():
    a, b = np.random.default_rng(0).integers(2, size=(2, 100))
    one_eye = accuracy_difference(np.arange(100), a, b)
    two_eyes = accuracy_difference(np.arange(200) // 2, a.repeat(2), b.repeat(2))
    assert (two_eyes.low, two_eyes.high) == pytest.approx((one_eye.low, one_eye.high))


def test_one_patient_gives_no_interval():
    assert accuracy_difference(np.zeros(4), np.array([1, 1, 0, 1]), np.array([0, 1, 0, 0])) is None


def test_rounding_noise_between_equal_constant_graders_is_no_finding():
    assert contrast([(1, seeds_alone(1e-16, 1e-16)), (-1, seeds_alone(0.0, 0.0))], patients=50).p == 1


def test_seeds_that_agree_by_chance_get_the_tables_typical_spread():
    lucky, steady = seeds_alone(0.750, 0.751, 0.752), seeds_alone(0.700, 0.701, 0.702)
    usual = [seeds_alone(0.66, 0.70, 0.74)] * 3
    assert contrast([(1, steady), (-1, lucky)], patients=100).p < 0.001
    floor = Floor(typical_seed_variance([each.seeds for each in (lucky, steady, *usual)]))
    assert contrast([(1, steady), (-1, lucky)], 100, floor).p > 0.05
    alone, in_its_table = contrast([(1, lucky)], 100), contrast([(1, lucky)], 100, floor)
    assert alone.low > 0.74
    assert in_its_table.low < 0.70


def test_one_unstable_config_does_not_widen_every_interval():
    samples = [seeds_alone(0.69, 0.70, 0.71)] * 4 + [seeds_alone(0.0, 0.7, 0.7)]
    assert typical_seed_variance([each.seeds for each in samples]) < 2 * 0.01**2


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=12))
def test_holm_lies_between_no_correction_and_bonferroni(p_values):
    for raw, adjusted in zip(p_values, holm(p_values), strict=True):
        assert raw <= adjusted <= min(1, raw * len(p_values))


def test_a_rise_in_an_error_rate_is_worse():
    rise = [Comparison(Estimate(0.2, 0.1, 0.3, 0.001))]
    assert [judge(rise, metric)[0].verdict for metric in ("qwk", "fnr_4")] == ["better", "worse"]


def difference(value, photos=0.0, beyond_photos=0.0, interaction=0.0):
    """Return a comparison of two configs of 3 seeds, with these variances."""
    noise = Noise(photos, 1000, (SeedNoise(interaction, beyond_photos, 3),) * 2, 0, 1)
    error, freedom = noise.standard_error()
    low, high = stats.t.interval(0.95, freedom, value, error)
    return Comparison(Estimate(value, low, high, 2 * stats.t.sf(abs(value) / error, freedom), noise))


@given(st.floats(-0.05, 0.05), st.floats(1e-6, 1e-3))
def test_a_lone_row_is_equivalent_exactly_when_its_interval_lies_within_the_margin(value, variance):
    (row,) = judge([difference(value, variance)], "qwk", margin=0.02)
    assert (row.verdict == "equivalent") == (-0.02 < row.estimate.low < row.estimate.high < 0.02)
    assert judge([row], "qwk")[0].verdict != "equivalent"


def test_a_difference_that_a_few_photos_make_is_held_further_from_the_margin():
    even = difference(0.005, 0.007**2).estimate
    skewed = [Comparison(replace(even, noise=replace(even.noise, skewness=each))) for each in (0, 0.5)]
    assert [judge([row], "qwk", 0.02)[0].verdict for row in skewed] == ["equivalent", "not distinguishable"]


def test_equivalence_is_corrected_for_the_other_rows():
    near, vague = difference(0, 0.009**2), difference(0, 1)
    assert judge([near], "qwk", 0.02)[0].verdict == "equivalent"
    assert judge([near, vague, vague], "qwk", 0.02)[0].verdict == "not distinguishable"


def test_a_remedy_names_the_fewest_seeds_that_would_decide_or_else_photos():
    by_seeds, by_photos, hopeless, close = (
        judge([row], "qwk", margin)[0].remedy
        for row, margin in [
            (difference(0.03, 1e-8, beyond_photos=0.02**2), None),
            (difference(0.03, 0.025**2), None),
            (difference(0.001, 0.025**2), None),
            (difference(0.001, 0.025**2), 0.04),
        ]
    )
    p_with = {n: stats.ttest_ind_from_stats(0.03, 0.02, n, 0, 0.02, n).pvalue for n in (4, 5)}
    assert p_with[4] > 0.05 > p_with[5]
    assert (by_seeds, by_photos, hopeless, close) == (
        Remedy(seeds=2),
        Remedy(photos=3),
        Remedy(),
        Remedy(photos=2),
    )


def test_a_runs_noise_on_each_photo_is_counted_once():
    """Graders that are right at random differ between seeds only by what the resamples already hold."""
    photo, label = np.arange(200), np.zeros(200, dtype=np.int64)
    bootstrap, generator = Bootstrap(photo, photo, DR_GRADES), np.random.default_rng(0)
    errors = []
    for answers in generator.integers(2, size=(10, 30, 200)):
        runs = [Predictions(photo, photo, photo, label, each, None) for each in answers]
        estimate = contrast([(1, bootstrap.sample(TrialAnswers(runs), "accuracy"))], 200)
        errors.append(estimate.noise.standard_error()[0])
    assert np.mean(errors) == pytest.approx(0.5 / (30 * 200) ** 0.5, rel=0.15)  # twice would be 1.41 times


@pytest.mark.parametrize(
    ("scenario", "tables"),
    [
        (Scenario("plain", 100, seed_drift=0.08), 150),
        (Scenario("plain", 2000, seed_drift=0.08, configs=12), 40),
        (Scenario("folds", 100, training_drift=0.08), 80),
        (Scenario("each", 500, training_drift=0.08), 80),
        (Scenario("leave_out", 480, training_drift=0.08), 80),
    ],
)
def test_equal_configs_rarely_get_a_verdict_and_intervals_cover_the_truth(scenario, tables):
    outcome = calibration.equal_configs(scenario, tables)
    # So few tables can only show that a rate is not clearly past its limit. The benchmark measures it.
    assert outcome.tables_with_a_verdict <= stats.binom.ppf(0.95, tables, 0.05) / tables
    assert outcome.own_coverage >= stats.binom.ppf(0.05, tables, 0.93) / tables
    assert 0.93 <= outcome.coverage <= 0.985


def test_a_config_that_loses_the_margin_is_rarely_called_equivalent():
    assert calibration.false_equivalence(Scenario("plain", 500, seed_drift=0.04), 0.08, 100) <= 0.05


def test_testing_each_of_500_photos_finds_a_gap_of_a_tenth():
    found, coverage = calibration.one_worse_config(Scenario("each", 500, training_drift=0.04), 0.1, 80)
    assert found >= 0.8
    assert coverage >= 0.93
