"""What gets trained, reused, pruned and tried again. Real training and a real store, without Tune."""

from dataclasses import replace

import pytest

from drsweep.backends.ray.capacity import NodeGroup, allocate
from drsweep.config.sweep_file import Resources
from drsweep.errors import InputError
from drsweep.plugins.loading import PLUGINS
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.runs import worker
from drsweep.runs.failures import crash
from drsweep.runs.spec import Allocation, Outcome
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import attempt_files, find_run
from drsweep.store.sweeps import find_revision

GRID = {"strategy": "grid", "axes": {"model.kernel": [1, 2]}}
SEARCH = {
    "strategy": "optuna",
    "trials": 6,
    "axes": {"optimizer.lr": {"low": 1e-5, "high": 1e-2, "log": True}},
}


def statuses(launch):
    return [trial.status for trial in launch.trials]


def test_a_run_keeps_its_best_epoch_its_predictions_and_no_checkpoint(begin, store):
    (trial,) = begin().run().trials
    run = find_run(store, trial.runs[0])
    assert trial.scores["qwk"] == run.val["qwk"] == max(trial.curve) == trial.curve[run.best_epoch - 1]
    val = read_predictions(store, run, "val")
    assert (val.predicted == val.label).mean() == pytest.approx(run.val["accuracy"])
    names = {entry.key.rpartition("/")[2] for entry in store.entries(f"runs/{run.id}")}
    assert names == {"run.json", "history.json", "log.txt", "predictions.parquet", "weights.safetensors"}


def test_launching_again_trains_only_what_is_new(begin):
    first = begin(SEARCH | {"trials": 2, "prune": False}).run().trials
    assert not begin(SEARCH | {"trials": 2, "prune": False}, resources={"cpus": 2}).run().trained
    more = begin(SEARCH | {"trials": 3, "prune": False}).run()
    assert (str(more.coordinator.revision), more.trials[:2]) == ("study@1", first)
    assert more.trained == set(more.trials[2].runs)


def test_a_changed_sweep_is_a_new_revision_that_reuses_runs_and_leaves_the_old_whole(begin, store):
    first = begin(GRID).run()
    before = first.trials
    second = begin(GRID, seeds=[0, 1]).run()
    assert second.trained == {trial.runs[1] for trial in second.trials}
    assert (str(find_revision(store, "study")), first.trials) == ("study@2", before)
    assert not begin(GRID).run().trained
    assert str(find_revision(store, "study")) == "study@1"


def test_another_objective_is_another_run(begin):
    assert begin().run().trained.isdisjoint(begin(objective="accuracy").run().trained)


def test_a_halted_run_goes_on_from_its_checkpoint(begin, store):
    halted = begin(GRID).run(halt_after=2)
    (run,) = halted.trained
    assert (statuses(halted), halted.coordinator.revision.state().phase) == (["running"], "stopped")
    resumed = begin(GRID).run()
    assert [epoch for each, epoch in resumed.epochs if each == run] == [
        2,
        3,
    ]  # it reports where it stands first
    assert statuses(resumed) == ["completed", "completed"]


def test_a_damaged_checkpoint_costs_time_and_nothing_else(begin, store):
    (run,) = begin().run(halt_after=2).trained
    store.write(attempt_files(store, run, "checkpoint.pt")[0], b"half of it")
    assert begin().run().epochs == [(run, 1), (run, 2), (run, 3)]


def test_pruned_trials_get_no_other_seeds_and_are_no_result_for_another_sweep(begin, store):
    launch = begin(SEARCH, {"epochs": 6}, seeds=[0, 1], objective="auc").run()
    pruned = [trial for trial in launch.trials if trial.status == "pruned"]
    assert pruned
    assert launch.trials[0].status == "completed"
    assert {trial.multiply_adds for trial in pruned} == {launch.trials[0].scores["multiply_adds"]}
    assert all(find_run(store, t.runs[0]) is None and t.runs[1] not in launch.trained for t in pruned)
    config = {key: value for key, value in pruned[0].config.items() if key != "hub"}
    other = begin(base=config, name="other", objective="auc").run()
    assert other.epochs[0] == (pruned[0].runs[0], len(pruned[0].curve))
    assert find_run(store, pruned[0].runs[0]).epochs == 6


def test_finalists_are_confirmed_once_the_search_is_over(begin):
    begin(GRID).run()
    confirmed = begin(GRID | {"confirm": {"top": 1, "seeds": 2}}).run()
    leader = max(confirmed.trials[:2], key=lambda trial: trial.scores["qwk"])
    assert (confirmed.trials[2].confirms, confirmed.trained) == (leader.number, set(confirmed.trials[2].runs))
    assert confirmed.coordinator.revision.state().studies[0].kind == "confirmation"


