"""Cross-validation, external validation and fine-tuning."""

import json
import re
import shlex
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import safetensors.numpy
import torch

from drsweep.errors import InputError
from drsweep.hub.sources.phantom import Eye
from drsweep.plugins.loading import PLUGINS
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.runs.worker import load_splits, new_trainer
from drsweep.store import open_store
from drsweep.store.predictions import decode_predictions, read_predictions
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision

PAGE = Path(__file__).parents[2] / "docs" / "own-study.md"
GRID = {"strategy": "grid", "axes": {"model.kernel": [1, 2]}}


@pytest.fixture
def hub_file(drsweep, store, tmp_path):
    def prepare(name, source, **keys):
        hub = {"sources": [{"name": "phantom", **source}], "size": 16, **keys}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(hub))
        assert (
            drsweep("prepare", tmp_path / f"{name}.yaml", "--store", store, "--address", "inline").code == 0
        )
        return f"{name}.yaml"

    return prepare


def test_each_fold_validates_on_patients_that_it_never_trains_on(drsweep, begin, hub_file, store):
    split = {"folds": 3, "test": 0.2}
    hub = hub_file("folded", {"patients": 30}, split=split, balance={"cap": 5}, augment=["gamma"])
    launch, validated = begin(GRID, {"epochs": 1}, hub=hub, objective="auc"), []
    for _ in range(3):
        job = launch.coordinator.next_run()
        splits = load_splits(job)
        rows = np.concatenate(new_trainer(job, splits, torch.device("cpu"))._sampler.batches(1))
        assert set(splits["train"].patient[rows]).isdisjoint(
            [*splits["val"].patient, *splits["test"].patient]
        )
        assert np.bincount(splits["train"].labels[rows]).max() == 5 * 2
        validated += splits["val"].photo.tolist()
    assert len(set(validated)) == len(validated) == 60 - len(splits["test"].labels)
    leaks = json.loads(drsweep("audit", "folded", "--format", "json", "--store", store).out)["leaks"]
    assert not any(leaks.values())

    launch = begin(GRID, {"epochs": 1}, hub=hub, objective="auc").run()
    (table,) = build_leaderboard([launch.coordinator.revision], test=True).tables
    leader, other = table.rows
    by_fold = [run.val["auc"] for run in leader.entry.runs]
    assert (leader.entry.mean("val", "auc"), leader.entry.spread("val", "auc")) == (
        fmean(by_fold),
        stdev(by_fold),
    )
    for split in ("val", "test"):
        gap = other.entry.mean(split, "auc") - leader.entry.mean(split, "auc")
        assert other.comparisons[split].estimate.value == pytest.approx(gap, abs=1e-6)
    assert (other.comparisons["test"].verdict, other.comparisons["test"].caveat) == (None, "one seed")


def test_evaluate_leaves_out_what_was_met_and_keeps_the_thresholds(drsweep, begin, store, tmp_path):
    """The other hub has the tiny one's 40 patients and 10 more, under another recipe."""
    launch = begin(GRID, {"loss": "regression"}, seeds=[0, 1]).run()
    other = {"sources": [{"name": "phantom", "patients": 50}], "recipe": "graham", "size": 32}
    (tmp_path / "other.yaml").write_text(json.dumps(other))
    run = find_run(store, launch.trials[0].runs[0])
    arguments = [
        "evaluate",
        "study",
        "--on",
        tmp_path / "other.yaml",
        "--store",
        store,
        "--address",
        "inline",
    ]
    assert drsweep(*arguments).code == 0
    assert "on photos from other, with 95% intervals" in re.sub(
        r"\s+", " ", drsweep("leaderboard", "--format", "markdown", "--store", store).out.replace("\\", "")
    )

    held_out = read_predictions(store, run, "test")
    row = json.loads(drsweep("leaderboard", "--format", "json", "--store", store).out)[0]
    assert (row["on_other_photos"], row["on_other_left_out"]) == (
        20 + len(held_out.label),
        80 - len(held_out.label),
    )
    assert row["on_other_qwk_low"] <= row["on_other_qwk"] <= row["on_other_qwk_high"]
    (key,) = (entry.key for entry in store.entries(f"runs/{run.id}/evaluations"))
    again = decode_predictions(store.read(key), "test", key)
    order = [again.photo.tolist().index(photo) for photo in held_out.photo]
    assert again.predicted[order].tolist() == held_out.predicted.tolist()
    assert again.probabilities[order] == pytest.approx(held_out.probabilities, abs=1e-5)

    refused = drsweep(*arguments, "--set", "classes=[a, b, c, d, e]")
    assert (refused.code, "are not those of the runs" in refused.err) == (2, True)
    files = store.entries("runs")
    assert (drsweep(*arguments).code, store.entries("runs")) == (0, files)


