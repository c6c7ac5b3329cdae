"""Ranks, tables and comparisons, through the command."""

from statistics import mean, stdev

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drsweep.classes import DR_GRADES, Classes
from drsweep.metrics import score
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.ranking import pareto_front
from drsweep.store import open_store
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision
from tests.results import factory
from tests.results.factory import Hub, Sweep


def test_completed_trials_are_ranked_and_the_others_follow(sweeps, rows):
    found = rows(sweeps, "cct")
    assert [row["rank"] for row in found] == [*range(1, 10), None, None, None]
    assert [row["status"] for row in found[9:]] == ["pruned", "diverged", "failed"]
    scores = [row["val_qwk"] for row in found]
    assert scores[:9] == sorted(scores[:9], reverse=True)
    assert scores[9:] == [None] * 3
    promised = {"rank", "sweep", "trial", "status", "config", "seeds", "runs", "val_qwk", "val_accuracy"}
    assert all(promised | {"val_auc", "parameters", "epochs", "train_seconds"} <= set(row) for row in found)


def test_test_scores_appear_only_when_asked_for(sweeps, leaderboard):
    for format in ("json", "csv"):
        assert "test_" not in leaderboard(sweeps, "parts", "--format", format)
        assert "test_qwk" in leaderboard(sweeps, "parts", "--format", format, "--test")


def test_a_score_is_the_mean_over_seeds_with_its_spread(sweeps, rows):
    row = rows(sweeps, "parts")[0]
    scores = [find_run(sweeps, run).val["qwk"] for run in row["runs"]]
    assert (row["val_qwk"], row["val_qwk_sd"]) == pytest.approx((mean(scores), stdev(scores)))


def test_a_lone_trials_score_has_the_interval_of_its_photos(store, rows, leaderboard):
    Sweep(store, objectives=("accuracy",), hubs=[Hub(photos=2000)]).add()
    (row,) = rows(store, "--test")
    accuracy, low, high = (row[f"test_accuracy{suffix}"] for suffix in ("", "_low", "_high"))
    binomial = 1.96 * (accuracy * (1 - accuracy) / 2000) ** 0.5
    assert (accuracy - low, high - accuracy) == pytest.approx((binomial, binomial), rel=0.1)
    printed = leaderboard(store, "--test")
    assert f"[{low:.3f}, {high:.3f}]" in printed
    assert "With one seed" in printed


def test_an_ablation_is_judged_against_its_reference(sweeps, rows):
    found = {row["tables"][0]["label"]: row for row in rows(sweeps, "parts", "--test")}
    base, worse, same = (found[label]["tables"][0] for label in ("base", "No SE", "Wider"))
    assert (base["reference"], base["test_difference"]) == (True, None)
    assert worse["test_difference"] == pytest.approx(found["No SE"]["test_qwk"] - found["base"]["test_qwk"])
    assert worse["test_low"] < worse["test_difference"] < worse["test_high"] < 0
    assert (worse["test_verdict"], same["test_verdict"]) == ("worse", "not distinguishable")


def test_one_seed_gives_no_verdict_and_says_why(sweeps, rows, leaderboard):
    last = rows(sweeps, "cct", "--test")[8]["tables"][0]
    assert last["test_high"] < 0
    assert (last["test_p"], last["test_verdict"], last["test_caveat"]) == (None, None, "one seed")
    assert "With one seed there is no verdict" in leaderboard(sweeps, "cct", "--test")


def test_a_ladder_has_a_table_for_each_study_and_a_json_row_for_each_trial(sweeps, rows):
    found = {row["trial"]: row["tables"] for row in rows(sweeps, "steps")}
    assert list(found) == [2, 1, 0, 3]
    assert [(place["table"], place["pick"], place["reference"]) for place in found[1]] == [
        ("Study 1: image_size", True, False),
        ("Study 2: model.kernel", False, True),
    ]


def test_top_keeps_a_studys_reference_and_pick(sweeps):
    board = build_leaderboard([find_revision(sweeps, "steps")], top=1)
    assert [[row.label for row in table.rows] for table in board.tables] == [["32", "16"], ["3", "5"]]
    assert [entry.trial.number for entry in board.entries] == [2]


def test_top_agrees_between_the_list_and_the_tables_when_nothing_is_ranked(store, rows):
    sweep = Sweep(store, strategy="ladder")
    first, second = (sweep.add({"model.kernel": kernel}, status="failed") for kernel in (1, 2))
    sweep.study("ladder", "Study 1", {"2": second, "1": first})
    assert [row["tables"][0]["label"] for row in rows(store, "--top", 1)] == ["1"]


