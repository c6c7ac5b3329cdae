import re

import pytest
import torch

import drsweep
from drsweep.classes import DR_GRADES
from drsweep.runs.rehearsal import rehearse
from tests.sweeps import write_sweep
from tests.training.toys import configured


def bytes_in(text):
    sizes = re.findall(r"([\d.]+) ([kM])B", text)
    return [float(number) * {"k": 1e3, "M": 1e6}[unit] for number, unit in sizes]


@pytest.mark.parametrize("schedule", ["constant", {"name": "cosine", "warmup": 1}])
def test_the_plan_gives_the_space_that_the_launch_then_takes(store, tmp_path, monkeypatch, schedule):
    monkeypatch.setenv("DRSWEEP_CACHE", str(cache := tmp_path / "cache"))
    sweep, before = (
        write_sweep(tmp_path, base={"image_size": 16, "epochs": 2, "schedule": schedule}),
        store.entries(),
    )
    plan = dict(drsweep.launch(sweep, store=store.url, dry_run=True))
    assert (store.entries(), cache.exists()) == (before, False)
    assert re.match(r"about [\d.]+ s with one run at a time", plan["time"])
    drsweep.launch(sweep, store=store.url, address="inline")
    grown = sum(entry.size for entry in set(store.entries()) - set(before))
    assert bytes_in(plan["disk"]) == [pytest.approx(grown, rel=0.1)]
    cached = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    assert bytes_in(plan["cache"])[0] == pytest.approx(cached, rel=0.2)
    assert "time" not in dict(drsweep.launch(sweep, store=store.url, dry_run=True))


def test_a_frozen_backbone_is_timed_without_its_weights_and_its_features_count_once():
    config = configured(model={"name": "timm", "backbone": "test_resnet", "frozen": True}, batch_size=4)
    pace = rehearse(config, DR_GRADES, 100, "qwk", torch.device("cpu"))
    assert pace.orientations == 1
    assert 0 < pace.feature_seconds({"train": 1, "val": 1, "test": 1}) == pytest.approx(3 * pace.frozen_photo)
    assert pace.weights < 10_000


@pytest.mark.parametrize(("free", "verdict"), [(12e9, "note"), (40e9, "ok")])
def test_doctor_gives_the_space_that_hubs_take(store, monkeypatch, free, verdict):
    monkeypatch.setattr("drsweep.commands.doctor.cache_capacity", lambda: free)
    (finding,) = [each for each in drsweep.doctor(store=store.url) if "The cache" in each.text]
    assert finding.verdict == verdict
    assert "hub tiny takes about" in finding.text
    assert "merged_224 takes about 38.0 GB, and at least 22.1 GB" in finding.text
