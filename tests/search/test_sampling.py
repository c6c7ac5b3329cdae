"""What samplers draw, what they learn from, and what a proposal costs those who wait."""

import math
import threading
from collections import Counter
from functools import partial

import numpy as np
import optuna
import pytest

import drsweep
from benchmarks.search.curves import read_tasks, replay
from benchmarks.search.scheduled import MemoryStore, ScheduledSearch, stored_in, sweep_on
from benchmarks.search.speedup import budgets_up_to, speedup
from drsweep.digest import digest
from drsweep.progress import Progress
from drsweep.scheduling.coordinator import Coordinator
from drsweep.scheduling.halt import Halt
from drsweep.scheduling.revisions import choose_revision
from drsweep.search import sampling
from drsweep.search.samplers.components import SearchSampler
from drsweep.search.samplers.cube import Cube
from drsweep.search.samplers.gaussian_process import GaussianProcess, _matern
from tests.search.curves import TASK, Searches
from tests.search.play import make_trial, play

NESTED = {
    "loss": ["mse", {"name": "focal", "gamma": {"low": 1, "high": 3, "step": 0.5}}],
    "batch_size": {"low": 8, "high": 64, "log": True},
    "image_size": [32, 16, 28, 24],
    "optimizer.lr": {"low": 1e-4, "high": 1e-1, "log": True},
}


@pytest.mark.parametrize("sampler", SearchSampler.registry)
def test_every_sampler_stays_in_the_space_never_repeats_and_resumes_the_same(sweep_of, sampler):
    def score(config):
        return {0: "diverged", 1: "failed"}.get(number := int(digest(config), 16) % 20, number / 20)

    search = {"strategy": "optuna", "trials": 14, "axes": NESTED, "sampler": sampler}
    sweep = sweep_of(search)
    trials = play(sweep, score)
    assert len({digest(trial.config) for trial in trials}) == 14
    assert all(sweep.strategy.parameters(sweep.space).can_draw(trial.config) for trial in trials[1:])
    assert play(sweep_of(search), score, trials[:-1]) == trials


def test_numbers_are_ordered_choices_and_words_are_not(sweep_of):
    sweep = sweep_of({"strategy": "optuna", "axes": NESTED})
    cube = Cube(sweep.strategy.parameters(sweep.space))

    def distances(name, values):
        features, _ = cube.features(cube.points([{name: value} for value in values]))
        return np.linalg.norm(features - features[0], axis=1).tolist()

    assert distances("image_size", ["16", "24", "28", "32"]) == [0, 0.25, 0.5, 0.75]
    assert distances("loss", ["mse", "focal"]) == pytest.approx([0, math.sqrt(0.5)])


def test_the_default_sampler_learns_from_paused_trials_alone(sweep_of):
    sweep = sweep_of({"strategy": "optuna", "axes": NESTED})
    trials = []
    while len(trials) < 30:
        proposal = sweep.strategy.propose(sweep.space, trials)
        score = -abs(math.log10(proposal.config["optimizer"]["lr"]) + 2)
        fields = {"drawn": proposal.drawn, "status": "pruned", "curve": (score,)}
        trials.append(make_trial(len(trials), proposal.config, **fields))
    assert np.median([trial.curve[0] for trial in trials[20:]]) > -0.25  # at random it is -0.75


def test_the_gaussian_process_climbs_the_true_gradient():
    random = np.random.default_rng(0)
    features, targets, owners = random.random((12, 3)), random.normal(size=12), np.array([0, 1, 1])

    def likelihood(logs):
        scaled = features * np.exp(logs[owners])
        covariance = np.exp(logs[2]) * _matern(scaled, scaled)[0] + np.exp(logs[3]) * np.eye(12)
        return -(targets @ np.linalg.solve(covariance, targets) + np.linalg.slogdet(covariance)[1]) / 2

    logs = random.normal(size=4) / 2
    numeric = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    assert GaussianProcess(features, owners, targets)._gradient(logs) == pytest.approx(numeric, abs=1e-5)


def test_a_sampler_sees_a_bounded_number_of_trials_with_the_best_among_them(sweep_of):
    sweep = sweep_of({"strategy": "optuna", "axes": NESTED})
    trials = [make_trial(n, sweep.base, status="pruned", curve=(n * 7 % 2000,)) for n in range(2000)]
    seen = [t.curve[0] for t in sampling.most_telling(sweep.strategy.parameters(sweep.space), trials)]
    assert len(seen) == sampling.MOST_OBSERVATIONS
    assert {0, *range(1960, 2000)} <= set(seen)


