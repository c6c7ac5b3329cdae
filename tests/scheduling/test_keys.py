"""A run's id holds all that changes its numbers: change one input, and the id changes or the numbers stay."""

import json
import random
import shutil
from itertools import count

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch

from drsweep.hub.sources.phantom import Eye
from drsweep.plugins.loading import PLUGINS
from drsweep.store import open_store
from drsweep.store.plugins import Plugin
from drsweep.store.predictions import read_predictions
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_revision

PLUGIN = """\
import random
from dataclasses import dataclass
import numpy, torch
from drsweep.plugin import Classifier, OnBackbone, Schedule, data_file, option, register
from parts.gain import GAIN

class Scaled(torch.nn.Module):
    def __init__(self, backbone, factor):
        super().__init__()
        self.backbone, self.factor = backbone, factor

    def forward(self, photos):
        return self.backbone(photos * self.factor)

class Head(torch.nn.Linear):
    def forward(self, features):
        return super().forward(features + self.training * (random.random() + numpy.random.rand()))

@register("own")
@dataclass(frozen=True)
class Own(OnBackbone):
    scale: float = option(1.0, "Scales the photos.")
    table: str = option("named.txt", "So does the number in this file.")

    def build(self, task):
        factor = 1.0 * self.scale * GAIN
        factor *= float(data_file("fixed.txt").read_text()) * float(data_file(self.table).read_text())
        backbone = self.build_backbone(task)
        return Classifier(Scaled(backbone, factor), Head(backbone.width, task.outputs), self.frozen)
"""
SCHEDULE = """\
from dataclasses import dataclass
from drsweep.plugin import Schedule, register
@register("own")
@dataclass(frozen=True)
class Own(Schedule):
    def decay(self, epoch, epochs, losses):
        return 1.0
"""
MODEL = {"name": "own", "backbone": "test_resnet", "weights": "weights.safetensors", "frozen": True}
MODEL |= {"mean": 0.5, "std": 0.5}
PHOTOS = 24


class Study:
    """A folder with every kind of input. Each method changes one of them."""

    def __init__(self, folder, command, seed):
        self.folder, self._command, self._stores = folder, command, count()
        self.random = random.Random(seed)
        self.base = {"image_size": 16, "epochs": 1, "batch_size": 8, "schedule": "own", "model": dict(MODEL)}
        self.grades = [number % 2 * 2 for number in range(PHOTOS)]
        (folder / "photos").mkdir(parents=True)
        (folder / "parts").mkdir()
        for number, grade in enumerate(self.grades):
            (folder / f"photos/{number}.png").write_bytes(Eye(number, 0, False, 0.5, grade, 48).read())
        files = {"own.py": PLUGIN, "pace.py": SCHEDULE, "parts/gain.py": "GAIN = 1.0"}
        for name, text in (files | {"fixed.txt": "1.0", "named.txt": "1.0"}).items():
            (folder / name).write_text(text)
        self.weights()

    def launch(self):
        """The run's id and numbers. Each launch has an empty store, so that it trains whatever its id."""
        rows = "".join(f"{number}.png,{grade}\n" for number, grade in enumerate(self.grades))
        (self.folder / "grades.csv").write_text(f"photo,grade\n{rows}")
        source = {"name": "table", "file": "grades.csv", "path": "photos"}
        hub = {"sources": [source], "size": 16, "split": {"val": 0.25, "test": 0.25}, "dedupe": "identical"}
        (self.folder / "eyes.yaml").write_text(json.dumps(hub))
        sweep = {"hub": "eyes.yaml", "plugins": ["own.py", "pace.py"], "base": self.base}
        (self.folder / "study.yaml").write_text(json.dumps(sweep))
        store = open_store(str(self.folder.parent / f"store-{next(self._stores)}"))
        launched = self._command(
            "launch", self.folder / "study.yaml", "--store", store, "--address", "inline"
        )
        assert launched.code == 0, launched.err
        run = find_run(store, find_revision(store, "study").trials()[0].runs[0])
        parts = [read_predictions(store, run, split) for split in ("val", "test")]
        return run.id, [(part.label.tolist(), part.probabilities.tolist()) for part in parts]

    def option(self):
        self.base["optimizer"] = {"name": "adam", "lr": self._number() / 100}

    def plugin_option(self):
        self.base["model"]["scale"] = self._number()

    def plugin(self):
        self._replace_one("own.py")

    def schedule_plugin(self):
        self._replace_one("pace.py")

    def helper(self):
        self._replace_one("parts/gain.py")

    def declared_file(self):
        self._replace_one("fixed.txt")

    def option_file(self):
        self._replace_one("named.txt")

    def weights(self):
        import timm

        with torch.random.fork_rng():
            torch.manual_seed(self.random.randrange(2**32))
            state = timm.create_model("test_resnet").state_dict()
        safetensors.torch.save_file(state, self.folder / "weights.safetensors")

    def photo(self):
        file = str(self.folder / f"photos/{self.random.randrange(PHOTOS)}.png")
        cv2.imwrite(file, np.ascontiguousarray(cv2.imread(file)[..., ::-1]))

    def label(self):
        number = self.random.randrange(PHOTOS)
        self.grades[number] = 2 - self.grades[number]

    def comment(self):
        (self.folder / "own.py").write_text("# A remark.\n" + (self.folder / "own.py").read_text())

    def location(self):
        self.folder = self.folder.rename(self.folder.with_name("moved"))

    def cache(self):
        shutil.rmtree(self.folder.parent / "cache")

    def _number(self):
        return round(self.random.uniform(0.3, 0.9), 3)

    def _replace_one(self, name):
        head, _, tail = (self.folder / name).read_text().rpartition("1.0")
        (self.folder / name).write_text(f"{head}{self._number()}{tail}")


CHANGE_THE_NUMBERS = [
    *(Study.option, Study.plugin_option, Study.plugin, Study.schedule_plugin, Study.helper),
    *(Study.declared_file, Study.option_file, Study.weights, Study.photo, Study.label),
]
CHANGE_NOTHING = [Study.comment, Study.location, Study.cache]


@pytest.fixture
def study(drsweep, tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    yield Study(tmp_path / "study", drsweep, seed=0)
    PLUGINS.activate([])


def walk(study, changes):
    """Make each change in turn, and say whether it changed the id and whether it changed the numbers."""
    effects, before = {}, study.launch()
    for change in changes:
        change(study)
        after = study.launch()
        effects[change.__name__], before = (after[0] != before[0], after[1] != before[1]), after
    return effects


def unsound(effects):
    return [name for name, (new_id, new_numbers) in effects.items() if new_numbers and not new_id]


def test_either_the_id_changes_or_the_numbers_do_not(study):
    changes = CHANGE_THE_NUMBERS + CHANGE_NOTHING
    effects = walk(study, study.random.sample(changes, len(changes)))
    assert unsound(effects) == []
    # A change that misses the numbers would prove nothing, or would mean that a cache answered in its place.
    assert effects == {change.__name__: (change in CHANGE_THE_NUMBERS,) * 2 for change in changes}


def test_a_key_that_leaves_out_an_input_is_caught(study, monkeypatch):
    monkeypatch.setattr(PLUGINS, "identity", lambda config: None)
    monkeypatch.setattr(Plugin, "code", property(lambda plugin: {}))
    assert unsound(walk(study, [Study.option_file, Study.helper])) == ["option_file", "helper"]
