"""Which revision a launch goes on with, and which of its runs it may keep."""

import json

import pytest
import timm
import torch

from drsweep.errors import InputError
from drsweep.plugins.loading import PLUGINS
from drsweep.store.keys import run_key
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision
from tests.sweeps import TINY_HUB, write_sweep

RESNET = {"name": "timm", "backbone": "test_resnet", "pretrained": False}


def runs_by_label(launch):
    (study,) = launch.coordinator.revision.state().studies
    return {row.label: launch.trials[row.trial].runs for row in study.rows}


def swap(first, second):
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)


@pytest.mark.parametrize("knows_its_rows", [True, False])
def test_swapped_weights_files_swap_the_rows_in_a_new_revision(begin, store, tmp_path, knows_its_rows):
    for seed, name in enumerate("ab"):
        torch.manual_seed(seed)
        torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / f"{name}.pth")
    variants = {name: {"model.pretrained": True, "model.weights": f"{name}.pth"} for name in "ab"}
    model = RESNET | {"mean": 0.5, "std": 0.5}
    sweep = {"strategy": "ablation", "variants": variants}, {"epochs": 1, "model": model}
    first = begin(*sweep).run()
    before, revision = runs_by_label(first), first.coordinator.revision
    if not knows_its_rows:
        revision.record.model_copy(update={"rows": None}).write(store, revision.key("sweep.json"))
    swap(tmp_path / "a.pth", tmp_path / "b.pth")
    second = begin(*sweep).run()
    assert (str(second.coordinator.revision), second.trained) == ("study@2", set())
    assert runs_by_label(second) == {"base": before["base"], "a": before["b"], "b": before["a"]}
    assert runs_by_label(first) == before
    swap(tmp_path / "a.pth", tmp_path / "b.pth")
    assert str(begin(*sweep).coordinator.revision) == "study@1"


def test_swapped_hub_files_start_a_new_revision(drsweep, store, tmp_path):
    for name, recipe in (("a", "none"), ("b", "graham")):
        (tmp_path / f"{name}.yaml").write_text(json.dumps(TINY_HUB | {"name": name, "recipe": recipe}))
    sweep = write_sweep(tmp_path, {"strategy": "grid", "axes": {"hub": ["a.yaml", "b.yaml"]}}, {"epochs": 1})

    def runs_by_hub():
        assert drsweep("launch", sweep, "--store", store, "--address", "inline").code == 0
        return {trial.config["hub"]: trial.runs for trial in find_revision(store, "study").trials()}

    before = runs_by_hub()
    for name, recipe in (("b", "none"), ("a", "graham")):
        (tmp_path / f"{name}.yaml").write_text(json.dumps(TINY_HUB | {"name": name, "recipe": recipe}))
    assert runs_by_hub() == {"a": before["b"], "b": before["a"]}


def test_a_bare_init_from_is_recorded_with_its_revision_and_cannot_drift(begin, store):
    begin(name="pre").run()
    (trial,) = begin(init_from="pre/0").run().trials
    assert trial.config["init_from"] == find_run(store, trial.runs[0]).config["init_from"] == "pre@1/0"

    begin(name="pre", seeds=[0, 1]).run()
    assert not begin(init_from="pre/0").run().trained  # another revision, but the same weights

    begin(name="pre", base={"epochs": 1}).run()
    with pytest.raises(InputError, match="meant pre@1/0 in study@1, and would now mean pre@3/0"):
        begin(init_from="pre/0")
    assert not begin(init_from="pre@1/0").run().trained
    assert begin(init_from="pre@3/0").run().trained
    assert not begin(init_from="pre/0").run().trained


TALKATIVE = """
from dataclasses import dataclass
from drsweep.models.cct import CCT
from drsweep.plugin import option, register

@register("talkative")
@dataclass(frozen=True)
class Talkative(CCT):
    verbose: bool = option(False, "Changes no number.", in_identity=False)
"""


def test_a_running_trial_takes_the_new_value_of_an_option_that_run_ids_leave_out(begin, tmp_path):
    (tmp_path / "talkative.py").write_text(TALKATIVE)
    before, after = (
        begin(
            base={"model": {"name": "talkative", "verbose": verbose}}, plugins=["talkative.py"]
        ).coordinator.next_run()
        for verbose in (True, False)
    )
    PLUGINS.activate([])
    assert (after.title, after.run) == (before.title, before.run)
    assert [spec.config["model"]["verbose"] for spec in (before, after)] == [True, False]


def as_if_released(store, launch, **provenance):
    revision = launch.coordinator.revision
    for trial in launch.trials:
        revision.save_trial(trial.model_copy(update={"drsweep": "0.1.0"}), with_spare=True)
        for run in filter(None, (find_run(store, run) for run in trial.runs)):
            old = run.provenance | {"drsweep": "0.1.0", **provenance}
            run.model_copy(update={"provenance": old}).write(store, run_key(run.id))


@pytest.mark.parametrize(("workers", "device", "is_touched"), [(1, "cpu", 0), (2, "A100", 0), (2, "cpu", 1)])
def test_released_runs_with_unsynchronised_batch_norm_are_trained_again(
    begin, store, notes, workers, device, is_touched
):
    sweep = {"strategy": "ablation", "variants": {"Normed": {"model": RESNET}}}, {"epochs": 1}
    first = begin(*sweep).run()
    as_if_released(store, first, workers=workers, device=device)
    before = first.trials
    second = begin(*sweep).run()
    assert second.trials[0].runs == before[0].runs
    assert (len(second.trained), second.coordinator.revision.record.revision) == (is_touched, 1 + is_touched)
    said = [note for note in notes if "batch norm" in note and f"trial 1 (runs {before[1].runs[0]})" in note]
    assert len(said) == is_touched
    assert first.trials == before
    assert find_run(store, before[1].runs[0])
    assert not begin(*sweep).run().trained


@pytest.mark.parametrize(("warmup", "is_touched"), [(0, False), (3, True)])
def test_a_released_search_that_pruned_inside_a_warm_up_starts_over(begin, store, notes, warmup, is_touched):
    search = {"strategy": "optuna", "trials": 2, "axes": {"optimizer.lr": [1e-3, 1e-2]}}
    base = {"epochs": 5, "schedule": {"name": "cosine", "warmup": warmup}}
    first = begin(search, base).run()
    pruned = first.trials[1].model_copy(update={"status": "pruned", "curve": (0, 0), "scores": {}})
    first.coordinator.revision.save_trial(pruned)
    as_if_released(store, first)
    assert (str(begin(search, base).coordinator.revision) == "study@2") == is_touched
    assert any("warm-up" in note for note in notes) == is_touched


def test_a_sweep_without_a_completed_trial_is_no_success(drsweep, store, tmp_path):
    sweep = write_sweep(tmp_path, base={"model": "lenet"})
    result = drsweep("launch", sweep, "--store", store, "--address", "inline")
    assert (result.code, "has no completed trial" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("limit", "state"), [({"max_time": 1e-9}, "out of time  0/3"), ({"trials": 2}, "finished  2/3")]
)
def test_a_grid_that_was_cut_short_says_so(drsweep, begin, store, limit, state):
    begin({"strategy": "grid", "axes": {"epochs": [1, 2, 3]}, **limit}).run()
    assert state in drsweep("status", "--store", store).out
