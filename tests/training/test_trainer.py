# ruff: noqa: NPY002

import random
import subprocess
import sys
from dataclasses import asdict, replace
from unittest.mock import Mock

import numpy as np
import pytest
import safetensors.torch
import torch

from drsweep.classes import Classes
from drsweep.store.runs import EpochRecord
from drsweep.training import inference
from drsweep.training.trainer import Diverged, Infeasible
from tests.training.toys import (
    CPU,
    FAMILIES,
    configured,
    finish,
    losses,
    own_trainer,
    toy_data,
    trained,
    trainer,
)

OPTIMIZERS = ["adam", "adamw", "nadam", "adamax", "sgd", "rmsprop"]
EVERYTHING_RANDOM = {
    "model": "cct",
    "augment": {"flips": True, "rotation": 30, "crop": 0.2, "jitter": 0.2},
    "oversample": True,
    "train_fraction": 0.7,
}


def numbers(run):
    return [replace(epoch, seconds=0) for epoch in run.history], run.result().weights


def test_a_seed_repeats_a_run_and_leaves_the_global_generator_alone():
    first = numbers(trained(**EVERYTHING_RANDOM))
    before = torch.manual_seed(123).get_state()
    assert numbers(trained(**EVERYTHING_RANDOM)) == first
    assert torch.equal(torch.get_rng_state(), before)
    assert numbers(trained(seed=1, **EVERYTHING_RANDOM)) != first


@pytest.mark.parametrize(
    "options",
    [
        *({"optimizer": name} for name in OPTIMIZERS),
        EVERYTHING_RANDOM,
        {"model": FAMILIES["hybrid_attention"], "loss": "regression"},
        {"model": FAMILIES["rbf_svm"], "loss": "hinge"},
        {"schedule": {"name": "plateau", "patience": 1, "threshold": 0.9}},
    ],
    ids=str,
)
def test_a_restored_run_ends_as_an_unbroken_one(options):
    unbroken, restored = trainer(epochs=4, **options), trainer(epochs=4, **options)
    for _ in range(2):
        unbroken.run_epoch()
    restored.restore(unbroken.checkpoint())
    unbroken.result()  # looking at it midway must not disturb the run
    assert numbers(finish(restored)) == numbers(finish(unbroken))
    assert restored.result().best_epoch == unbroken.result().best_epoch


def test_a_damaged_checkpoint_is_refused_and_changes_nothing():
    whole, run = trained().checkpoint(), trainer()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        with pytest.raises(ValueError, match="damaged"):
            run.restore(damaged)
    assert numbers(finish(run)) == numbers(trained())


@pytest.mark.parametrize(("objective", "best"), [("qwk", max), ("f1", max), ("fnr", min)])
@pytest.mark.parametrize("loss", ["cross_entropy", "regression"])
def test_the_result_is_the_best_validation_epochs(objective, best, loss):
    data = toy_data()
    data = replace(data, test=data.val)
    run = trained(data, objective=objective, epochs=8, loss=loss, optimizer={"name": "adam", "lr": 0.01})
    epoch, result = best(run.history, key=lambda epoch: epoch.val[objective]), run.result()
    assert result.best_epoch == epoch.number < 8
    assert epoch.val.items() <= result.val_scores.items()
    assert np.array_equal(result.test.probabilities, result.val.probabilities)
    assert result.test_scores == result.val_scores
    assert (result.thresholds is None) == (loss == "cross_entropy")
    assert (result.val.predicted.dtype, result.val.probabilities.dtype) == (np.int64, np.float32)


def test_the_test_labels_change_nothing_but_the_test_scores():
    data = toy_data()
    relabelled = replace(data, test=replace(data.test, labels=4 - data.test.labels))
    one, other = (trained(each, loss="regression") for each in (data, relabelled))
    assert numbers(one) == numbers(other)
    assert np.array_equal(one.result().test.predicted, other.result().test.predicted)


def test_a_hub_may_lack_test_photos_and_an_order_of_classes():
    data = replace(toy_data(test=0), classes=Classes(tuple("abcde"), graded=0))
    run = trained(data, objective="accuracy")
    assert set(run.history[0].val) == {"accuracy", "auc"}
    assert set(run.result().test_scores.values()) == {None}


def test_an_epoch_is_what_the_store_records():
    run = trained()
    assert EpochRecord(**asdict(run.history[0])).model_dump() == asdict(run.history[0])
    assert (sum(run.history[0].predicted), run.cost.steps) == (11, 8)


def test_early_stopping_counts_from_the_best_epoch():
    run = trained(epochs=50, early_stopping=3)
    assert len(run.history) == run.result().best_epoch + 3


@pytest.mark.parametrize("loss", ["cross_entropy", {"name": "dr_focal", "l2": 0.01}])
def test_accumulated_gradients_are_the_whole_batchs(loss):
    options = {"loss": loss, "class_weights": [1, 2, 3, 4, 5], "optimizer": {"name": "sgd", "lr": 0.05}}
    whole, in_pieces = trained(**options), trained(micro_batch=3, **options)
    assert losses(in_pieces) == pytest.approx(losses(whole), rel=1e-5)
    assert in_pieces.history[1].gradient_norm == pytest.approx(whole.history[1].gradient_norm, rel=1e-4)