class TestMemory:
    def test_a_search_starts_from_the_best_in_the_store_and_records_what_it_used(self):
        searches = Searches()
        first = searches.launch({"trials": 14}, name="first")
        best, trained = max(first, key=lambda trial: trial.curve[0]), len(searches.epochs)
        base, second = searches.launch({"trials": 2, "seed": 1}, name="second")
        assert {entry["trial"] for entry in base.drawn["memory"]} == {f"first@1/{n}" for n in range(14)}
        assert (second.runs, second.status, len(searches.epochs)) == (best.runs, "completed", trained)

    def test_it_steers_the_sampler_and_a_relaunch_decides_the_same_whatever_the_store_has_gained(self):
        def configs(interrupted, **search):
            searches, search = Searches(), {"trials": 6, "seed": 1, "prune": False, **search}
            searches.launch({"trials": 14, "prune": False}, name="first")
            if interrupted:
                searches.launch(search | {"trials": 3}, name="second")
                searches.launch({"trials": 5, "seed": 2, "prune": False}, name="third")
            return [trial.config["model"] for trial in searches.launch(search, name="second")]

        unbroken = configs(False)
        assert configs(True) == unbroken
        assert all(model not in unbroken for model in configs(False, memory=False)[1:])

    @pytest.mark.parametrize("other", [{"objective": "auc"}, {"base": {"epochs": 4}}])
    def test_scores_that_cannot_be_compared_are_left_out(self, other):
        searches = Searches()
        if "base" in other:
            other = {"base": other["base"] | {"model": sweep_on(TASK, 0, {}).base["model"]}}
        searches.launch({"trials": 3}, name="first", **other)
        assert "memory" not in searches.launch({"trials": 1}, name="second")[0].drawn


def test_no_worker_waits_for_a_proposal(monkeypatch):
    stored = stored_in(MemoryStore(), sweep_on(TASK, 0, {"trials": 9}))
    coordinator = Coordinator(stored, choose_revision(stored), Halt(), Progress())
    base, sample, threads = coordinator.next_run(), sampling.sample, []

    def slow_sample(*arguments):
        worker = threading.Thread(target=coordinator.on_epoch, args=(base.run, []), daemon=True)
        worker.start()
        worker.join(10)
        assert not worker.is_alive()
        threads.append(threading.current_thread())
        return sample(*arguments)

    monkeypatch.setattr(sampling, "sample", slow_sample)
    runs = [coordinator.next_run().run for _ in range(8)]
    assert len(set(runs)) == 8
    assert [thread is threading.current_thread() for thread in threads] == [True] + [False] * 7


def test_the_drivers_requests_grow_in_line_with_a_trials_runs():
    def requests(seeds):
        store, counts = MemoryStore(), Counter()
        stored = stored_in(store, sweep_on(TASK, 0, {"trials": 1, "prune": False}, seeds=[*range(seeds)]))

        def counted(name, request, key, *arguments):
            counts[name] += name != "write" or not key.startswith("runs/")  # those are a worker's
            return request(key, *arguments)

        for name in ("read", "write", "create", "read_range", "size", "delete", "entries"):
            setattr(store, name, partial(counted, name, getattr(store, name)))
        launch = ScheduledSearch(stored)
        while proposal := launch.next_run():
            launch.on_epoch(proposal[0], [1.0] * TASK.epochs, 1)
        assert launch.scheduler.trials[0].status == "completed"
        return counts.total()

    few, some, many = map(requests, (5, 15, 25))
    assert many - some == some - few
    assert many < 100


def test_a_search_is_an_optuna_study(store):
    searches = Searches(store)
    trials = searches.launch({"confirm": {"top": 1, "seeds": 1}})[:-1]
    study = drsweep.study("replay", store=store.url)
    best = max(trials, key=lambda trial: trial.scores.get("qwk", -math.inf))
    assert (study.best_trial.number, study.best_params) == (best.number, best.drawn["params"])
    assert [tuple(trial.intermediate_values.values()) for trial in study.trials] == [t.curve for t in trials]
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert set(optuna.importance.get_param_importances(study)) <= set(best.drawn["params"])


class TestBenchmark:
    def test_it_replays_any_shape_of_file_and_values_that_are_not_finite(self, tmp_path):
        random = np.random.default_rng(0)
        losses = random.random((2, 12, 7))
        losses[:, :3, 1], losses[:, 3:6, 4] = np.nan, -np.inf
        hyperparameters = np.stack(
            [random.random((2, 12)), np.ones((2, 12)), random.integers(3, size=(2, 12))], -1
        )
        np.savez(tmp_path / "curves.npz", hp=hyperparameters, valid_loss=losses)
        task = read_tasks(tmp_path / "curves.npz")[1]
        search = ScheduledSearch(stored_in(MemoryStore(), sweep_on(task, 0, {"prune": False})))
        trace = replay(task, search, workers=8, budget=100)
        assert (trace.trials, task.ranks[trace.seen[-1].config]) == (12, 1)
        assert Counter(trial.status for trial in search.scheduler.trials) == {"completed": 6, "diverged": 6}

    @pytest.mark.parametrize("ratio", [0.5, 1, 2])
    def test_the_speedup_is_against_the_best_peer(self, ratio):
        budgets = budgets_up_to(20)
        found = speedup(1 / (ratio * budgets), [3 / budgets, 1 / budgets], budgets)
        assert found == pytest.approx(ratio, rel=0.03)
