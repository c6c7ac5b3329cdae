"""drsweep 0.1.0 wrote `checkpoints-0.1/`: each run's checkpoint after one epoch, and all its losses."""

import json
from pathlib import Path

import pytest

from tests.training.toys import finish, losses, trainer

FOLDER = Path(__file__).with_name("checkpoints-0.1")
TINY = {"model": {"name": "mlp", "depth": 1, "width": 2}, "image_size": 4, "epochs": 3}
RUNS = {
    **{
        name: TINY | {"optimizer": {"name": name, "lr": 0.01, "weight_decay": 0.1}}
        for name in ("adam", "adamw", "nadam", "adamax", "sgd", "rmsprop")
    },
    "batch-norm": TINY
    | {
        "model": {"name": "hybrid_attention", "depth": 1, "width": 4, "inception": False, "attention": "none"}
    },
    "frozen": TINY
    | {
        "model": {"name": "rbf_svm", "features": 8},
        "loss": "hinge",
        "optimizer": {"name": "adam", "lr": 0.3},
    },
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_to_the_losses_that_it_would_have_had(name):
    run = trainer(**RUNS[name])
    run.restore((FOLDER / f"{name}.pt").read_bytes())
    assert len(run.history) == 1
    expected = json.loads((FOLDER / "losses.json").read_text())[name]
    assert losses(finish(run)) == pytest.approx(expected, rel=2e-5)
    run.verify(run.result())


def test_batch_norm_that_depended_on_the_workers_is_not_gone_on_with():
    checkpoint, options = (FOLDER / "batch-norm.pt").read_bytes(), RUNS["batch-norm"]
    for had_gpus, micro_batch in [(False, None), (True, 4)]:
        with pytest.raises(ValueError, match="2 workers"):
            trainer(**options, micro_batch=micro_batch).restore(checkpoint, (2, had_gpus))
    trainer(**options).restore(checkpoint, (2, True))
    trainer(**RUNS["adam"]).restore((FOLDER / "adam.pt").read_bytes(), (2, False))


def test_a_head_that_was_trained_on_other_features_is_not_gone_on_with():
    run = trainer(seed=1, **RUNS["frozen"])  # the seed draws this backbone
    with pytest.raises(ValueError, match="another backbone"):
        run.restore((FOLDER / "frozen.pt").read_bytes())
    assert losses(finish(run)) == losses(finish(trainer(seed=1, **RUNS["frozen"])))