@pytest.mark.parametrize("options", [{"batch_size": 12}, {"batch_size": 5, "micro_batch": 1}])
def test_batch_norm_survives_a_single_photo_on_a_map_of_one_pixel(options):
    run = trained(model=FAMILIES["timm"], epochs=1, **options)
    assert np.isfinite(run.result().val.probabilities).all()


def test_the_head_has_its_own_learning_rate():
    def moved(**model):
        options = {"model": FAMILIES["csra"] | model, "epochs": 1, "batch_size": 25}
        run = trained(optimizer={"name": "adam", "lr": 1e-4}, **options)
        still = trained(optimizer={"name": "adam", "lr": 1e-30}, **options | {"model": FAMILIES["csra"]})
        after, before = (safetensors.torch.load(each.result().weights) for each in (run, still))
        names = ("backbone.network.patch_embed.proj.weight", "head.directions")
        return [(after[name] - before[name]).abs().max().item() for name in names]

    # Adam's first step moves a weight by the rate itself.
    assert moved(head_lr=0.01) == pytest.approx([1e-4, 0.01], rel=0.01)
    assert moved(frozen=True) == pytest.approx([0, 1e-4], rel=0.01)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_as_on_a_gpu_stays_close_to_float32(dtype, monkeypatch):
    options = {"model": FAMILIES["mlp"], "optimizer": {"name": "sgd", "lr": 0.01}}
    full = trained(**options)
    assert full.result().precision == "float32"
    monkeypatch.setattr(inference, "compute_dtype", lambda config, device: dtype)
    mixed = trainer(**options)
    mixed.run_epoch()
    resumed = trainer(**options)
    resumed.restore(mixed.checkpoint())
    assert losses(finish(resumed)) == losses(finish(mixed)) != losses(full)
    assert losses(mixed) == pytest.approx(losses(full), rel=0.02)
    assert f"torch.{mixed.result().precision}" == str(dtype)


def test_a_loss_that_is_not_finite_ends_the_run():
    with pytest.raises(Diverged, match="not finite in epoch 1"):
        trained(optimizer={"name": "sgd", "lr": 1e20})


def test_a_model_that_cannot_run_is_infeasible_but_lack_of_memory_is_not():
    def start(make):
        own_trainer(lambda task: make())

    with pytest.raises(Infeasible, match='model "lenet" at 8 px: it needs an image_size of 16'):
        trainer(image_size=8)
    with pytest.raises(Infeasible, match=r"returns shape \(1, 768\)"):
        start(torch.nn.Flatten)
    with pytest.raises(RuntimeError, match="allocate memory"):
        start(lambda: torch.empty(1 << 58))
    for message in ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "GET was unable to find an engine"):
        with pytest.raises(RuntimeError, match=message):
            start(Mock(side_effect=RuntimeError(message)))


def test_options_that_do_not_go_with_the_classes_are_named():
    with_ungradable = Classes(("a", "b", "ungradable"), graded=2)
    with pytest.raises(ValueError, match="these are not: ungradable"):
        configured(loss="regression").check(with_ungradable)
    with pytest.raises(ValueError, match="2 numbers for 3 classes"):
        configured(class_weights=[1, 2]).check(with_ungradable)


def test_a_cct_run_imports_nothing_slow_that_it_does_not_need():
    program = (
        "import sys; from tests.training.toys import trained; trained(model='cct').result();"
        "print(*{'timm', 'torchvision', 'sklearn', 'ray'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == []


class DrawsEverywhere(torch.nn.Linear):
    def __init__(self, task):
        super().__init__(3 * task.image_size**2, task.outputs)
        self.bias.data += random.random() * torch.from_numpy(np.random.rand(task.outputs))

    def forward(self, photos):
        scale = random.random() + np.random.rand() if self.training else 1
        return super().forward(scale * photos.flatten(1))


def test_a_model_that_draws_from_pythons_and_numpys_generators_repeats_also_after_a_resume():
    unbroken = own_trainer(DrawsEverywhere)
    unbroken.run_epoch()
    checkpoint, expected = unbroken.checkpoint(), numbers(finish(unbroken))
    random.seed(1)
    np.random.seed(1)
    resumed = own_trainer(DrawsEverywhere)
    resumed.restore(checkpoint)
    assert numbers(finish(resumed)) == numbers(finish(own_trainer(DrawsEverywhere))) == expected
    assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())
    assert numbers(finish(own_trainer(DrawsEverywhere, seed=1))) != expected


def test_predict_gives_a_regressions_validation_photos_their_stored_answers():
    data = toy_data(val=40)
    result = trained(data, loss="regression").result()
    predictor = inference.Predictor(configured(loss="regression"), 5, result.weights, result.thresholds, CPU)
    answers = predictor.answer(data.val.images)
    assert answers.predicted.tolist() == result.val.predicted.tolist()
    assert answers.probabilities == pytest.approx(result.val.probabilities, abs=1e-4)
    assert predictor.answer(data.val.images[:0]).probabilities.shape == (0, 5)
