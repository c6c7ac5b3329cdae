import csv
import io
import json
import random

import pytest

from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from tests.search.play import play

SMALL = {"sources": [{"name": "phantom", "patients": 20}], "size": 16, "split": {"val": 0.25, "test": 0.25}}
BASE = {"image_size": 8, "epochs": 1, "model": "mlp"}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps(SMALL))
    (tmp_path / "b.yaml").write_text(json.dumps(SMALL | {"size": 24, "recipe": "none"}))

    def write(strategy, **search):
        document = {"hub": "a.yaml", "base": BASE, "search": {"strategy": strategy, **search}}
        (tmp_path / "study.yaml").write_text(json.dumps(document))
        return tmp_path / "study.yaml"

    return write


def load(path, *overrides):
    return load_sweep(Request(str(path), overrides))


def hubs_of(sweep, trials):
    return [sweep.hubs[sweep.hub_of(trial.config)] for trial in trials]


def test_a_grid_builds_its_combinations_and_no_other_hub(write):
    axes = {
        "hub": ["a.yaml", "b.yaml"],
        "hub.recipe": ["graham", "cctnet"],
        "hub.size": [12],
        "epochs": [1, 2],
    }
    sweep = load(write("grid", axes=axes), "hub.split.seed=7")
    assert list(sweep.hubs) == [
        f"{name} (recipe: {recipe}, size: 12)" for name in "ab" for recipe in ("graham", "cctnet")
    ]
    specs = hubs_of(sweep, play(sweep, lambda config: 0.5))
    assert [spec.recipe for spec in specs] == ["graham", "cctnet"] * 4
    assert {(spec.size, spec.split.seed, spec.split.val) for spec in specs} == {(12, 7, 0.25)}
    assert not {spec.name for spec in specs} & {"a", "b"}  # those names go on meaning the files' own hubs


def test_an_ablation_changes_one_thing_a_row(write):
    axes = {"hub": ["b.yaml"], "hub.size": [16, 32], "hub.augment": ["cctnet12"]}
    variants = {"Seed": {"hub.split.seed": 1}, "Nested": {"hub": {"split": {"seed": 2}}, "epochs": 2}}
    sweep = load(write("ablation", axes=axes, variants=variants))
    trials = play(sweep, lambda config: 0.5)
    (study,) = sweep.strategy.tables(sweep.space, trials)
    specs = hubs_of(sweep, trials)
    assert {
        row.label: (spec.size, spec.recipe, len(spec.augment), spec.split.seed, spec.split.val)
        for row in study.rows
        for spec in [specs[row.trial]]
    } == {
        "base": (16, "crop", 0, 0, 0.25),
        "hub: b.yaml": (24, "none", 0, 0, 0.25),
        "hub.augment: cctnet12": (16, "crop", 12, 0, 0.25),
        "hub.size: 32": (32, "crop", 0, 0, 0.25),
        "Seed": (16, "crop", 0, 1, 0.25),
        "Nested": (16, "crop", 0, 2, 0.25),
    }
    assert "a (augment: cctnet12)" in sweep.hubs


def test_a_ladder_carries_its_pick_to_the_next_hub(write):
    studies = [{"axis": "hub.recipe", "values": ["graham"]}, {"axis": "hub", "values": ["b.yaml"]}]
    sweep = load(write("ladder", studies=studies))
    trials = play(sweep, lambda config: config["hub"]["recipe"] == "graham")
    assert [(spec.recipe, spec.size) for spec in hubs_of(sweep, trials)] == [
        ("crop", 16),
        ("graham", 16),
        ("graham", 24),
    ]
    assert [row.label for row in sweep.strategy.tables(sweep.space, trials)[0].rows] == ["crop", "graham"]


@pytest.mark.parametrize("seed", range(12))
def test_every_hub_that_a_search_reaches_is_known_before_it(write, seed):
    draw = random.Random(seed)
    axes = {
        "hub": ["a.yaml", "b.yaml"],
        "hub.recipe": ["none", "graham", ["crop"]],
        "hub.size": [12, 24],
        "hub.balance.cap": [3, 5],
        "epochs": [1, 2],
    }
    axes = {key: axes[key] for key in draw.sample(list(axes), 3)}
    studies = [
        {"axis": key, "values": values, "pick": draw.choice([None, None, *values])}
        for key, values in axes.items()
    ]
    strategy = ("ladder", "optuna", "ladder", "grid")[seed % 4]
    sweep = load(write(strategy, **({"studies": studies} if strategy == "ladder" else {"axes": axes})))
    trials = play(sweep, lambda config: draw.random(), limit=8)
    assert len(trials) > 2
    for trial, spec in zip(trials, hubs_of(sweep, trials), strict=True):
        assert trial.config["hub"].get("size", spec.size) == spec.size


