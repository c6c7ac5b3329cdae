"""Which trials pause, go on and finish."""

import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from drsweep.search.confirm import has_clearly_lost
from drsweep.search.pruners.base import Pruner
from drsweep.search.pruners.halving import Halving
from drsweep.search.pruners.stock import Hyperband, MedianStopping
from drsweep.search.strategy import Space
from drsweep.store.sweeps import find_revision
from tests.search.curves import Searches, bowl
from tests.search.play import make_trial


def space_of(epochs, warmup=0):
    return Space({"epochs": epochs, "schedule": {"warmup": warmup}}, (0,), ("qwk",), change=None)


def completed(trials):
    return [trial for trial in trials if trial.status == "completed"]


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("count", [2, 6, 24])
def test_the_base_and_the_best_three_finish_and_no_epoch_is_trained_twice(count, workers):
    searches = Searches()
    trials = searches.launch({"trials": count, "sampler": "qmc"}, workers)
    best = sorted(trials, key=lambda trial: -trial.curve[0])[:3]
    assert {trial.status for trial in trials} <= {"completed", "pruned"}
    assert all(trial.status == "completed" for trial in [trials[0], *best])
    assert len(completed(trials)) <= 4 + count // 12
    assert len(searches.epochs) == sum(len(trial.curve) for trial in trials)


def test_the_base_pauses_so_that_the_search_learns_first():
    searches = Searches()
    base = searches.launch({})[0]
    order = [run for run, _ in searches.epochs]
    assert order[0] == base.runs[0] != order[1]


def test_trials_that_tie_or_diverge_late_leave_enough_finalists():
    def losses(spec):
        return [1.0] * 17 + [math.inf if spec.config["model"]["x0"] < 0.5 else 1.0]

    trials = Searches(losses=losses).launch({"confirm": {"top": 5, "seeds": 1}})
    assert "diverged" in {trial.status for trial in trials}
    assert sum(trial.confirms is not None for trial in completed(trials)) == 5


@pytest.mark.parametrize("pruner", Pruner.registry)
def test_a_relaunch_trains_what_an_unbroken_launch_would(pruner):
    search = {"trials": 16, "pruner": pruner}
    unbroken, broken = Searches(), Searches()
    expected = unbroken.launch(search)
    for _ in range(3):
        broken.launch(search, halt_after=5)
    assert broken.launch(search) == expected
    assert broken.epochs == unbroken.epochs
    assert expected[0].status == "completed"
    assert "pruned" in {trial.status for trial in expected}
    assert broken.launch(search) == expected


def paused_at_the_first_rung(pruner, outcomes, costs=()):
    """24 trials have paused with scores 24 down to 1. Gives those that go on, and score `outcomes` next."""
    space, resumed = space_of(18), []
    judge, trials = pruner.judge(space, 0), []
    for number in range(24):
        cost = costs[number] if number < len(costs) else 100
        trials.append(
            make_trial(number, space.base, curve=(24 - number,), status="pruned", multiply_adds=cost)
        )
        judge.record(trials[-1])
    while (number := judge.next_to_resume(is_ending=False)) is not None:
        resumed.append(number)
        curve = (*trials[number].curve, outcomes(number), outcomes(number))
        judge.record(trials[number].model_copy(update={"curve": curve, "status": "running"}))
    return resumed


def test_a_rung_passes_more_trials_the_worse_it_predicts_the_next():
    assert paused_at_the_first_rung(Halving(), lambda number: 50 - number) == [0, 1, 2, 3]
    assert paused_at_the_first_rung(Halving(), lambda number: 50 + number) == [*range(12)]
    assert paused_at_the_first_rung(Halving(reduction=3), lambda number: 50 + number) == [*range(8)]


def test_a_costly_trial_has_to_stand_higher_than_a_cheap_one():
    costs = [100, 100, 1000, 100, 100, 100, 100, 100, 100, 10]
    resumed = paused_at_the_first_rung(Halving(), lambda number: 50 - number, costs)
    assert (2 in resumed, 3 in resumed, 8 in resumed, 9 in resumed) == (False, True, False, True)


def test_prune_false_finishes_every_trial():
    assert len(completed(Searches().launch({"trials": 5, "prune": False}))) == 5


