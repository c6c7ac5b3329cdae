"""All that a plug-in runs and reads counts in a run's id and travels with it, and nothing else does."""

import ast
import importlib
import shutil
import sys
from importlib.util import spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from drsweep.config.parse import parse
from drsweep.config.sweep import Request, load_sweep
from drsweep.digest import code_digest
from drsweep.errors import InputError
from drsweep.hub.plan import plan_hub
from drsweep.models import Task
from drsweep.models.mlp import MLP
from drsweep.plugins.loading import PLUGINS
from drsweep.progress import Progress
from drsweep.scheduling.identity import StoredSweep
from drsweep.store import open_store
from drsweep.store.plugins import read_plugin
from drsweep.training.config import RunConfig
from tests.plugins.test_plugins import edit, photo_file
from tests.sweeps import write_sweep

MODEL = """\
import importlib, sys, tempfile
from dataclasses import dataclass
from pathlib import Path
import numpy, pyarrow.csv, safetensors.torch, torch
from drsweep.plugin import Model, data_file, option, register
HERE = Path(__file__).parent
{top}

class Net(torch.nn.Sequential):
    def forward(self, photos):
        {forward}
        return super().forward(photos.mean((2, 3)))

@register("own")
@dataclass(frozen=True)
class Own(Model):
    source: str = option("none", "A file or a module.")

    def build(self, task):
        {build}
        return Net(torch.nn.Linear(3, int(WIDTH)), torch.nn.Linear(int(WIDTH), task.outputs))
"""


@pytest.fixture(autouse=True)
def study(tmp_path):
    (tmp_path / "study").mkdir()
    yield tmp_path / "study"
    PLUGINS.activate([])


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def write_model(folder, top="WIDTH = 8", build="pass", forward="pass"):
    return put(folder / "own.py", MODEL.format(top=top, build=build, forward=forward))


@pytest.fixture
def plan(store, study):
    """A launch up to its specs, one for each example, with the plug-ins stored."""

    def plan(base=None, search=None, folder=study, plugins=("own.py",)):
        sweep = load_sweep(
            Request(str(write_sweep(folder, search, base or {"model": "own"}, plugins=plugins)))
        )
        hubs = {name: plan_hub(spec, None, store, Progress()).summary for name, spec in sweep.hubs.items()}
        stored = StoredSweep(sweep, store, hubs)
        for plugin in stored.plugins:
            plugin.save(store)
        return [stored.runs_of(config, [0])[0] for config in sweep.examples]

    return plan


def network_on_a_worker(spec):
    PLUGINS.activate([])
    PLUGINS.provide(read_plugin(spec.store, digest) for digest in spec.plugins)
    return parse(RunConfig, spec.config).model.build(Task(5, 8))


IMPORTS = {
    "beside": ("study/helper.py", {"top": "from helper import WIDTH"}),
    "namespace package": ("study/blocks/helper.py", {"top": "from blocks.helper import WIDTH"}),
    "on the path": ("path/helper.py", {"top": "from helper import WIDTH"}),
    "editable install": ("checkout/editable.py", {"top": "from editable import WIDTH"}),
    "path edit": (
        "lib/helper.py",
        {"top": "sys.path.insert(0, str(HERE / '..' / 'lib')); from helper import WIDTH"},
    ),
    "in a function": ("path/helper.py", {"build": "from helper import WIDTH"}),
    "by name": ("path/helper.py", {"build": "WIDTH = importlib.import_module('hel' + 'per').WIDTH"}),
}


@pytest.mark.parametrize("way", IMPORTS)
def test_imported_code_counts_and_travels(plan, study, tmp_path, monkeypatch, way):
    class Editable:
        def find_spec(self, name, path, target=None):
            return spec_from_file_location(name, helper) if name == "editable" else None

    helper = put(tmp_path / IMPORTS[way][0], "WIDTH = 8\n")
    monkeypatch.syspath_prepend(tmp_path / "path")
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Editable()])
    write_model(study, **IMPORTS[way][1])
    (first,) = plan()
    edit(helper, "8", "9")
    (second,) = plan()
    edit(helper, "9", "1")
    assert first.run != second.run
    assert [network_on_a_worker(spec)[0].out_features for spec in (first, second)] == [8, 9]


