import re

import pytest

from drsweep.dotted import flatten, short_names, varying
from drsweep.redact import config_without_paths, label_without_paths, reason_without_paths


def test_a_components_name_stands_under_its_own_key():
    config = {"epochs": 3, "optimizer": {"name": "adam", "lr": 0.1}, "model": {"head": {"name": "csra"}}}
    assert flatten(config) == {"epochs": 3, "optimizer": "adam", "optimizer.lr": 0.1, "model.head": "csra"}


def test_an_option_that_only_comes_with_its_component_is_no_axis():
    adam, sgd = {"optimizer": {"name": "adam"}}, {"optimizer": {"name": "sgd", "momentum": 0.9}}
    slow = {"optimizer": {"name": "sgd", "momentum": 0.5}}
    assert varying([adam, sgd]) == ["optimizer"]
    assert varying([adam, sgd, slow]) == ["optimizer", "optimizer.momentum"]


def test_a_block_that_can_be_null_is_an_axis():
    assert varying([{"augment": None}, {"augment": {"flip": True}}]) == ["augment"]
    assert varying([]) == varying([{"depths": [1, 2]}] * 2) == []


def test_names_are_shortened_only_while_they_stay_distinct():
    keys = ["model.kernel", "model.gamma", "loss.gamma"]
    assert short_names(keys) == ["kernel", "model.gamma", "loss.gamma"]


@pytest.mark.parametrize(
    "path",
    [
        "/secret/w.pt",
        "~/secret/w",
        "../secret/w",
        "secret/w.pt",
        "my secret/w.pt",
        "s3://secret/w",
        r"C:\secret\w",
    ],
)
def test_a_path_in_a_config_leaves_only_its_files_name(path):
    (shown,) = config_without_paths({"model": {"weights": [path]}})["model"]["weights"]
    assert shown.startswith("w")
    assert "secret" not in label_without_paths(f"weights: {path}")


def test_a_label_keeps_what_stands_around_its_paths():
    label = label_without_paths("timm (weights: /my secret (old)/a.pt, head: /secret/b.pt, frozen: true)")
    assert re.fullmatch(r"timm \(weights: a.pt#\w{4}, head: b.pt#\w{4}, frozen: true\)", label)


def test_two_files_of_one_name_stay_apart():
    assert config_without_paths("/a/w.pt") != config_without_paths("/b/w.pt")


@pytest.mark.parametrize(
    "text", ["w/o SE", "timm/resnet50.a1_in1k", "lr / 10", "hf-hub:timm/vit_base", "1/2", "<b>x</b>"]
)
def test_a_slash_alone_makes_no_path(text):
    assert config_without_paths(text) == label_without_paths(text) == reason_without_paths(text) == text


@pytest.mark.parametrize(
    "place", ["'/data/Ann Secret/1.bin'", "secret_left.jpeg", "(s3://secret/x)", "file=/secret", "`/secret`"]
)
def test_a_reason_ends_before_its_first_path(place):
    shown = reason_without_paths(f"OSError: cannot open {place} today\n  File secret.py, line 1")
    assert shown.startswith("OSError: cannot open")
    assert "secret" not in shown.lower()


def test_an_option_that_an_earlier_version_lacked_is_an_axis_only_when_it_is_used():
    old = {"optimizer": {"name": "adam"}}
    new = {"optimizer": {"name": "adam", "layer_decay": 1.0}, "ema": None, "metrics": []}
    assert varying([old, new]) == []
    assert varying([old, new | {"ema": 0.9}]) == ["ema"]
