import subprocess
import sys

import pytest

from drsweep.classes import DR_GRADES, Classes
from drsweep.config.bundled import bundled_files
from drsweep.config.hub_file import load_hub_file
from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.hub.plan import plan_hub
from drsweep.hub.spec import HubSpec, smoke_version
from drsweep.options import resolved
from drsweep.progress import Progress
from tests.hub.trees import spec_of


@pytest.mark.parametrize("name", bundled_files("preprocessing_jobs"))
def test_a_bundled_hub_survives_its_record_and_has_a_smoke_version(name, store):
    spec = load_hub_file(name)
    assert spec.name == name
    assert parse(HubSpec, resolved(spec)) == spec
    smoke = smoke_version(spec)
    assert (smoke.classes, smoke.steps, smoke.variants) == (spec.classes, spec.steps, spec.variants)
    plan = plan_hub(smoke, None, store, Progress())
    assert len(plan.photos) < 60
    assert all(all(counts) for counts in plan.counts.values())


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("[no, yes]", Classes(("no", "yes"), 2)),
        ("[0, 1, 2, 3, 4]", Classes(tuple("01234"), 5, 2)),
        ("{names: [cat, dog, owl], graded: 0}", Classes(("cat", "dog", "owl"), 0)),
        ("{names: [a, b, c], referable_from: 1}", Classes(("a", "b", "c"), 3, 1)),
        (
            "[none, mild, moderate, severe, proliferative, ungradable]",
            Classes((*DR_GRADES.names, "ungradable"), 5, 2),
        ),
    ],
)
def test_classes(tmp_path, text, classes):
    assert spec_of(tmp_path, f"sources: [phantom]\nclasses: {text}").classes == classes


@pytest.mark.parametrize("setting", ["only=aptos,IDRiD", "only=[idrid, aptos]"])
def test_only_keeps_some_sources_with_their_options(setting):
    spec = load_hub_file("merged", overrides=[setting])
    assert [(source.name, source.part) for source in spec.used_sources] == [
        ("aptos", "all"),
        ("idrid", "train"),
    ]


def test_an_empty_heading_is_no_heading_and_a_year_is_a_name(tmp_path):
    assert spec_of(tmp_path, "name:\nsources: [phantom]\nsplit:") == spec_of(tmp_path, "sources: [phantom]")
    assert spec_of(tmp_path, "name: 2024\nsources: [phantom]").name == "2024"


def test_an_override_reaches_into_a_short_form():
    split = load_hub_file("retinamnist", overrides=["split.seed=3"]).split
    assert (split.official, split.seed) == (True, 3)


def test_identity_holds_no_name_path_or_spelling(tmp_path):
    first = spec_of(tmp_path / "a", "name: a\nsources: [{name: folders, path: x}]\nrecipe: crop")
    second = spec_of(
        tmp_path / "b", "sources: [{name: folders, path: y}]\nrecipe: [crop]\nsplit: {train: 0.8}"
    )
    assert first.identity() == second.identity()
    assert first.identity() != spec_of(tmp_path, "sources: [{name: folders, path: x}]\nsize: 32").identity()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sources=[aptoss]", 'Did you mean "aptos"'),
        ("sources=[aptos, aptos]", "own `alias`"),
        ("sources=[folders]", '"path" is missing'),
        ("only=messidor", 'Did you mean "messidor2"'),
        ("recipe=grahm", 'Did you mean "graham"'),
        ("recipe=[{name: clahe, clipp: 1}]", 'Did you mean "clip"'),
        ("augment=cctnet", 'Did you mean "cctnet12"'),
        ("split.val=0.3", "add up to 1.2"),
        ("split=random", "expected `official`"),
        ("split={official: true, test: 0.3}", "its own `train` and `test`"),
        ("balance.grades=[7]", "from 0 to 4"),
        ("relabel={0: helthy}", "is not a class"),
        ("classes=[a, A]", "different names"),
        ("name=../up", "not a plain name"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(setting, message):
    with pytest.raises(InputError, match=r"^merged: ") as raised:
        load_hub_file("merged", overrides=[setting])
    assert message in str(raised.value)


def test_planning_and_loading_need_neither_ray_nor_torch(tmp_path):
    code = (
        "import sys, drsweep.hub.load, drsweep.hub.build, drsweep.hub.audit.accounts\n"
        "from drsweep.cli.app import app\n"
        "app(['prepare', 'phantom', '--dry-run', '--store', sys.argv[1]], standalone_mode=False)\n"
        "assert not {'ray', 'torch', 'albumentations'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "store"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "1,200 rows (train 840, val 180, test 180)" in done.stdout
    assert "3.7 MB in the store" in done.stdout
    assert "Synthetic" in done.stdout
    assert not (tmp_path / "store").exists()