def test_a_search_that_the_first_release_finished_stays_finished_and_can_grow():
    searches = Searches()
    searches.launch({"trials": 9}, halt_after=2)
    revision = find_revision(searches.store, "replay")
    for trial in revision.trials():
        revision.save_trial(trial.model_copy(update={"drsweep": "0.1.0", "curve": trial.curve * 2}))
    before = revision.trials()
    assert searches.launch({"trials": 2}) == before
    assert searches.launch({"trials": 4})[:2] == before
    assert len(revision.trials()) == 4


@pytest.mark.parametrize(
    "pruner", [Halving(), Hyperband(), MedianStopping(startup_trials=1)], ids=lambda p: p.name
)
def test_no_trial_is_pruned_inside_its_warm_up_or_for_a_longer_schedule(pruner):
    """All learn alike for the rate that they have spent, so the longest schedule ends best."""

    def trial(number, epochs, warmup, until):
        spent = np.cumsum(np.minimum(1, (np.arange(epochs) + 0.5) / (warmup or 1e-9)))
        curve = tuple(1 - np.exp(-spent / 20))[:until]
        ending = {"status": "completed", "scores": {"qwk": curve[-1]}} if until == epochs else {}
        return make_trial(number, {"epochs": epochs, "schedule": {"warmup": warmup}}, curve=curve, **ending)

    def stops(number, epochs, warmup):
        for epoch in range(1, epochs):
            judge.record(latest := trial(number, epochs, warmup, epoch))
            if judge.should_stop(latest):
                return epoch
        return None

    judge = pruner.judge(space_of(18), 0)
    for number, epochs in enumerate([3, 18, 18, 30] * 4):
        judge.record(trial(number, epochs, 0, epochs))
    assert stops(16, 54, 8) is None
    short = [epoch for number in range(17, 23) if (epoch := stops(number, 16, 3))]
    assert short
    assert min(short) > 3


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (Hyperband(), lambda: optuna.pruners.HyperbandPruner(1, 10, 3)),
        (MedianStopping(startup_trials=1), lambda: optuna.pruners.MedianPruner(1, 1)),
    ],
    ids=["hyperband", "median"],
)
@given(curves=st.lists(st.lists(st.floats(0, 1), min_size=10, max_size=10), min_size=2, max_size=8))
def test_a_stock_pruner_stops_what_it_would_in_a_live_study(ours, stock, curves):
    space = space_of(10)
    judge = ours.judge(space, 0)
    study = optuna.create_study(study_name="drsweep", direction="maximize", pruner=stock())
    for number, curve in enumerate(curves):
        live, ending = study.ask(), {"status": "completed", "scores": {"qwk": max(curve)}}
        for epoch in range(1, 9):
            judge.record(trial := make_trial(number, space.base, curve=curve[:epoch]))
            live.report(max(curve[:epoch]), epoch)
            stops = live.should_prune() and number > 0
            assert judge.should_stop(trial) == stops
            if stops:
                ending = {"status": "pruned"}
                break
        judge.record(trial.model_copy(update=ending))
        study.tell(live, state=optuna.trial.TrialState.PRUNED) if stops else study.tell(live, max(curve))


CONFIRMED = {"trials": 3, "confirm": {"top": 3, "seeds": 5}}


class TestConfirm:
    @staticmethod
    def noisy(spec):
        return [loss + spec.seed % 3 / 1000 for loss in bowl(spec)]

    def test_a_finalist_that_has_clearly_lost_gets_no_more_seeds_unless_asked(self):
        searches = Searches(losses=self.noisy)
        trials = searches.launch(CONFIRMED)
        assert [sum(run in searches.reached for run in trial.runs) for trial in trials[3:]] == [5, 2, 2]
        assert trials[4].reason == "clearly behind another finalist after 2 of 5 seeds"
        assert searches.launch(CONFIRMED) == trials
        patient = CONFIRMED | {"confirm": CONFIRMED["confirm"] | {"prune": False}}
        assert len(completed(searches.launch(patient))) == 6

    def test_close_finalists_get_all_their_seeds(self):
        def losses(spec):
            return [loss + spec.seed % 3 for loss in bowl(spec)]

        assert len(completed(Searches(losses=losses).launch(CONFIRMED))) == 6

    def test_the_rule_is_students_test(self):
        random = np.random.default_rng(0)
        pairs = [(random.normal(0, 1, 3).tolist(), random.normal(2, 1, 5).tolist()) for _ in range(40)]
        expected = [ttest_ind(own, rival, alternative="less").pvalue < 0.01 for own, rival in pairs]
        assert [has_clearly_lost(own, rival) for own, rival in pairs] == expected
        assert 0 < sum(expected) < 40