def test_top_reads_the_runs_of_the_trials_shown_and_no_others(sweeps, rows, monkeypatch):
    keys, read = [], type(sweeps).read
    monkeypatch.setattr(type(sweeps), "read", lambda store, key: keys.append(key) or read(store, key))
    shown = {run for row in rows(sweeps, "cct", "--top", 2) for run in row["runs"]}
    assert len(shown) == 2
    assert {key.split("/")[1] for key in keys if key.startswith("runs/")} == shown


@pytest.mark.parametrize("write", [factory.search, factory.ladder])
def test_changing_the_test_labels_changes_no_rank_reference_or_front(tmp_path, rows, write):
    def outcome(name, **hub):
        store = open_store(str(tmp_path / name))
        write(store, hubs=[Hub(**hub)], objectives=("qwk", "parameters"))
        found = rows(store, "--test")
        places = [[(place["reference"], place["pick"]) for place in row["tables"]] for row in found]
        return [(row["rank"], row["trial"], row["pareto"]) for row in found], places, found[0]["test_qwk"]

    true, reversed_ = outcome("true"), outcome("reversed", test_labels=lambda grades: 4 - grades)
    assert true[:2] == reversed_[:2]
    assert true[2] > 0 > reversed_[2]


def test_confirmed_finalists_rank_first_by_their_fresh_seeds(store, rows):
    sweep = Sweep(store)
    lucky, second, _ = (sweep.add({"model.kernel": k}, error) for k, error in enumerate((0.2, 0.4, 0.6)))
    sweep.add({"model.kernel": 0}, 0.1, seeds=(7, 8), confirms=lucky)  # of an earlier `confirm` setting
    again = sweep.add({"model.kernel": 0}, 2.0, seeds=(1, 2), confirms=lucky)
    best = sweep.add({"model.kernel": 1}, 1.0, seeds=(1, 2), confirms=second)
    sweep.study("confirmation", "Finalists", {"trial 0": again, "trial 1": best})
    found = rows(store)
    assert [(row["rank"], row["trial"]) for row in found] == [(1, best), (2, again), (3, 0), (4, 1), (5, 2)]
    assert (found[0]["confirms"], found[0]["seeds"], found[0]["tables"][0]["reference"]) == (1, [1, 2], True)


def test_an_error_rate_ranks_lowest_first(store, rows):
    sweep = Sweep(store, objectives=("fnr",))
    sweep.add({"model.kernel": 1}, error=2.0)
    best = sweep.add({"model.kernel": 2}, error=0.3)
    assert rows(store)[0]["trial"] == best


def test_the_pareto_front_is_marked(store, rows):
    sweep = Sweep(store, objectives=("qwk", "parameters"))
    for kernel, (error, parameters) in enumerate([(0.3, 900), (1.0, 100), (2.0, 500)]):
        sweep.add({"model.kernel": kernel}, error, parameters=parameters)
    assert [row["pareto"] for row in rows(store)] == [True, True, False]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=15))
def test_the_front_is_what_nothing_dominates(points):
    losses = np.array(points, dtype=float)
    expected = [not any((other <= own).all() and (other < own).any() for other in losses) for own in losses]
    assert pareto_front(losses).tolist() == expected


def test_different_validation_photos_are_ranked_apart(store, rows, leaderboard):
    first, other_recipe, other_split = Hub("a"), Hub("b"), Hub("c", split_seed=1)
    sweep = Sweep(store, hubs=[first, other_recipe, other_split])
    for hub, error in ((first, 1.5), (other_split, 1.0), (other_recipe, 0.5)):
        sweep.add(error=error, hub=hub)
    assert [(row["hub"], row["rank"]) for row in rows(store)] == [("b", 1), ("a", 2), ("c", 1)]
    assert leaderboard(store).count("Leaderboard: cct@1 on hub") == 2


def test_other_test_photos_are_not_paired(store, rows):
    sweep = Sweep(store, hubs=[Hub("a"), Hub("b", test_labels=lambda grades: 4 - grades)])
    for hub in sweep.hubs:
        sweep.add(hub=hub, seeds=(0, 1))
    place = rows(store, "--test")[1]["tables"][0]
    assert place["val_difference"] < 0
    assert (place["test_difference"], place["test_caveat"]) == (None, "other photos")