def test_an_older_copy_that_a_notebook_imported_is_not_what_runs(plan, study, monkeypatch):
    helper = put(study / "helper.py", "WIDTH = 8\n")
    write_model(study, top="WIDTH = importlib.import_module('hel' + 'per').WIDTH")
    monkeypatch.syspath_prepend(study)
    importlib.import_module("own")
    edit(helper, "8", "16")
    (spec,) = plan()
    assert parse(RunConfig, spec.config).model.build(Task(5, 8))[0].out_features == 16


def test_a_component_that_no_plugin_supplies_is_refused(plan, study, monkeypatch):
    write_model(study)
    monkeypatch.syspath_prepend(study)
    importlib.import_module("own")
    with pytest.raises(InputError, match="List its file under `plugins:`"):
        plan(plugins=[])
    plan()


READS = {
    "open": ("w.txt", "open({}).read()"),
    "pathlib": ("w.txt", "Path({}).read_text()"),
    "numpy": ("w.npy", "numpy.load({})"),
    "arrow": (
        "w.txt",
        "pyarrow.csv.read_csv({}, pyarrow.csv.ReadOptions(column_names=['w']))['w'][0].as_py()",
    ),
    "torch": ("w.pt", "torch.load({})"),
    "safetensors": ("w.safetensors", "safetensors.torch.load_file({})['width']"),
}


def write_width(file, width):
    {
        ".txt": lambda: file.write_text(f"{width}\n"),
        ".npy": lambda: np.save(file, width),
        ".pt": lambda: torch.save(torch.tensor(width), file),
        ".safetensors": lambda: safetensors.torch.save_file({"width": torch.tensor(width)}, file),
    }[file.suffix]()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("reader", "when", "path"),
    [
        ("open", "top", "'{study}/{name}'"),
        ("pathlib", "build", "HERE / '{name}'"),
        ("numpy", "build", "self.source"),
        ("torch", "top", "HERE / '{name}'"),
        ("safetensors", "build", "'{study}/{name}'"),
        ("arrow", "build", "'{study}/{name}'"),
        ("pathlib", "build", "'{name}'"),
    ],
)
def test_a_file_is_refused_until_declared_and_then_counts_and_travels(
    plan, study, monkeypatch, reader, when, path
):
    name, read = READS[reader]
    path, base = path.format(study=study, name=name), {"model": {"name": "own", "source": name}}
    base["model"]["source"] = name if path == "self.source" else "none"
    monkeypatch.chdir(study)
    write_width(study / name, 8)
    write_model(study, **{when: f"WIDTH = {read.format(path)}"})
    with pytest.raises(InputError, match=rf"own\.py:\d+: it reads {study / name}.*data_file\('{name}'\)"):
        plan(base)

    write_model(study, **{when: f"WIDTH = {read.format(f'data_file({path})')}"})
    (first,) = plan(base)
    write_width(study / name, 9)
    (second,) = plan(base)
    (study / name).unlink()
    assert first.run != second.run
    assert [network_on_a_worker(spec)[0].out_features for spec in (first, second)] == [8, 9]


def test_a_read_that_the_plugin_catches_is_refused_all_the_same(plan, study):
    put(study / "w.txt", "9")
    write_model(study, top="try: WIDTH = (HERE / 'w.txt').read_text()\nexcept Exception: WIDTH = 8")
    with pytest.raises(InputError, match="it reads"):
        plan()


@pytest.mark.parametrize(
    "late", ["Path('{file}').read_text()", "sys.path.append('{file.parent}'); __import__('la' + 'te')"]
)
def test_what_the_launch_could_not_see_fails_on_the_worker(plan, study, tmp_path, late):
    late = late.format(file=put(tmp_path / "elsewhere" / "late.py", "WIDTH = 9"))
    write_model(study, forward=f"if len(photos) > 2: {late}")
    network = network_on_a_worker(*plan())
    with pytest.raises(InputError, match=r"own\.py:11: it (reads|runs) .*late\.py"):
        network(torch.zeros(3, 3, 8, 8))


