"""What a run stores, and what later runs go on from: partial weights, end states and checkpoints."""

import pytest
import safetensors.torch
import torch

from drsweep.models.base import Pretrained
from drsweep.models.libraries import Headless
from drsweep.runs import end_states, worker
from drsweep.runs.spec import Allocation
from drsweep.runs.weights import complete_weights
from drsweep.runs.worker import load_splits, new_trainer, train_alone
from drsweep.store import Damaged, MissingKey
from drsweep.store.runs import attempt_files, damaged_file, find_run
from tests.training.toys import finish

MLP = {"model": {"name": "mlp", "depth": 1, "width": 8}}


def run_of(launch, store):
    return find_run(store, launch.trials[0].runs[0])


def log_of(run, store):
    return store.read(run.file("log.txt")).decode()


def unbroken_weights(launch):
    spec = launch.coordinator.next_run()
    return finish(new_trainer(spec, load_splits(spec), torch.device("cpu"))).result().weights


@pytest.fixture
def pretrained(tmp_path):
    state = Headless(Pretrained("timm", "test_resnet")).network.state_dict()
    safetensors.torch.save_file(state, tmp_path / "fundus.safetensors")
    return {
        "name": "timm",
        "backbone": "test_resnet",
        "weights": "fundus.safetensors",
        "mean": [0.5] * 3,
        "std": [0.25] * 3,
    }


def test_a_run_stores_what_it_trained_and_exports_all(drsweep, begin, pretrained, store, tmp_path):
    base = {"model": pretrained | {"frozen": True}, "epochs": 1}
    expected = unbroken_weights(begin(base=base))
    run = run_of(begin(base=base).run(), store)
    assert complete_weights(store, run) == expected
    assert run.sizes["weights.safetensors"] < len(expected) / 50
    assert drsweep("export", "study", "--output", tmp_path / "model", "--store", store).code == 0
    assert (tmp_path / "model" / "model.safetensors").read_bytes() == expected

    (key,) = run.borrowed
    content = store.read(key)
    store.write(key, content[:-5000] + bytes(5000))
    with pytest.raises(Damaged, match=key):
        complete_weights(store, run)
    store.delete(key)
    assert damaged_file(store, run)
    with pytest.raises(MissingKey, match="frozen weights"):
        complete_weights(store, run)
    assert not begin(base=base).run().trained  # the launch stores the pretrained weights again
    assert complete_weights(store, run) == expected


def test_a_chain_of_init_from_borrows_from_each_file_that_holds_its_frozen_weights(begin, pretrained, store):
    def stage(name, source=None, **model):
        keys = {"base": {"model": pretrained | model, "epochs": 1}, "name": name}
        keys |= {"init_from": f"{source}/0"} if source else {}
        expected = unbroken_weights(begin(**keys))
        run = run_of(begin(**keys).run(), store)
        assert complete_weights(store, run) == expected
        return run

    blocks = stage("blocks", unfreeze=1)
    head = stage("head", "blocks", frozen=True)
    assert head.borrowed == (*blocks.borrowed, blocks.file("weights.safetensors"))
    assert head.sizes["weights.safetensors"] < blocks.sizes["weights.safetensors"] / 10
    assert stage("adapters", lora=2).borrowed == blocks.borrowed
    assert stage("everything", "head").borrowed == ()


def test_raising_epochs_trains_only_the_new_ones(begin, store):
    expected = unbroken_weights(begin(base=MLP | {"epochs": 5}))
    shorter = run_of(begin(base=MLP).run(), store)
    longer = run_of(begin(base=MLP | {"epochs": 5}).run(), store)
    assert f"going on from the finished run {shorter.id} after epoch 3" in log_of(longer, store)
    assert (complete_weights(store, longer), longer.epochs) == (expected, 5)
    assert [longer.id in entry.key for entry in store.entries("end-states")] == [True]
    for other in (
        {"base": MLP | {"epochs": 6}, "seeds": [1]},
        {"base": MLP | {"epochs": 6, "batch_size": 12}},
    ):
        assert "going on" not in log_of(run_of(begin(**other).run(), store), store)


def test_no_end_state_is_kept_that_is_useless_or_too_large(begin, store, monkeypatch):
    begin(base=MLP | {"schedule": "cosine"}).run()
    monkeypatch.setattr(end_states, "_ALWAYS_KEPT_BYTES", 10_000)
    monkeypatch.setattr(end_states, "_BYTES_KEPT_PER_SECOND", 0)
    begin(base=MLP).run()
    assert not store.entries("end-states")


def test_a_halt_in_the_first_epoch_saves_at_once_and_loses_no_step(begin, store, monkeypatch):
    base = {"model": "cct", "batch_size": 16, "epochs": 1, "augment": {"flips": True}}
    monkeypatch.setattr(worker, "_SECONDS_BETWEEN_PAUSES", 1e-9)  # as if each step were slow
    spec, answers = begin(base=base).coordinator.next_run(), [True, False]
    assert train_alone(spec, Allocation(1, 1, 0, 1), lambda run, curve: answers.pop(0)).kind == "stopped"
    assert attempt_files(store, spec.run, "checkpoint.pt")
    expected = unbroken_weights(begin(base=base))
    run = run_of(begin(base=base).run(), store)
    assert "after epoch 0 and 2 steps" in log_of(run, store)
    assert complete_weights(store, run) == expected
