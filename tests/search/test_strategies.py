import math

import numpy as np
import pytest

from drsweep.digest import digest
from drsweep.search.confirm import confirmation_table, propose_confirmation
from tests.search.play import make_trial, play

AXES = {"model.kernel": [1, 2, 3], "optimizer": ["adam", "sgd"]}
STUDIES = [{"axis": "model.kernel", "values": [1, 2]}, {"axis": "optimizer", "values": ["sgd", "adam"]}]
SEARCHES = [
    {"strategy": "grid", "axes": AXES},
    {"strategy": "ablation", "axes": AXES},
    {"strategy": "ladder", "studies": STUDIES},
    {"strategy": "optuna", "axes": AXES},
    {
        "strategy": "optuna",
        "trials": 14,
        "axes": {**AXES, "optimizer.lr": {"low": 1e-4, "high": 1, "log": True}},
    },
]


def arbitrary(config):
    return int(digest(config), 16) % 1000 / 1000


@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: search["strategy"])
def test_every_strategy_ends_never_repeats_and_resumes_the_same(sweep_of, search):
    sweep = sweep_of(search)
    unbroken = play(sweep, arbitrary)
    configs = [trial.config for trial in unbroken]
    assert len({digest(config) for config in configs}) == len(configs) <= sweep.search_trials
    planned_configs = sweep.strategy.planned_configs(sweep.space)
    assert configs[: len(planned_configs)] == planned_configs
    assert play(sweep_of(search), arbitrary, unbroken[:-2]) == unbroken


def test_a_grid_is_every_combination_with_the_axes_of_each_choice(sweep_of):
    loss = ["mse", {"name": "focal", "gamma": [1, 2]}]
    trials = play(
        sweep_of({"strategy": "grid", "axes": {"loss": loss, "model": {"kernel": [1, 2]}}}), arbitrary
    )
    cells = [(t.config["loss"].get("gamma"), t.config["model"]["kernel"]) for t in trials]
    assert cells == [(None, 1), (None, 2), (1, 1), (1, 2), (2, 1), (2, 2)]


def test_an_ablation_changes_one_thing_at_a_time_and_names_its_rows(sweep_of):
    variants = {"Ours": {}, "Deep": {"model.blocks": 3, "optimizer.lr": 0.1}}
    search = {
        "strategy": "ablation",
        "axes": {"model.kernel": [2, 3]},
        "variants": variants,
        "reference": "Deep",
    }
    sweep = sweep_of(search)
    trials = play(sweep, arbitrary)
    (table,) = sweep.strategy.tables(sweep.space, trials)
    assert [(row.label, row.trial) for row in table.rows] == [
        ("Ours", 0),
        ("model.kernel: 2", 1),
        ("Deep", 2),
    ]
    assert table.reference == 2
    assert [(t.config["model"]["kernel"], t.config["model"]["blocks"]) for t in trials] == [
        (3, 1),
        (2, 1),
        (3, 3),
    ]


class TestLadder:
    def picks(self, sweep_of, scores, **study):
        studies = [{"axis": "image_size", "values": [32, 24, 16], **study}, STUDIES[0]]
        sweep = sweep_of({"strategy": "ladder", "studies": studies}, base={"image_size": 28})
        trials = play(sweep, lambda config: scores[config["image_size"]])
        tables = sweep.strategy.tables(sweep.space, trials)
        return [None if table.pick is None else trials[table.pick].config["image_size"] for table in tables]

    def test_the_best_is_carried_on(self, sweep_of):
        assert self.picks(sweep_of, {32: 0.7, 28: 0.6, 24: 0.69, 16: 0.6}) == [32, 32]

    def test_the_incumbent_competes_unlisted_and_wins_ties(self, sweep_of):
        assert self.picks(sweep_of, {32: 0.7, 28: 0.7, 24: 0.7, 16: 0.6}) == [28, 28]

    def test_a_tolerance_takes_the_cheapest_within_it(self, sweep_of):
        assert self.picks(sweep_of, {32: 0.8, 28: 0.6, 24: 0.7, 16: 0.69}, tolerance=0.1) == [24, 24]

    def test_a_pin_overrules_the_scores(self, sweep_of):
        assert self.picks(sweep_of, {32: 0.7, 28: 0.6, 24: 0.69, 16: 0.1}, pick=16) == [16, 16]

    def test_an_infeasible_value_is_passed_over(self, sweep_of):
        assert self.picks(sweep_of, {32: "infeasible", 28: "diverged", 24: 0.3, 16: 0.2}) == [24, 24]

    @pytest.mark.parametrize("status", ["failed", "running"])
    def test_it_does_not_pass_an_undecided_study(self, sweep_of, status):
        assert self.picks(sweep_of, {32: status, 28: 0.6, 24: 0.3, 16: 0.2}) == [None]

    def test_the_carried_config_is_one_trial_in_both_studies(self, sweep_of):
        sweep = sweep_of({"strategy": "ladder", "studies": STUDIES})
        trials = play(sweep, arbitrary)
        first, second = sweep.strategy.tables(sweep.space, trials)
        assert (len(trials), sweep.search_trials, second.reference) == (4, 4, first.pick)