def test_libraries_caches_and_temporary_files_raise_no_alarm(plan, study, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(put(tmp_path / "hf" / "model.bin", "").parent))
    reads = [
        "Path('/proc/cpuinfo').exists() and Path('/proc/cpuinfo').read_text()",
        "Path(numpy.__file__).read_text(), Path(__file__).read_text()",
        f"Path('{tmp_path}/hf/model.bin').read_bytes()",
        "with tempfile.TemporaryDirectory() as t: torch.save(1, f'{t}/w.pt'); torch.load(f'{t}/w.pt')",
        "with tempfile.NamedTemporaryFile() as t: Path(t.name).read_bytes()",
        "import timm; timm.create_model('test_resnet')",
    ]
    write_model(study, build="\n        ".join(reads))
    assert network_on_a_worker(*plan())[0].out_features == 8


def test_a_file_that_an_option_names_counts_only_in_its_own_runs(plan, study):
    write_model(study, build="WIDTH = data_file(self.source).read_text()")
    files = [put(study / name / "w.txt", "8") for name in "ab"]
    base = {"model": {"name": "own", "source": "a/w.txt"}}
    search = {"strategy": "grid", "axes": {"model.source": ["a/w.txt", "b/w.txt"]}}
    before = plan(base, search)
    edit(files[1], "8", "9")
    after = plan(base, search)
    assert [old.run == new.run for old, new in zip(before, after, strict=True)] == [True, True, False]
    assert [network_on_a_worker(spec)[0].out_features for spec in after] == [8, 8, 9]


def test_comments_layout_and_location_change_no_id_but_tracebacks_follow_them(plan, study, tmp_path):
    put(study / "w.txt", "8")
    write_model(study, "WIDTH = data_file(HERE / 'w.txt').read_text()", forward="assert len(photos) == 2")
    (first,) = plan()
    moved = Path(shutil.move(study, tmp_path / "moved"))
    put(moved / "unrelated.py", "NOTES = 1")
    code = ast.unparse(ast.parse((moved / "own.py").read_text()))
    text = '"""My model."""\n' + "# A remark.\n" * 50 + code
    (moved / "own.py").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (second,) = plan(folder=moved)
    assert first == second
    with pytest.raises(AssertionError) as failure:
        network_on_a_worker(second)(torch.zeros(3, 3, 8, 8))
    assert "assert len(photos)" in text.splitlines()[failure.traceback[-1].lineno]


def test_the_digest_of_code_is_pinned_and_tells_small_edits_apart():
    text = "def f(x, *, y=None):\n    return {**x, 1: f'{y!r:>{x}}'}\n"
    assert code_digest(text) == "3798b471b4f54b28"
    edits = ["x = 1", "x = 1.0", "x = True", "x = '1'", "x = 0", "x = None", "x = ''", "x = (1,)", "x = [1]"]
    edits += ["if a:\n b\n c", "if a:\n b\nc", "a[1:]", "a[:1]", "from . import a", "from .. import a"]
    assert len(set(map(code_digest, edits))) == len(edits)


SCHEDULE = """\
from dataclasses import dataclass
from drsweep.plugin import Schedule, register
@register("halved")
@dataclass(frozen=True)
class Halved(Schedule):
    def decay(self, epoch, epochs, losses):
        return 0.5
"""


def test_any_kind_of_component_counts_and_is_unloaded(plan, study):
    put(study / "own.py", SCHEDULE)
    search = {"strategy": "grid", "axes": {"schedule": ["constant", "halved"]}}
    before = plan({"model": "mlp"}, search)
    edit(study / "own.py", "0.5", "0.25")
    after = plan({"model": "mlp"}, search)
    assert [old.run == new.run for old, new in zip(before, after, strict=True)] == [True, True, False]
    assert [len(spec.plugins) for spec in after] == [0, 0, 1]
    PLUGINS.activate([])
    with pytest.raises(InputError, match="there is no schedule"):
        parse(RunConfig, after[2].config)


def test_a_component_that_a_helper_makes_belongs_to_the_module_that_asks_for_it(plan, study):
    lines = SCHEDULE.replace("0.5", "factor").splitlines()
    put(study / "maker.py", "def make(factor):\n" + "".join(f"    {line}\n" for line in lines))
    put(study / "own.py", "from maker import make\nmake(0.5)")
    (first,) = plan({"schedule": "halved"})
    edit(study / "own.py", "0.5", "0.25")
    assert plan({"schedule": "halved"})[0].run != first.run