def test_init_from_starts_from_those_weights_unless_they_have_met_the_scored_photos(begin, hub_file, store):
    def weights(launch):
        return safetensors.numpy.load(
            store.read(find_run(store, launch.trials[0].runs[0]).file("weights.safetensors"))
        )

    source = begin(name="source").run()
    binary = {"classes": ["healthy", "ill"]}
    elsewhere = hub_file("elsewhere", {"patients": 20, "seed": 1}, **binary)
    tuned = begin(base={"optimizer": {"name": "sgd", "lr": 1e-9}}, hub=elsewhere, init_from="source/0").run()
    before, after = weights(source), weights(tuned)
    changed = [name for name in before if before[name].shape != after[name].shape]
    assert len(changed) == 2  # the output layer's weight and bias
    assert all(after[name] == pytest.approx(before[name], abs=1e-6) for name in before.keys() - changed)

    reshuffled = hub_file("reshuffled", {"patients": 40}, split={"seed": 1})
    for ancestor in ("source/0", "study/0"):
        with pytest.raises(InputError, match=r"has trained on \d+ of the 16 validation and test photos"):
            begin(hub=reshuffled, init_from=ancestor, name="leaky")
    with pytest.raises(InputError, match='model is "cct", and this one is "mlp"'):
        begin(base={"model": "mlp"}, init_from="source/0")


def test_the_story_in_the_docs_runs_as_written(drsweep, real_data, tmp_path, monkeypatch):
    """But small, on synthetic photos, and from random weights."""
    page = PAGE.read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
    monkeypatch.setenv("DRSWEEP_DATA", str(real_data))
    for name, content in re.findall(r"`([\w.-]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(content)
    lines = ["Our clinic's grades", "", "Photo;Grade;Patient"]
    for number in range(50):
        Path("photos").mkdir(exist_ok=True)
        Path(f"photos/eye{number}.png").write_bytes(Eye(0, number, False, number % 5 / 4, 0, 64).read())
        lines.append(f"eye{number};{number % 5};{number // 2}")
    Path("grades.csv").write_text("\n".join(lines))
    Path("new-photos").symlink_to("photos")
    small = ["base.epochs=1", "base.image_size=32", "base.model.pretrained=false", "seeds=[0]", "hub.size=32"]
    small += ["base.model.backbone=test_resnet"]

    shell = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    commands = [line.removeprefix("drsweep ") for line in shell.splitlines()]
    try:
        for command in map(shlex.split, commands):
            result = drsweep(*command, *(f"--set={each}" for each in small if command[0] == "launch"))
            assert result.code == 0, (command, result.err)
    finally:
        PLUGINS.activate([])
    assert {command.split()[0] for command in commands} >= {"launch", "evaluate", "show", "export", "predict"}
    assert [
        len(trial.runs) for trial in find_revision(open_store("drsweep-store"), "attention").trials()
    ] == [5, 5]
    plain, exposed = find_revision(open_store("drsweep-store"), "exposure").trials()
    assert plain.scores["referral_cost"] >= 0
    assert (exposed.status, exposed.config["augment"]["extra"]) == (
        "completed",
        [{"name": "exposure", "stops": 1}],
    )
    assert len(Path("grades-new.csv").read_text().splitlines()) == 51
    assert "mean of 5 runs ± sd between folds" in Path("model/README.md").read_text(encoding="utf-8")
