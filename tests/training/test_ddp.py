"""Two processes on gloo, which run every case in one go because they take seconds to start."""

import os
import pickle
from datetime import timedelta

import pytest
import safetensors.torch
import torch

from drsweep.training.trainer import Diverged
from tests.training.toys import (
    FAMILIES,
    RECIPE,
    DeeplySupervised,
    family_options,
    finish,
    losses,
    own_trainer,
    toy_data,
    trained,
    trainer,
)

SGD = {"optimizer": {"name": "sgd", "lr": 0.01}}
# The 25 training photos end on a batch of one, which leaves a worker none, or on an odd batch of five.
SAME_AS_ALONE = {
    **{family: family_options(family) | SGD for family in FAMILIES if family not in ("timm", "torchvision")},
    "odd batch": {"batch_size": 10, "class_weights": [5, 4, 3, 2, 1], "loss": "dr_focal", **SGD},
    "accumulated": {"batch_size": 10, "micro_batch": 2, "oversample": True, "loss": "regression", **SGD},
}
HYBRID = {"model": FAMILIES["hybrid_attention"] | {"depth": 1, "inception": False}, **SGD}
SAME_AS_ALONE |= {
    "batch norm, odd batch": HYBRID | {"batch_size": 10},
    "batch norm, accumulated": HYBRID | {"batch_size": 10, "micro_batch": 4},
    "batch norm, passes of one photo": HYBRID | {"batch_size": 5, "micro_batch": 2},
    "norm and activation in one layer": SGD
    | {
        "model": {"name": "timm", "backbone": "test_efficientnet", "pretrained": False},
        "image_size": 64,
        "epochs": 1,
    },
}
# Batch norm over a few photos at one pixel blows up rounding, so these are held to one step.
ONE_STEP = {"epochs": 1, "batch_size": 25, "optimizer": {"name": "sgd", "lr": 1e-5}}
SAME_AS_ALONE |= {family: family_options(family) | ONE_STEP for family in ("timm", "torchvision")}
SAME_AS_ALONE |= {
    "recipe, corn": RECIPE | {"loss": "corn", "batch_size": 10},
    "recipe, LoRA": RECIPE
    | family_options("csra")
    | {"model": FAMILIES["csra"] | {"lora": 2}, "micro_batch": 3},
    "recipe, kappa": RECIPE | {"loss": "kappa"},
    "recipe, kappa, batch norm, accumulated": RECIPE
    | HYBRID
    | {"loss": "kappa", "batch_size": 10, "micro_batch": 4},
    "recipe, coral, last block": RECIPE
    | family_options("csra")
    | {"loss": "coral", "model": FAMILIES["csra"] | {"unfreeze": 1}},
}
RANDOM = RECIPE | {"model": "cct", "augment": {"flips": True, "jitter": 0.2, "mixup": 1}}


def outcome(run):
    return losses(run), run.result()


def work(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/rendezvous", timedelta(seconds=120), world_size=2, rank=rank
    )
    seen = {name: outcome(trained(**options)) for name, options in SAME_AS_ALONE.items()}
    seen["one validation photo"] = outcome(trained(toy_data(val=1), **SGD))
    resumed = trainer(**SGD)
    resumed.restore((folder / "alone").read_bytes())
    seen["resumed"] = outcome(finish(resumed))
    resumed.verify(resumed.result())
    paused, resumed = trainer(**RANDOM), trainer(**RANDOM)
    paused.train(2)
    checkpoint = [paused.checkpoint()]
    torch.distributed.broadcast_object_list(checkpoint)  # only the first worker's is stored
    resumed.restore(checkpoint[0])
    seen["paused"], seen["unbroken"] = outcome(finish(resumed)), outcome(trained(**RANDOM))
    seen["unread extra outputs"] = outcome(finish(own_trainer(DeeplySupervised)))
    try:
        trained(optimizer={"name": "sgd", "lr": 1e20})
    except Diverged as error:
        seen["diverged"] = str(error)
    (folder / f"rank{rank}").write_bytes(pickle.dumps(seen))
    torch.distributed.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    alone = trainer(**SGD)
    alone.run_epoch()
    alone.train(1)
    (folder / "alone").write_bytes(alone.checkpoint())
    torch.multiprocessing.spawn(work, (folder,), nprocs=2)
    return [pickle.loads((folder / f"rank{rank}").read_bytes()) for rank in range(2)]


def assert_same(together, alone):
    assert together[0] == pytest.approx(alone[0], rel=1e-4)
    weights = (safetensors.torch.load(each[1].weights) for each in (together, alone))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)  # batch norm's running statistics too
    assert together[1].val.probabilities == pytest.approx(alone[1].val.probabilities, abs=1e-4)
    assert together[1].test.probabilities == pytest.approx(alone[1].test.probabilities, abs=1e-4)


@pytest.mark.parametrize("case", SAME_AS_ALONE)
def test_two_workers_give_the_losses_and_predictions_of_one(ranks, case):
    assert_same(ranks[0][case], outcome(trained(**SAME_AS_ALONE[case])))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_trains_and_both_workers_hold_the_same_result(ranks, family):
    (first_losses, first), (second_losses, second) = (rank[family] for rank in ranks)
    assert first_losses == second_losses
    assert first.weights == second.weights
    assert first.val_scores == second.val_scores


def test_a_worker_may_have_no_validation_photo(ranks):
    assert_same(ranks[1]["one validation photo"], outcome(trained(toy_data(val=1), **SGD)))


def test_two_workers_go_on_from_the_checkpoint_of_one(ranks):
    assert_same(ranks[0]["resumed"], outcome(trained(**SGD)))


def test_two_workers_go_on_in_mid_epoch_to_the_same_weights(ranks):
    (paused_losses, paused), (unbroken_losses, unbroken) = ranks[1]["paused"], ranks[0]["unbroken"]
    assert (paused_losses, paused.weights) == (unbroken_losses, unbroken.weights)


def test_a_loss_need_not_read_a_models_extra_outputs(ranks):
    assert ranks[0]["unread extra outputs"][0] == pytest.approx(
        losses(finish(own_trainer(DeeplySupervised))), rel=1e-3
    )


def test_both_workers_see_a_divergence(ranks):
    assert ranks[0]["diverged"] == ranks[1]["diverged"]
