import json

import numpy as np
import pytest

from drsweep.config.hub_file import load_hub_file, open_hub
from drsweep.config.shareable import packed_for_job
from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from drsweep.hub.load import load_hub
from drsweep.plugins.loading import PLUGINS
from tests.hub.trees import build, put

STEPS = """
from dataclasses import dataclass
from drsweep.plugin import Step, data_file, option, register

@register("fill")
@dataclass(frozen=True)
class Fill(Step):
    file: str = option("", "Holds the level of blue.")

    def apply(self, frame):
        pixels = frame.pixels.copy()
        pixels[..., 2] = int(data_file(self.file).read_text())
        return frame.showing(pixels)
"""
SOURCE = """
import json
from dataclasses import dataclass
from drsweep.plugin import Dataset, PhotoFiles, register

@register("clinic")
@dataclass(frozen=True)
class Clinic(Dataset):
    def list_photos(self, listing, setting):
        folder = setting.places.folder(self.path)
        files = PhotoFiles(folder, listing)
        for visit in json.loads(folder.read("visits.json")):
            files.add(visit["photo"], visit["grade"], "visits.json", patient=visit["patient"])
"""
HUB = """
plugins: [blue.py, clinic_reader.py]
sources: [{name: clinic, path: %s}]
recipe: [crop, {name: fill, file: level.txt}]
size: 16
split: {val: 0.2, test: 0.2}
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    for name, numbers in (("here", range(20)), ("there", range(20, 35))):
        visits = [{"photo": f"{n}.jpg", "grade": str(n % 5), "patient": f"P{n}"} for n in numbers]
        put(tmp_path / name / "visits.json", json.dumps(visits))
        put(tmp_path / f"{name}.yaml", HUB % name)
        for number in numbers:
            put(tmp_path / name / f"{number}.jpg", number)
    for name, text in {"blue.py": STEPS, "clinic_reader.py": SOURCE, "level.txt": "77"}.items():
        put(tmp_path / name, text)
    put(tmp_path / "s.yaml", "hub: here.yaml\nbase: {epochs: 1, model: lenet, image_size: 16}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
    yield tmp_path
    PLUGINS.activate([])


def test_code_and_declared_files_count_in_the_fingerprint_and_comments_do_not(study, store):
    def fingerprint_after(file, text):
        put(study / file, text)
        return build(load_hub_file("here.yaml"), store).summary.fingerprint

    first = fingerprint_after("blue.py", STEPS)
    assert fingerprint_after("blue.py", STEPS + "# A remark.\n") == first
    edits = [
        ("blue.py", STEPS.replace("2]", "1]")),
        ("level.txt", "78"),
        ("clinic_reader.py", SOURCE + "X = 1"),
    ]
    assert len({first, *(fingerprint_after(*edit) for edit in edits)}) == 4


def test_plugins_reach_the_workers_of_ray(ray_cluster, study, store):
    record = build(load_hub_file("here.yaml"), store, address="auto")
    images = load_hub(store, record, 16)["train"].images
    assert np.median(images[..., 2]) == 77


def test_a_step_goes_from_launch_to_evaluate_and_predict(study, drsweep):
    def run(*arguments):
        PLUGINS.activate([])
        done = drsweep(*arguments)
        assert done.code == 0, done.err
        return done.out

    fingerprint = run("prepare", "here.yaml").partition("(")[2].partition(")")[0]
    run("launch", "s.yaml")
    assert [hub.name for hub in study.glob("drsweep-store/hubs/*")] == [fingerprint]
    assert "there" in run("evaluate", "s", "--on", "there.yaml")
    for name in ("blue.py", "clinic_reader.py", "level.txt"):
        (study / name).unlink()
    run("leaderboard", "s")
    run("audit", "here")
    run("launch", "s.yaml", "--hub", fingerprint, "--name", "stored")
    assert PLUGINS.named("blue") is None
    run("export", "s", "--output", "model")
    assert [path.name for path in study.glob("model/plugins/*.py")] == ["blue.py"]
    assert "--plugin model/plugins/blue.py" in drsweep("predict", "model", "here/0.jpg").err
    assert "0.jpg" in run("predict", "model", "here/0.jpg", "--plugin", "model/plugins/blue.py")


def test_a_job_gets_the_plugins_as_they_were_checked(study, monkeypatch):
    job = study / "job"
    job.mkdir()
    wanted = load_hub_file("here.yaml").identity()
    file = open_hub("here.yaml").packed_in(job)
    request = packed_for_job(load_sweep(Request("s.yaml")), job)
    put(study / "blue.py", "raise SystemExit")
    monkeypatch.chdir(job)
    PLUGINS.activate([])
    assert file.spec.identity() == wanted
    PLUGINS.activate([])
    assert load_sweep(request).hubs["here"].identity() == wanted


def test_a_sweeps_own_plugin_supplies_a_step_to_an_axis(study):
    axes = "{hub.recipe: [crop, [{name: fill, file: level.txt}]]}"
    put(study / "s.yaml", f"hub: phantom\nplugins: blue.py\nsearch: {{strategy: grid, axes: {axes}}}")
    sweep = load_sweep(Request("s.yaml"))
    assert [spec.plugins for spec in sweep.hubs.values()] == [(), (sweep.plugins[0].key,)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("pixels / 255", r'step "fill": ValueError: it gives float64'),
        ("pixel", r'blue.py:13: step "fill": NameError'),
        ("__import__('numpy').random.permutation(pixels)", "two results for one photo"),
        ("open('level.txt') and pixels", "blue.py:13: it reads .*level.txt"),
    ],
)
def test_a_faulty_step_is_refused_before_any_photo_is_read(study, mistake, message):
    put(study / "blue.py", STEPS.replace("showing(pixels)", f"showing({mistake})"))
    with pytest.raises(InputError, match=message):
        load_hub_file("here.yaml")
