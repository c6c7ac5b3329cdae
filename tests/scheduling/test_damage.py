"""After any one file of a store is cut short or deleted, the next launch gives the same tables."""

import json
import re
import shutil

import pytest

from drsweep.store import open_store
from tests.sweeps import write_sweep

MLP = {"epochs": 1, "model": {"name": "mlp", "depth": 1, "width": 4}}
WIDTHS = [8, 16, 32]
SEARCHES = {
    "grid": {"axes": {"model.width": WIDTHS}, "confirm": {"top": 1, "seeds": 1}},
    "ablation": {"variants": {f"W{width}": {"model.width": width} for width in WIDTHS[:2]}},
    "ladder": {"studies": [{"axis": "model.width", "values": [8]}, {"axis": "model.depth", "values": [2]}]},
    "optuna": {"trials": 3, "axes": {"optimizer.lr": {"low": 1e-4, "high": 1e-2}}},
}


@pytest.fixture
def launch(drsweep, store, tmp_path):
    def launch(strategy, **keys):
        sweep = write_sweep(
            tmp_path, {"strategy": strategy, **SEARCHES[strategy]}, MLP, objective="auc", **keys
        )
        result = drsweep("launch", sweep, "--store", store, "--address", "inline")
        assert result.code == 0, result.err
        return result.err

    return launch


def table(drsweep, store, sweep="study"):
    result = drsweep("leaderboard", sweep, "--store", store, "--format", "json")
    assert result.code == 0, result.err
    kept = ("sweep", "trial", "rank", "status", "runs", "config", "val_auc")
    return [
        [[row[key] for key in kept], [each["label"] for each in row["tables"]]]
        for row in json.loads(result.out)
    ]


def one_file_of_each_kind(store, folders):
    """Each trial's record is a kind of its own, since its place among the others matters."""
    keys = [entry.key for folder in folders for entry in store.entries(folder)]
    return {re.sub(r"^runs/\w+(/\d+T[\w-]+)?|spare/trials/\d+|^leases/.*", "", key): key for key in keys}


def damage(store, key, how):
    store.delete(key) if how == "deleted" else store.write(key, store.read(key)[:-3])


def drop_spares(store):
    """As in a store of version 0.1.0."""
    for entry in store.entries("sweeps"):
        if "/spare/" in entry.key:
            store.delete(entry.key)


@pytest.mark.parametrize("how", ["truncated", "deleted"])
@pytest.mark.parametrize("strategy", SEARCHES)
def test_a_launch_mends_any_one_file(drsweep, launch, store, strategy, how):
    launch(strategy)
    before = table(drsweep, store)
    for kind in one_file_of_each_kind(store, ["sweeps", "runs", "leases"]):
        key = one_file_of_each_kind(store, ["sweeps", "runs", "leases"])[kind]  # a retrained run's files move
        damage(store, key, how)
        for command in (["status"], ["leaderboard", "study", "--test"], ["show", "study", "0"]):
            assert drsweep(*command, "--store", store).code == 0, (key, command)
        said = launch(strategy)
        assert table(drsweep, store) == before, key
        is_needed = key.endswith((".safetensors", ".parquet", "run.json"))
        is_record = key.startswith("sweeps") and key.endswith(".json") and "spare" not in key
        assert ("lost or damaged" in said) == (is_needed or is_record), (key, said)
        assert ("Nothing is left to train" in said) != is_needed, (key, said)


@pytest.mark.parametrize("strategy", SEARCHES)
def test_rows_keep_their_meaning_without_spare_copies(drsweep, launch, store, strategy):
    launch(strategy)
    before = table(drsweep, store)
    drop_spares(store)
    for key in one_file_of_each_kind(store, ["sweeps"]).values():
        drop_spares(store)
        store.delete(key)
        assert "Nothing is left to train" in launch(strategy), key
        assert table(drsweep, store) == before, key


def test_a_lost_revision_neither_forks_the_sweep_nor_gives_way_to_another(drsweep, launch, store):
    launch("ablation")
    launch("ablation", seeds=[1])
    shutil.copytree(store.root, store.root.with_name("copy"))
    shutil.rmtree(store.root / "sweeps/study/1")
    assert "Sweep study@2" in launch("ablation", seeds=[1])
    assert "Sweep study@3" in launch("ablation", seeds=[2])

    copy = open_store(str(store.root.with_name("copy")))
    drop_spares(copy)
    copy.delete("sweeps/study/2/sweep.json")
    refused = drsweep("leaderboard", "study", "--store", copy)
    assert (refused.code, "study/2/sweep.json is lost" in refused.err) == (1, True)
    assert table(drsweep, copy, "study@1")
    assert "damaged" in drsweep("status", "--store", copy).out


def test_a_run_that_another_sweep_finished_is_checked_before_it_is_reused(launch, store):
    launch("ablation")
    weights = next(entry.key for entry in store.entries("runs") if entry.key.endswith(".safetensors"))
    damage(store, weights, "truncated")
    assert "is trained again" in launch("ablation", name="other")
