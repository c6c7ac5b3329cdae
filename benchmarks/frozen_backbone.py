"""Heads on one frozen backbone: how workers share its features, and what more heads and `evaluate` cost.

    python -m benchmarks.frozen_backbone DATA [--size 96] [--repeats 1]

DATA is the folder that holds RetinaMNIST. The model is the plug-in of docs/own-study.md. Each time is that of
a whole command on a local Ray, with an empty cache. The hub and the weights are in the store before the clock
starts. The backbone's weights are random, which costs as much as any. Starting Ray and torch is much of each
time, so a larger size brings the first ratio nearer to 2.
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from statistics import median

import timm
import torch
import typer

from benchmarks.timing import ratio, seconds_of_module
from drsweep.models.zoo import Timm
from drsweep.options import Json
from drsweep.runs.pretrained import store_pretrained
from drsweep.store import open_store

STUDY = Path(__file__).parents[1] / "docs" / "own-study.md"
MODEL: Json = {"backbone": "resnet18", "weights": "weights.pt", "mean": 0.5, "std": 0.5, "frozen": True}
VARIANTS = [("Attention", {}), ("Plain", {"model.attention": False})]
OTHER_HUB = {"sources": [{"name": "phantom", "patients": 540, "photo_size": 48}]}
"""As many photos as RetinaMNIST trains on."""
COMPARISONS = [
    ("A trial of two seeds on one worker, against two workers", "trial on one", "trial"),
    ("20 heads against that trial's 2, on two workers", "heads", "trial"),
    ("`evaluate` of those 20 on 1,080 new photos, against training them", "evaluate", "heads"),
]


def timed(folder: Path, *arguments: object) -> float:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DRSWEEP_CACHE"] = cache
        return seconds_of_module("drsweep", *arguments, "--store", folder / "store")


def seconds_of_launch(folder: Path, size: int, variants: int, seeds: int, workers: int) -> float:
    sweep = {
        "hub": "retinamnist",
        "plugins": ["attention.py"],
        "seeds": list(range(seeds)),
        "resources": {"parallel": workers},
        "base": {"image_size": size, "epochs": 10, "batch_size": 64, "model": {"name": "attentive", **MODEL}},
        "search": {"strategy": "ablation", "variants": dict(VARIANTS[:variants])},
    }
    (folder / "heads.yaml").write_text(json.dumps(sweep))
    shutil.rmtree(folder / "store", ignore_errors=True)
    shutil.copytree(folder / "prepared", folder / "store")
    return timed(folder, "launch", folder / "heads.yaml")


def one_turn(folder: Path, size: int) -> dict[str, float]:
    return {
        "trial on one": seconds_of_launch(folder, size, variants=1, seeds=2, workers=1),
        "trial": seconds_of_launch(folder, size, variants=1, seeds=2, workers=2),
        "heads": seconds_of_launch(folder, size, variants=2, seeds=10, workers=2),
        "evaluate": timed(folder, "evaluate", "heads", "--on", folder / "other.yaml"),
    }


def main(data: str, size: int = 96, repeats: int = 1) -> None:
    os.environ["DRSWEEP_DATA"] = data
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (plugin,) = re.findall(r"`attention.py`:\s+```python\n(.*?)```", STUDY.read_text(), re.DOTALL)
        (folder / "attention.py").write_text(plugin)
        (folder / "other.yaml").write_text(json.dumps(OTHER_HUB))
        torch.save(timm.create_model(MODEL["backbone"]).state_dict(), folder / MODEL["weights"])
        store_pretrained(Timm(**MODEL), open_store(str(folder / "store")), folder)
        timed(folder, "prepare", "retinamnist", "--address", "inline")
        (folder / "store").rename(folder / "prepared")
        turns = [one_turn(folder, size) for _ in range(repeats)]
    for title, *ways in COMPARISONS:
        own, other = ([turn[way] for turn in turns] for way in ways)
        print(f"{title}: {ratio(own, other)} the time, {median(own):.1f} s against {median(other):.1f} s")


if __name__ == "__main__":
    typer.run(main)
