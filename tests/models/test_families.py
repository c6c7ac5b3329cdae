"""What every family must do."""

from dataclasses import fields

import pytest
import safetensors.torch
import torch

from drsweep.classes import DR_GRADES
from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.models import Model, Task
from drsweep.training.batches import as_input
from drsweep.training.trainer import Data
from tests.training.toys import FAMILIES, configured, family_options, photos, trainer

BUILT_IN = [name for name, family in Model.registry.items() if family.__module__.startswith("drsweep.")]
BUILT_IN.remove("svm")  # it is solved, and not trained: see test_svm.py

SWITCHES = {
    "cct": {
        "blocks": [2],
        "heads": [1],
        "dense": [2],
        "kernel": [2],
        "stride": [2],
        "pooling": ["average"],
        "pool_kernel": [2],
        "activation": ["leaky_relu", "elu", "tanh", "sigmoid", "softsign", "softplus"],
        "dropout": [0.5],
        "stochastic_depth": [0.5],
        "positional_embedding": [True],
    },
    "csra": {
        "backbone": ["test_resnet", "test_convnext", "mobilenetv3_small_050"],
        "head": ["mlp", "linear"],
        "heads": [1, 4, 6],
        "lam": [0.1],
    },
    "hybrid_attention": {
        "attention": ["none", "channel", "spatial"],
        "inception": [False],
        "residual": [False],
        "five_views": [False],
        "activation": ["tanh"],
        "depth": [1],
        "width": [6],
    },
    "vmamba": {
        "local": [False],
        "se": [False],
        "directions": [1],
        "depths": [[2, 1]],
        "widths": [[8, 12]],
        "state_size": [3],
        "stochastic_depth": [0.5],
    },
    "timm": {"backbone": ["test_vit"], "dropout": [0.5], "standardize": [True]},
    "torchvision": {"backbone": ["alexnet"], "dropout": [0.5], "standardize": [True]},
    "lenet": {"activation": ["tanh"]},
    "mlp": {"depth": [2], "width": [16], "activation": ["tanh"]},
    "rbf_svm": {"gamma": [1], "features": [128]},
}
# These act through stored weights or the loop. See test_pretrained.py and test_backbones.py.
TESTED_ELSEWHERE = {"pretrained", "weights", "frozen", "head_lr"}
TESTED_ELSEWHERE |= {"mean", "std", "pool", "levels", "unfreeze", "lora", "drop_path"}


def forward_and_backward(options, side=32):
    torch.manual_seed(0)
    network = parse(Model, options).build(Task(outputs=5, image_size=side))
    for weight in network.parameters():  # some layers start at zero, which would hide all before them
        weight.data += 0.01 * torch.randn_like(weight)
    logits = network(torch.rand(4, 3, side, side, generator=torch.Generator().manual_seed(1)))
    logits.square().sum().backward()
    assert logits.shape == (4, 5)
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []
    return logits


@pytest.mark.parametrize("family", BUILT_IN)
def test_a_family_overfits_a_batch_and_its_saved_weights_give_its_predictions(family):
    batch = photos(5, seed=0, side=32)
    data = Data(batch, batch, batch, DR_GRADES)
    lr = {"rbf_svm": 0.1, "mlp": 0.01, "vmamba": 0.01, "hybrid_attention": 0.01}.get(family, 0.001)
    run = trainer(data, objective="accuracy", optimizer={"name": "adam", "lr": lr}, **family_options(family))
    while run.run_epoch().val["accuracy"] < 1:
        assert len(run.history) < 100
    result = run.result()

    with torch.no_grad():
        loaded = parse(Model, FAMILIES[family]).build(Task(outputs=5, image_size=32)).eval()
        loaded.load_state_dict(safetensors.torch.load(result.weights))
        probabilities = loaded(as_input(torch.tensor(batch.images))).softmax(1).numpy()
    assert probabilities == pytest.approx(result.test.probabilities, abs=1e-4)
    assert probabilities.argmax(1).tolist() == batch.labels.tolist()


@pytest.mark.parametrize("family", BUILT_IN)
def test_every_switch_changes_the_computation_and_leaves_each_weight_a_gradient(family):
    base, switches = FAMILIES[family], SWITCHES[family]
    assert set(switches) == {field.name for field in fields(Model.registry[family])} - TESTED_ELSEWHERE
    seen = [forward_and_backward(base)]
    assert torch.equal(seen[0], forward_and_backward(base))
    for switch, values in switches.items():
        for value in values:
            logits = forward_and_backward(base | {switch: value})
            assert not any(torch.allclose(logits, other) for other in seen), (switch, value)
            seen.append(logits)


@pytest.mark.parametrize("family", ["hybrid_attention", "vmamba"])
@pytest.mark.parametrize("side", [5, 28])
def test_a_side_need_not_halve_evenly(family, side):
    forward_and_backward(FAMILIES[family], side)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "timm", "backbone": "vit_tiny_patch16_224"},
        {"name": "csra", "backbone": "swin_tiny_patch4_window7_224"},
        {"name": "timm", "backbone": "inception_v3"},
    ],
    ids=lambda options: options["backbone"],
)
def test_backbones_made_for_large_photos_work_at_32_px(options):
    forward_and_backward(options)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"name": "timm", "backbone": "resnet5O"}, 'no backbone "resnet5O". Did you mean "resnet50"?'),
        ({"name": "timm", "backbone": "resnet50.a1_1k"}, 'Did you mean "resnet50.a1_in1k"?'),
        ({"name": "csra", "pretrained": False, "weights": "w.pt"}, "pretrained is false"),
        ({"name": "csra", "heads": 3}, "1, 2, 4 or 6"),
        ({"name": "vmamba", "depths": [2, 2]}, "depths has 2 stages and widths has 4"),
        ({"name": "vmamba", "depths": [1], "widths": [7]}, "even number"),
        ("rbf_svm", 'needs loss "hinge"'),
    ],
)
def test_options_that_cannot_work_are_refused_when_read(model, message):
    with pytest.raises(InputError) as refusal:
        configured(model=model)
    assert message in str(refusal.value)