def test_other_test_labels_change_no_pick_and_no_rank(begin, store, monkeypatch):
    studies = [{"axis": "optimizer.lr", "values": [1e-4, 1e-2]}, {"axis": "model.kernel", "values": [1, 2]}]

    def picks_ranks_and_test_scores(name):
        launch = begin({"strategy": "ladder", "studies": studies}, objective="auc", name=name).run()
        board = build_leaderboard([launch.coordinator.revision], test=True)
        decided = [table.pick.trial.config for table in board.tables], [e.trial.number for e in board.entries]
        return decided, [entry.mean("test", "auc") for entry in board.entries]

    def with_other_test_labels(spec, load=worker.load_splits):
        splits = load(spec)
        return splits | {"test": replace(splits["test"], labels=4 - splits["test"].labels)}

    decided, scores = picks_ranks_and_test_scores("true")
    for entry in store.entries("runs"):
        store.delete(entry.key)
    monkeypatch.setattr(worker, "load_splits", with_other_test_labels)
    decided_again, other_scores = picks_ranks_and_test_scores("relabelled")
    assert decided_again == decided
    assert other_scores != scores


def test_time_spent_counts_over_all_launches(begin):
    revision = begin(SEARCH | {"trials": 1}).run().coordinator.revision
    assert revision.state().seconds > 0
    revision.save_state(revision.state().model_copy(update={"seconds": 3600}))
    assert len(begin(SEARCH | {"trials": 2, "max_time": "1h"}).run().trials) == 1
    assert (revision.state().phase, revision.state().seconds > 3600) == ("out of time", True)
    assert len(begin(SEARCH | {"trials": 2, "max_time": "2h"}).run().trials) == 2
    assert revision.state().phase == "finished"


def test_a_trial_that_diverges_or_cannot_be_built_does_not_end_the_sweep(begin):
    variants = {
        "diverges": {"optimizer": {"name": "sgd", "lr": 100}, "loss": "regression", "epochs": 20},
        "too small a photo": {"model": "lenet"},
    }
    launch = begin({"strategy": "ablation", "variants": variants}).run()
    assert statuses(launch) == ["completed", "diverged", "infeasible"]
    assert not begin({"strategy": "ablation", "variants": variants}).run().trained


def test_a_lost_worker_is_replaced_and_a_failed_trial_is_tried_at_the_next_launch(begin):
    launch = begin()
    for _ in range(3):
        assert statuses(launch) != ["failed"]
        launch.coordinator.on_end(launch.coordinator.next_run().run, Outcome("lost", "The node died."))
    assert (statuses(launch), launch.trials[0].reason) == (["failed"], "The node died.")
    assert launch.coordinator.next_run() is None
    assert statuses(begin().run()) == ["completed"]


def test_two_sweeps_that_train_one_run_at_once_leave_one_record(begin, store):
    slow, quick = begin(name="slow"), begin(name="quick")
    hear = slow.coordinator.on_epoch
    slow.coordinator.on_epoch = lambda run, curve: bool(len(curve) != 2 or quick.run()) and hear(run, curve)
    slow.run()
    (run,) = slow.trained & quick.trained
    assert statuses(slow) == statuses(quick) == ["completed"]
    assert attempt_files(store, run, "weights.safetensors") == [
        find_run(store, run).file("weights.safetensors")
    ]


def test_lack_of_memory_is_not_tried_again_and_says_what_to_change():
    outcome = crash("Traceback\ntorch.OutOfMemoryError: CUDA out of memory.", worker_died=True)
    assert outcome.kind == "failed"
    assert "micro_batch" in outcome.reason.splitlines()[0]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (Resources(), Allocation(1, 1, 1, 8)),
        (Resources(workers=3), Allocation(3, 1, 1, 2)),
        (Resources(gpus=0.3), Allocation(1, 1, 0.3, 24)),
        (Resources(gpus=0.1, cpus=4), Allocation(1, 4, 0.1, 8)),
        (Resources(gpus=0, parallel=30), Allocation(1, 1, 0, 30)),
    ],
)
def test_runs_are_packed_node_by_node(wanted, expected):
    assert allocate(wanted, [NodeGroup(1, cpus=4, gpus=0), NodeGroup(2, cpus=16, gpus=4)]) == expected


@pytest.mark.parametrize("wanted", [Resources(workers=5), Resources(gpus=1), Resources(cpus=3)])
def test_what_can_never_fit_is_refused_but_a_smoke_test_shrinks(wanted):
    nodes = [NodeGroup(2, cpus=2, gpus=0)]
    with pytest.raises(InputError, match="--set resources"):
        allocate(wanted, nodes)
    assert allocate(wanted, nodes, shrink=True).workers == min(wanted.workers, 4)


def test_naming_the_same_weights_another_way_keeps_the_trials_and_their_table(begin):
    begin(name="first").run()
    search = {"strategy": "ablation", "axes": {"epochs": [1]}}
    before = begin(search, {"init_from": "first/0"}).run()
    studies = before.coordinator.revision.state().studies
    again = begin(search, {"init_from": "first@1/0"}).run()
    assert (str(again.coordinator.revision), len(again.trials)) == ("study@1", 2)
    assert again.coordinator.revision.state().studies == studies


LIST_PLUGIN = """
from dataclasses import dataclass
from drsweep.models.cct import CCT
from drsweep.plugin import register

@register("listed")
@dataclass(frozen=True)
class Listed(CCT):
    widths: list[int] | None = None
"""


def test_a_plugins_option_may_be_a_list(begin, tmp_path):
    (tmp_path / "listed.py").write_text(LIST_PLUGIN)
    launch = begin(base={"model": {"name": "listed", "widths": [4, 8]}}, plugins=["listed.py"]).run()
    PLUGINS.activate([])
    assert statuses(launch) == ["completed"]
