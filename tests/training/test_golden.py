"""Stored runs are reused for as long as the versions stay, so the same versions must give the same numbers.

After raising a version, or adding a component, run `python -m tests.training.test_golden`. It records the
cases whose versions changed, and no others.
"""

import json
from pathlib import Path

import pytest

from drsweep.options import resolved
from drsweep.training.config import TRAINING_VERSION, Loss, Optimizer, RunConfig, Schedule
from tests.training.toys import FAMILIES, RECIPE, configured, family_options, trained

GOLDEN = Path(__file__).with_name("golden.json")
# Small plain steps, which do not blow up the differences in rounding between processors.
GENTLE = {"optimizer": {"name": "sgd", "lr": 0.003}, "epochs": 2, "batch_size": 13}
# Batch norm over a few photos at one pixel does blow them up, so these are held to one forward pass.
ONE_PASS = {"optimizer": {"name": "sgd", "lr": 1e-9}, "epochs": 1, "batch_size": 25}


def built_in(kind):
    return [name for name, member in kind.registry.items() if member.__module__.startswith("drsweep.")]


CASES = {
    **{f"model {name}": GENTLE | family_options(name) for name in FAMILIES},
    **{f"model {name}": ONE_PASS | family_options(name) for name in ("timm", "torchvision")},
    **{f"loss {name}": GENTLE | {"loss": name} for name in built_in(Loss)},
    **{
        f"optimizer {name}": GENTLE | {"optimizer": {"name": name, "lr": 1e-4}}
        for name in built_in(Optimizer)
    },
    **{f"schedule {name}": GENTLE | {"schedule": {"name": name, "warmup": 1}} for name in built_in(Schedule)},
    "sampling": GENTLE | {"oversample": True, "train_fraction": 0.6, "class_weights": [1, 2, 3, 4, 5]},
    "recipe": GENTLE | RECIPE,
    "augment": GENTLE | {"augment": {"flips": True, "rotation": 30, "crop": 0.2, "jitter": 0.4}},
}


def versions(case):
    config = configured(**CASES[case])
    parts = (config.model, config.loss, config.optimizer, config.schedule)
    return [TRAINING_VERSION, *(part.version for part in parts)]


def defaults(case):
    """They are left out of a run's id, so changing one needs a new version too."""
    kind = case.split()[0]
    if kind in ("model", "loss", "optimizer", "schedule", "augment"):
        return resolved(type(getattr(configured(**CASES[case]), kind))())
    return {
        key: value.get("name") if isinstance(value, dict) else value
        for key, value in resolved(RunConfig()).items()
    }


def numbers(case):
    run = trained(**CASES[case])
    measured = [value for epoch in run.history for value in (epoch.loss, epoch.gradient_norm)]
    return [run.cost.parameters, run.cost.multiply_adds], [float(f"{value:.6g}") for value in measured]


@pytest.mark.parametrize("case", CASES)
def test_the_same_versions_give_the_same_numbers(case):
    golden = json.loads(GOLDEN.read_text())[case]
    assert golden["versions"] == versions(case), "Record the new version, as this file's docstring says."
    advice = "Raise the component's version, or TRAINING_VERSION."
    assert golden["defaults"].items() <= defaults(case).items(), advice
    cost, measured = numbers(case)
    assert cost == golden["cost"], advice
    assert measured[::2] == pytest.approx(golden["measured"][::2], rel=2e-4), advice
    assert measured[1::2] == pytest.approx(golden["measured"][1::2], rel=1e-2), advice


if __name__ == "__main__":
    recorded = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    for case in CASES:
        if recorded.get(case, {}).get("versions") != versions(case):
            recorded[case] = dict(zip(("cost", "measured"), numbers(case), strict=True))
            recorded[case] |= {"versions": versions(case), "defaults": defaults(case)}
    lines = ",\n".join(f"{json.dumps(case)}: {json.dumps(recorded[case])}" for case in CASES)
    GOLDEN.write_text(f"{{\n{lines}\n}}\n")