def test_several_sweeps_on_one_hub_make_one_table(sweeps, rows):
    found = rows(sweeps, "parts", "steps", "parts@1")
    assert [row["rank"] for row in found] == [1, 2, 3, 4, 5, 6, None]
    assert {row["sweep"] for row in found} == {"parts@1", "steps@1"}
    assert {place["table"] for row in found for place in row["tables"]} == {"Leaderboard"}


def test_a_sweep_with_another_objective_is_ranked_by_the_first_ones(store, rows, leaderboard, drsweep):
    Sweep(store, "a").add({"model.kernel": 1}, error=1.5)
    Sweep(store, "b", objectives=("accuracy",)).add({"model.kernel": 2}, error=0.3)
    Sweep(store, "c", objectives=("accuracy",), hubs=[Hub("lr", classes=Classes(("l", "r"), graded=0))]).add()
    assert [row["sweep"] for row in rows(store, "a", "b")] == ["b@1", "a@1"]
    assert "b@1 chose its epochs by accuracy" in leaderboard(store, "a", "b")
    assert "QWK" not in leaderboard(store, "c")
    refused = drsweep("leaderboard", "a", "c", "--store", store)
    assert (refused.code, "a@1 ranks by qwk" in refused.err) == (2, True)


def test_trials_that_share_their_runs_are_not_tested_against_each_other(store, rows):
    sweep = Sweep(store)
    sweep.add(seeds=(0, 1))
    sweep.add(seeds=(0, 1))
    first, second = rows(store, "--test")
    assert (first["trial"], second["tables"][0]["test_caveat"]) == (0, "same runs")


def test_scores_by_source_are_the_scores_of_each_sources_photos(sweeps, rows):
    row = rows(sweeps, "switches")[0]
    scores = []
    for run in row["runs"]:
        part = read_predictions(sweeps, find_run(sweeps, run), "val")
        south = part.source == "south"
        scores.append(score(part.label[south], part.predicted[south], part.probabilities[south], DR_GRADES))
    assert row["val_by_source"]["south"] == pytest.approx(mean(each["qwk"] for each in scores))


def test_a_main_effect_is_the_mean_with_the_switch_on_minus_the_mean_with_it_off(sweeps):
    board = build_leaderboard([find_revision(sweeps, "switches")], test=True, top=2)
    effects = {effect.switch.axis: effect.comparisons["test"] for effect in board.tables[0].effects}
    cells = board.sweeps[0].entries.values()
    on, off = (
        mean(e.mean("test", "qwk") for e in cells if e.config["model"]["se"] is se) for se in (True, False)
    )
    assert effects["model.se"].estimate.value == pytest.approx(on - off)
    verdicts = {axis: effect.verdict for axis, effect in effects.items()}
    assert verdicts == {
        "model.se": "better",
        "model.local": "not distinguishable",
        "loss": "not distinguishable",
    }


def test_a_missing_cell_drops_its_partner_from_a_main_effect(store):
    board = build_leaderboard([factory.switch_grid(store, without=[0]).revision])
    pairs = board.tables[0].effects[0].switch.pairs
    assert [(off.trial.number, on.trial.number) for off, on in pairs] == [(3, 2), (5, 4), (7, 6)]


def test_finalists_do_not_enter_a_grids_main_effects(store):
    sweep = factory.switch_grid(store)
    again = sweep.add({"model.se": True, "model.local": False}, seeds=(5, 6), confirms=0)
    sweep.study("confirmation", "Finalists", {"trial 0": again})
    finalists, grid = build_leaderboard([sweep.revision]).tables
    assert finalists.effects == []
    assert {entry.trial.number for entry in grid.effects[0].switch.weights()} == set(range(8))


def test_a_running_ladder_shows_what_there_is(store, rows, leaderboard):
    sweep = Sweep(store, strategy="ladder")
    waiting = sweep.add({"model.kernel": 1}, status="running")
    done = sweep.add({"model.kernel": 2})
    sweep.study("ladder", "Study 1", {"1": waiting, "2": done, "3": 99}, waiting)
    sweep.save("running", planned=9)
    assert "unfinished, with 2 trials of 9 planned: 1 running, 1 completed" in leaderboard(store)
    assert [(row["trial"], row["tables"][0]["val_difference"]) for row in rows(store)] == [
        (1, None),
        (0, None),
    ]