@pytest.mark.parametrize(
    ("strategy", "axes", "message"),
    [
        ("optuna", {"hub.size": {"low": 16, "high": 32}}, "hub.size: a hub's key cannot be a range"),
        (
            "grid",
            {"hub": {"split": {"val": [{"low": 0.1, "high": 0.2}]}}},
            "hub.split.val: a hub's key cannot",
        ),
        ("grid", {"hub.recipie": ["crop"]}, 'a hub has no key "recipie". Did you mean "recipe"?'),
        ("grid", {"hub.recipe": ["grahm"]}, 'Did you mean "graham"?'),
        ("grid", {"hub.split.sed": [1]}, 'Did you mean "seed"?'),
        ("grid", {"hub.size.px": [1]}, "size: must be an integer"),
        ("grid", {"hub.split.val": [0.5], "hub.split.test": [0.5]}, "leave nothing for training"),
        ("grid", {"hub.size": [*range(8, 17)], "hub.split.seed": [*range(8)]}, "limit of 64 hubs"),
        ("grid", {"hub": [["a.yaml"]]}, "expected a hub's name"),
        ("ablation", {"hub": [True]}, "expected a hub's name"),
    ],
)
def test_a_mistake_on_a_hubs_axis_is_named(write, strategy, axes, message):
    with pytest.raises(InputError) as raised:
        load(write(strategy, axes=axes))
    assert "search" in str(raised.value)
    assert message in str(raised.value)


def test_setting_a_hubs_key_that_is_a_grids_axis_is_refused(write):
    with pytest.raises(InputError, match=r"--set search\.axes\.hub\.size="):
        load(write("grid", axes={"hub.size": [8, 12]}), "hub.size=20")


def test_no_shape_under_axes_or_variants_crashes(write):
    draw = random.Random(0)
    keys = [
        "hub",
        "hub.name",
        "hub.split",
        "hub.classes",
        "hub.sources",
        "hub.relabel",
        "hub.augment",
        "hub.",
    ]
    keys += [
        "model",
        "model.name",
        "model.name.x",
        "optimizer.lr",
        "loss",
        "augment",
        "image_size",
        "name",
        "",
    ]

    def shape(depth=0):
        leaves = [None, True, 3, 0.5, "a.yaml", "mlp", "", [], {}]
        if depth == 2 or draw.random() < 0.4:
            return draw.choice(leaves)
        if draw.random() < 0.5:
            return [shape(depth + 1) for _ in range(draw.randint(1, 2))]
        return {draw.choice(["name", "low", "high", "names", "size", "lr"]): shape(depth + 1)}

    refused = 0
    for _ in range(300):
        changes = {key: shape() for key in draw.sample(keys, draw.randint(1, 2))}
        strategy, search = draw.choice(
            [
                *((name, {"axes": changes}) for name in ("grid", "optuna", "ablation")),
                ("ablation", {"variants": {"V": changes}}),
                ("ladder", {"studies": [{"axis": key, "values": [value]} for key, value in changes.items()]}),
            ]
        )
        try:
            load(write(strategy, **search))
        except InputError:
            refused += 1
    assert 200 < refused < 300


def test_recipes_are_ranked_in_one_table_and_trained_once(write, drsweep, store):
    path = write("grid", axes={"hub.recipe": ["crop", "graham"]})
    launch = ["launch", path, "--store", store, "--address", "inline"]
    assert "hub.recipe: crop, graham" in drsweep(*launch, "--dry-run").out
    first = drsweep(*launch)
    assert first.code == 0, first.err
    rows = list(csv.DictReader(io.StringIO(drsweep("leaderboard", "--store", store, "--format", "csv").out)))
    assert {(row["config.hub.recipe"], row["hub"]) for row in rows if row["trial"]} == {
        ("crop", "a"),
        ("graham", "a (recipe: graham)"),
    }
    assert {row["rank"] for row in rows if row["trial"]} == {"1", "2"}
    assert "hub: a (recipe: graham)" in drsweep("show", "study", "1", "--store", store).out
    runs = store.entries("runs")
    assert "Nothing is left to train" in drsweep(*launch).err
    assert store.entries("runs") == runs