def test_a_subclass_carries_the_version_of_the_built_in(plan, study, monkeypatch):
    text = (
        "from drsweep.models.mlp import MLP\n@register('deeper')\n@dataclass(frozen=True)\nclass D(MLP): pass"
    )
    write_model(study, top=text)
    (first,) = plan({"model": "deeper"})
    monkeypatch.setattr(MLP, "version", MLP.version + 1)
    assert plan({"model": "deeper"})[0].run != first.run


@pytest.mark.parametrize("effect", ["SETTING = {}", "import torch; torch.set_printoptions(precision={})"])
def test_a_plugin_that_may_change_any_run_counts_in_all(plan, study, effect):
    runs = set()
    for value in (5, 4):
        put(study / "own.py", effect.format(value) + ("\n" + SCHEDULE if "torch" in effect else ""))
        (spec,) = plan({"model": "mlp"})
        assert len(spec.plugins) == 1
        runs.add(spec.run)
    assert len(runs | {plan({"model": "mlp"}, plugins=[])[0].run}) == 3


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("torch.nn.ReLU.forward = abs", r"own\.py:7: it changes torch\.nn\.ReLU\.forward"),
        ("from torch import nn; setattr(nn, 'ReLU', nn.Tanh)", r"own\.py:7: it changes torch\.nn"),
        (
            "from drsweep.search.grid import Grid\n"
            "@register('g')\n@dataclass(frozen=True)\nclass G(Grid): pass",
            'registers the strategy "g"',
        ),
    ],
)
def test_what_cannot_be_made_to_count_is_refused_and_leaves_no_trace(plan, study, top, message):
    write_model(study, top=top)
    path, modules = list(sys.path), {"tests", "own"} & set(sys.modules)
    with pytest.raises(InputError, match=message):
        plan()
    assert (sys.path, {"tests", "own"} & set(sys.modules)) == (path, modules)
    write_model(study)
    plan()


@pytest.mark.parametrize("content", [None, b"", b'{"module": "own", "files": {}}'])
def test_a_lost_record_or_declared_file_is_written_again(plan, study, store, content):
    put(study / "w.txt", "8")
    write_model(study, "WIDTH = data_file('w.txt').read_text()")
    plan()
    files = {entry.key: store.read(entry.key) for entry in store.entries("plugins")}
    assert len(files) == 2
    for key in files:
        store.delete(key) if content is None else store.write(key, content)
        plan()
        assert store.read(key) == files[key]


def test_a_submitted_job_gets_the_same_runs_from_the_records_alone(plan, study, tmp_path):
    put(study / "w.txt", "8")
    write_model(study, build="WIDTH = data_file(self.source).read_text()")
    base = {"model": {"name": "own", "source": "w.txt"}}
    (spec,) = plan(base)
    assert PLUGINS.option_naming(study / "w.txt") == "w.txt"
    plugin = PLUGINS.named("own")
    plugin.save(open_store(str(tmp_path / "parcel")))
    assert plan(base, folder=tmp_path / "parcel", plugins=[plugin.key]) == [spec]


def test_an_export_has_the_declared_files_and_accepts_new_comments(drsweep, study, store, tmp_path):
    write_width(study / "w.npy", 8)
    put(study / "blocks" / "sizes.py", "EXTRA = 1")
    plugin = write_model(
        study, "from blocks.sizes import EXTRA", "WIDTH = numpy.load(data_file(self.source)) + EXTRA"
    )
    base = {"model": {"name": "own", "source": str(study / "w.npy")}}
    sweep, model = write_sweep(study, base=base, plugins=["own.py"]), tmp_path / "model"
    assert drsweep("launch", sweep, "--store", store, "--address", "inline").code == 0
    assert drsweep("export", "study", "--output", model, "--store", store).code == 0
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in model.rglob("*") if file.is_file())

    (study / "w.npy").unlink()
    edit(plugin, "class Net", "# A remark.\nclass Net")
    predict = ("predict", model, photo_file(tmp_path / "new"), "--format", "csv", "--plugin")
    answers = [drsweep(*predict, file) for file in (plugin, model / "plugins" / "own.py")]
    assert answers[0] == answers[1]
    assert (answers[0].code, "p_mild" in answers[0].out) == (0, True), answers[0].err
    edit(study / "blocks" / "sizes.py", "1", "2")
    assert "is not the code that it was trained with" in drsweep(*predict, plugin).err
