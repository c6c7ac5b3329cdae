"""The options of fine-tuning, each against a reference or an invariant."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from timm.data.mixup import mixup_target
from timm.loss import SoftTargetCrossEntropy
from timm.optim import list_optimizers, param_groups_layer_decay
from torch import nn
from torch.nn import functional

from drsweep.config.parse import OptionError, parse
from drsweep.models import Task
from drsweep.training import batches, inference, precision, stored_features
from drsweep.training.augment import Augment, oriented
from drsweep.training.batches import as_input
from drsweep.training.data import Sampler
from drsweep.training.losses import CrossEntropy
from drsweep.training.mixing import draw_mix
from drsweep.training.optimizers import Optimizer, parameter_groups
from drsweep.training.trainer import NotReproduced, Trainer
from tests.training.test_trainer import EVERYTHING_RANDOM, DrawsEverywhere, numbers
from tests.training.test_verification import Plain
from tests.training.toys import (
    CPU,
    FAMILIES,
    RECIPE,
    TINY_VIT,
    DeeplySupervised,
    configured,
    finish,
    losses,
    own_trainer,
    toy_data,
    trained,
    trainer,
)

PLAIN_SGD = {"name": "sgd", "lr": 0.1, "momentum": 0}
LAST_BLOCK = {"name": "timm", **TINY_VIT, "unfreeze": 1}


def weights_of(run):
    return torch.cat([weight.detach().flatten() for weight in run._network.whole.parameters()])


def test_layer_decay_gives_each_weight_of_a_vit_the_rate_that_timm_gives_it():
    network = configured(model={"name": "timm", **TINY_VIT}).model.build(Task(5, 32))
    groups = parameter_groups(parse(Optimizer, {"name": "sgd", "lr": 1, "layer_decay": 0.65}), network, None)
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    theirs = timm.create_model("test_vit")
    scales = {
        w: group["lr_scale"]
        for group in param_groups_layer_decay(theirs, layer_decay=0.65)
        for w in group["params"]
    }
    expected = {name: scales[weight] for name, weight in theirs.named_parameters()}
    for name, weight in network.backbone.network.named_parameters():
        assert rates[weight] == pytest.approx(expected[name]), name
    assert {rates[weight] for weight in network.head.parameters()} == {1}
    assert len(set(rates.values())) == len(theirs.blocks) + 2


@pytest.mark.parametrize(("limit", "moved"), [(1e-3, lambda norm: 1e-3), (1e3, lambda norm: norm)])
def test_a_clipped_step_moves_the_weights_by_the_rate_times_the_limit(limit, moved):
    run = trainer(grad_clip=limit, optimizer=PLAIN_SGD | {"lr": 10}, batch_size=25, micro_batch=4)
    before, norm = weights_of(run), run.run_epoch().gradient_norm
    assert 1e-3 < norm < 1e3
    assert (weights_of(run) - before).norm().item() == pytest.approx(10 * moved(norm), rel=1e-3)


def test_the_moving_average_is_pandas_of_the_weights_and_statistics_and_leaves_training_alone():
    options = {"model": FAMILIES["hybrid_attention"], "epochs": 1, "batch_size": 5}
    plain, averaged, seen = trainer(**options), trained(ema=0.7, **options), []
    while plain.steps_left:
        plain.train(1)
        state = {name: value for name, value in plain._network.state().items() if value.is_floating_point()}
        seen.append(torch.cat([value.flatten() for value in state.values()]).numpy())
    result = averaged.result()
    stored = safetensors.torch.load(result.weights)
    expected = pd.DataFrame(np.array(seen)).ewm(alpha=0.3).mean().to_numpy()[-1]
    np.testing.assert_allclose(torch.cat([stored[name].flatten() for name in state]), expected, atol=1e-6)
    assert weights_of(averaged).equal(weights_of(plain))
    averaged.verify(result)  # the stored average is also what was scored


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_a_mixed_batch_has_timms_loss_and_labels_that_match_its_pixels(kind):
    seen = []

    class Watched(Plain):
        def forward(self, photos):
            seen.append((photos, super().forward(photos)))
            return seen[-1][1]

    run = own_trainer(Watched, augment={kind: 4}, batch_size=25, epochs=1)
    run.train(1)
    (photos, outputs), data = seen[-1], toy_data()
    (rows,) = Sampler(run.config, data, 0).batches(1)
    own, labels = (
        as_input(torch.from_numpy(data.train.images[rows])),
        torch.from_numpy(data.train.labels[rows]),
    )
    gap = own - own.flip(0)
    is_own = ((photos - own.flip(0)) * gap).sum((0, 1)) / gap.square().sum((0, 1))  # for each pixel
    share = is_own.mean().item()
    assert 0.05 < share < 0.99
    assert (is_own.std() > 0.05) == (kind == "cutmix")
    expected = SoftTargetCrossEntropy()(outputs, mixup_target(labels, 5, share))
    assert run.run_epoch().loss == pytest.approx(expected.item(), rel=1e-5)


def test_mixup_and_cutmix_take_turns_and_draw_their_shares_from_beta():
    mixes = [draw_mix(Augment(mixup=0.4, cutmix=1), 32, [key]) for key in range(1000)]
    shares = [mix.share for mix in mixes if mix.box is None]
    assert len(shares) == pytest.approx(500, abs=50)
    assert (np.mean(shares), np.var(shares)) == pytest.approx((0.5, 1 / (4 * 1.8)), rel=0.1)


@pytest.mark.parametrize("loss", ["corn", "coral", {"name": "kappa", "cross_entropy": 0.1}], ids=str)
def test_the_whole_recipe_gives_the_same_run_in_smaller_passes(loss):
    whole, in_passes = (trained(**RECIPE, loss=loss, micro_batch=size) for size in (None, 3))
    assert losses(in_passes) == pytest.approx(losses(whole), rel=1e-4)
    torch.testing.assert_close(weights_of(in_passes), weights_of(whole))


def test_the_rehearsal_for_a_batch_loss_gives_the_real_outputs_and_leaves_no_trace():
    recorded = []

    class Noisy(nn.Sequential):
        def __init__(self, task):
            super().__init__(nn.Flatten(), nn.BatchNorm1d(768), nn.Dropout(0.5), nn.Linear(768, task.outputs))

        def forward(self, photos):
            recorded.append(super().forward(photos))
            return recorded[-1]

    run = own_trainer(Noisy, loss="kappa", batch_size=25, micro_batch=9)
    run.train(1)
    rehearsed, real = torch.cat(recorded[-6:-3]), torch.cat(recorded[-3:])
    assert (rehearsed.requires_grad, real.requires_grad, rehearsed.equal(real)) == (False, True, True)
    assert run._network.whole[1].num_batches_tracked == 3


@pytest.mark.parametrize("loss", ["corn", "coral", "kappa"])
def test_an_ordinal_loss_learns_and_its_stored_weights_answer_alike(loss):
    data = toy_data(train=100, val=50)
    run = trained(
        data, loss=loss, epochs=8, model={"name": "mlp", "depth": 1, "width": 16, "activation": "relu"}
    )
    result = run.result()
    assert result.val_scores["qwk"] > 0.7
    predictor = inference.Predictor(run.config, 5, result.weights, None, CPU)
    assert predictor.answer(data.val.images).predicted.tolist() == result.val.predicted.tolist()
    if loss == "coral":
        assert not safetensors.torch.load(result.weights)["loss_offsets"].equal(
            run.config.loss.output_biases(5)
        )


def test_the_validation_loss_is_that_of_the_scored_outputs():
    run = trained(ema=0.5, class_weights=[1, 2, 3, 4, 5])
    result, labels = run.result(), torch.from_numpy(toy_data().val.labels)
    expected = functional.cross_entropy(torch.from_numpy(result.val.outputs), labels)
    assert run.history[result.best_epoch - 1].val_loss == pytest.approx(expected.item())


def small_convolution(task):
    return nn.Sequential(nn.Conv2d(3, 4, 3, stride=7), nn.Flatten(), nn.Linear(16, task.outputs))


@pytest.mark.filterwarnings("ignore:.*opt_einsum")
@torch.compiler.set_stance("force_eager")  # Kron would spend half a minute compiling
def test_every_optimizer_of_timm_trains_and_resumes_or_is_refused_at_once():
    refused = []
    for kind in [*list_optimizers(), "lookahead_adamw"]:
        options = {"optimizer": {"name": "timm", "kind": kind}, "batch_size": 5, "epochs": 1}
        try:
            unbroken, resumed = (own_trainer(small_convolution, **options) for _ in range(2))
        except OptionError:
            refused.append(kind)
            continue
        before = weights_of(unbroken)
        unbroken.train(3)
        resumed.restore(unbroken.checkpoint())
        for run in (unbroken, resumed):
            run.train(2)
        assert weights_of(resumed).equal(weights_of(unbroken)), kind
        assert not weights_of(unbroken).equal(before), kind
    assert [kind for kind in refused if not kind.startswith(("fused", "bnb"))] == ["adahessian"]
    with pytest.raises(OptionError, match='optimizer "timm" has no option "kinds"'):
        configured(optimizer={"name": "timm", "kinds": "lion"})


def test_lions_first_step_moves_each_weight_by_the_rate():
    run = own_trainer(small_convolution, optimizer={"name": "timm", "kind": "lion", "lr": 0.01})
    before = weights_of(run)
    run.train(1)
    assert (weights_of(run) - before).abs().tolist() == pytest.approx([0.01] * len(before), rel=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: trainer(**RECIPE | EVERYTHING_RANDOM | {"loss": "kappa", "micro_batch": 3}),
        lambda: trainer(**RECIPE | {"model": FAMILIES["hybrid_attention"], "loss": "coral"}),
        lambda: trainer(model=LAST_BLOCK, image_size=32, epochs=4, ema=0.9, augment={"flips": True}),
        lambda: trainer(
            **RECIPE, model={"name": "timm", **TINY_VIT, "lora": 2, "drop_path": 0.3}, micro_batch=5
        ),
        lambda: own_trainer(DrawsEverywhere),
    ],
)
def test_a_run_that_is_restored_after_any_step_ends_as_an_unbroken_one(make):
    run = make()
    while len(run.history) < 2:
        run.train(2) if run.steps_left else run.run_epoch()
        checkpoint, run = run.checkpoint(), make()
        run.restore(checkpoint)
    assert numbers(finish(run)) == numbers(finish(make()))


@pytest.mark.parametrize(
    ("schedule", "is_the_same"),
    [
        ({"name": "constant", "warmup": 3}, True),
        ({"name": "plateau", "patience": 1, "threshold": 0.9}, True),
        ({"name": "cosine", "warmup": 1}, False),
    ],
)
def test_a_longer_run_goes_on_from_a_finished_one_if_that_is_the_same_run(schedule, is_the_same):
    options = RECIPE | {"schedule": schedule}
    shorter, longer = trained(**options, epochs=2), trainer(**options, epochs=4)
    assert (shorter.end_state() is not None) == is_the_same
    if is_the_same:
        longer.extend(shorter.end_state(), shorter.result().weights)
        assert numbers(longer) == numbers(shorter)
        assert numbers(finish(longer)) == numbers(trained(**options, epochs=4))


def test_an_end_state_is_refused_by_a_run_whose_rates_would_have_differed():
    shorter, longer = trained(), trainer(epochs=4, schedule="cosine")
    with pytest.raises(ValueError, match="other learning rates"):
        longer.extend(shorter.end_state(), shorter.result().weights)


def test_flips_and_quarter_turns_reach_each_of_their_orientations_equally_often():
    photo = torch.rand(1, 3, 4, 4)
    turned = [photo.rot90(turns, (2, 3)) for turns in range(4)]
    for augment, expected in [
        (Augment(quarter_turns=True), turned),
        (Augment(flips=True, quarter_turns=True), [*turned, *(each.flip(3) for each in turned)]),
    ]:
        torch.manual_seed(0)
        changed = augment.apply(photo.expand(4000, -1, -1, -1))
        shares = [(changed == each).flatten(1).all(1).float().mean().item() for each in expected]
        assert shares == pytest.approx([1 / len(expected)] * len(expected), abs=0.025)
        assert all(
            any(oriented(photo, code).equal(each) for code in augment.orientations) for each in expected
        )


@pytest.mark.parametrize("model", [LAST_BLOCK, FAMILIES["timm"] | {"frozen": True}], ids=str)
def test_a_frozen_front_sees_each_photo_once_in_each_orientation_and_changes_no_number(model, monkeypatch):
    options = {"model": model, "image_size": 32, "epochs": 8, "optimizer": PLAIN_SGD | {"lr": 0.01}}
    options |= {"augment": {"flips": True, "quarter_turns": True}, "batch_size": 25, "loss": "coral"}
    read = []
    for module in (batches, stored_features):
        monkeypatch.setattr(module, "as_input", lambda images: read.append(len(images)) or as_input(images))
    tabulated = trained(**options)
    assert sum(read) == 8 * 25 + 11
    run_for_longer = trainer(**options | {"epochs": 80})
    read.clear()
    run_for_longer.run_epoch()
    assert not read
    assert len(tabulated.checkpoint()) < len(tabulated.result().weights)
    monkeypatch.setattr("drsweep.training.frozen.cut", lambda network: None)
    assert losses(tabulated) == pytest.approx(losses(trained(**options)), rel=1e-4)


@dataclass(frozen=True)
class WithSideLoss(CrossEntropy):
    def extra_loss(self, outputs, extras, labels):
        return 0.3 * functional.cross_entropy(extras[0], labels, reduction="none")


def test_extra_outputs_reach_the_loss_that_asks_for_them():
    without, data = own_trainer(DeeplySupervised, batch_size=25, epochs=1), toy_data()
    run = Trainer(replace(without.config, loss=WithSideLoss()), data, 0, "qwk", CPU)
    _, side = run._network.whole(as_input(torch.tensor(data.train.images)))
    expected = 0.3 * functional.cross_entropy(side, torch.from_numpy(data.train.labels)).item()
    assert run.run_epoch().loss - without.run_epoch().loss == pytest.approx(expected, rel=1e-4)
    run.verify(run.result())


@pytest.fixture
def everything_is_large(monkeypatch):
    """Processors without bfloat16 emulate it, so these tests run anywhere."""
    monkeypatch.setattr(inference, "processor_has_bfloat16", lambda: True)
    monkeypatch.setattr(precision, "_FEWEST_PARAMETERS", 0)
    monkeypatch.setattr(precision, "_FEWEST_MULTIPLY_ADDS", 0)


def test_a_processor_uses_bfloat16_for_large_networks_alone():
    def gains(side, **model):
        return precision.gains_from_bfloat16(configured(model=model).model.build(Task(5, side)), side)

    assert gains(64, name="timm", backbone="resnet18", pretrained=False)
    assert not gains(16, name="cct")
    assert not gains(64, name="mlp")


def test_a_run_in_bfloat16_is_close_to_float32_and_answers_as_it_was_scored(everything_is_large):
    options, data = {"model": FAMILIES["csra"] | {"frozen": True}, "optimizer": PLAIN_SGD}, toy_data()
    mixed, full = trained(**options), trained(**options, precision="float32")
    result = mixed.result()
    assert (result.precision, full.result().precision) == ("bfloat16", "float32")
    assert losses(full) != losses(mixed) == pytest.approx(losses(full), rel=0.02)
    assert mixed._network._fixed.key != full._network._fixed.key
    mixed.verify(result)
    for scored_in in ("bfloat16", "float32"):
        predictor = inference.Predictor(mixed.config, 5, result.weights, None, CPU, scored_in)
        outputs = torch.from_numpy(predictor.answer(data.val.images).outputs)
        assert predictor.runtime.precision == scored_in
        assert not outputs.equal(outputs.bfloat16().float())  # the head is in float32


def test_bfloat16_neither_breaks_a_plugin_nor_hides_its_mistake(everything_is_large):
    class ThroughNumpy(Plain):
        def forward(self, photos):
            outputs = super().forward(photos)
            outputs.detach().numpy()
            return outputs

    class SlightlyStateful(Plain):
        def forward(self, photos):
            self.shift = 0.02 if self.training else self.shift
            return super().forward(photos) + self.shift

    assert finish(own_trainer(ThroughNumpy)).result().precision == "float32"
    run = finish(own_trainer(SlightlyStateful))
    assert run.result().precision == "bfloat16"
    with pytest.raises(NotReproduced):
        run.verify(run.result())