class TestOptuna:
    def test_it_closes_in_on_the_optimum(self, sweep_of):
        def score(config):
            return -abs(math.log10(config["optimizer"]["lr"]) + 5)

        axes = {"optimizer.lr": {"low": 1e-8, "high": 1, "log": True}}
        trials = play(sweep_of({"strategy": "optuna", "trials": 40, "axes": axes}), score)
        assert np.median([trial.scores["qwk"] for trial in trials[25:]]) > -1.5  # at random it is -2

    def test_the_base_is_trial_zero_and_informs_the_sampler(self, sweep_of):
        loss = ["mse", {"name": "focal", "gamma": {"low": 1, "high": 3}}]
        search = {"strategy": "optuna", "axes": {"loss": loss, "model.kernel": [1, 2], "optimizer": ["adam"]}}
        sweep = sweep_of(search, base={"loss": {"name": "focal", "gamma": 2}})
        (base,) = play(sweep, arbitrary, limit=1)
        assert base.config == sweep.base
        assert base.drawn["params"] == {"loss": "focal", "loss[focal].gamma": 2, "optimizer": "adam"}

    def test_a_range_takes_its_options_type_and_exists_only_under_its_choice(self, sweep_of):
        loss = ["mse", {"name": "focal", "gamma": {"low": 1, "high": 3}}]
        axes = {"loss": loss, "model.blocks": {"low": 1, "high": 4}}
        trials = play(sweep_of({"strategy": "optuna", "trials": 14, "axes": axes}), arbitrary)[1:]
        gammas = [
            trial.config["loss"]["gamma"] for trial in trials if trial.config["loss"]["name"] == "focal"
        ]
        assert 0 < len(gammas) < len(trials)
        assert all(gamma % 1 for gamma in gammas)
        assert {trial.config["model"]["blocks"] for trial in trials} <= {1, 2, 3, 4}

    def test_a_small_space_is_used_up_whatever_becomes_of_its_trials(self, sweep_of):
        endings = iter([0.5, "diverged", "pruned", "failed", "infeasible", 0.1])
        assert len(play(sweep_of({"strategy": "optuna", "axes": AXES}), lambda config: next(endings))) == 6

    def test_several_objectives_do_not_prune(self, sweep_of):
        sweep = sweep_of(SEARCHES[-1], objective=["qwk", "parameters"])
        trials = play(sweep, lambda config: "diverged" if arbitrary(config) < 0.3 else arbitrary(config))
        assert (len(trials), sweep.strategy.prunes(sweep.space)) == (14, False)


def test_finalists_are_confirmed_on_seeds_that_the_search_never_saw(sweep_of):
    sweep = sweep_of({**SEARCHES[0], "confirm": {"top": 2, "seeds": 2}}, seeds=[0, 1000])
    confirm, trials = sweep.strategy.confirm, play(sweep, arbitrary)
    best = sorted(trials, key=lambda trial: -trial.scores["qwk"])[:2]
    while proposal := propose_confirmation(confirm, sweep.space, trials):
        trials.append(
            make_trial(len(trials), proposal.config, seeds=proposal.seeds, confirms=proposal.confirms)
        )
    assert [(t.confirms, t.config, t.seeds) for t in trials[6:]] == [
        (t.number, t.config, (1001, 1002)) for t in best
    ]
    assert [row.trial for row in confirmation_table(confirm, sweep.space, trials)[0].rows] == [6, 7]


def test_an_ablation_resumed_with_its_variants_in_another_order_runs_each_once(sweep_of):
    variants = {"A": {"epochs": 1}, "B": {"epochs": 2}}
    begun = play(sweep_of({"strategy": "ablation", "variants": variants}), arbitrary, limit=2)
    reordered = sweep_of({"strategy": "ablation", "variants": dict(reversed(variants.items()))})
    assert [trial.config["epochs"] for trial in play(reordered, arbitrary, begun)] == [100, 1, 2]


def test_a_ladder_that_comes_back_to_an_axis_reaches_its_last_pick(sweep_of):
    kernel, blocks = {"axis": "model.kernel", "values": [3, 2]}, {"axis": "model.blocks", "values": [1, 2]}
    sweep = sweep_of({"strategy": "ladder", "studies": [kernel, blocks, kernel]})
    trials = play(sweep, lambda config: config["model"]["blocks"] / 10)
    assert len(trials) == 4 <= sweep.search_trials
    assert sweep.strategy.tables(sweep.space, trials)[-1].pick is not None
