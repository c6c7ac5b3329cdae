"""Naming a hub by a folder of photos, or by its fingerprint."""

import json
import re
import shutil

import pytest

from drsweep.classes import DR_GRADES
from drsweep.config.hub_file import load_hub_file, open_hub
from drsweep.config.shareable import packed_for_job, shareable_command, shareable_document
from drsweep.config.sweep import Request, load_sweep
from drsweep.errors import InputError
from drsweep.hub.imaging.pixels import scaled
from drsweep.hub.plan import plan_hub
from drsweep.progress import Progress
from drsweep.store.evaluations import evaluations_of
from drsweep.store.hubs import read_hub, recall_hub
from drsweep.store.keys import hub_key
from drsweep.store.sweeps import find_revision
from tests.hub import trees
from tests.hub.trees import encoded, eye, lines, put

BASE = "base: {image_size: 8, epochs: 1, model: mlp}"


def in_folders(folder, names, each=6, first=0):
    for place, name in enumerate(names):
        for number in range(first + place * each, first + (place + 1) * each):
            put(folder / name / f"eye{number:03}.jpg", number)
    return folder


def with_table(folder, name="grades.csv", numbers=range(20), photos="photos", grades=5):
    for number in numbers:
        put(folder / photos / f"eye{number:03}.jpg", number)
    put(folder / name, lines("image,grade", *(f"eye{n:03}.jpg,{n % grades}" for n in numbers)))
    return folder


def three_files(folder):
    for name, numbers in (("train_1", range(20)), ("valid", range(20, 25)), ("testLabels", range(25, 32))):
        with_table(folder, f"{name}.csv", numbers)


def like_kaggle(folder):
    with_table(folder, "train.csv", photos="train_images")
    put(folder / "test.csv", lines("image", "other.jpg"))
    put(folder / "sample_submission.csv", lines("image,grade", "other.jpg,0"))
    put(folder / "notes.txt", "Taken in 2020")


def wrapped_split(folder):
    for first, part in ((0, "train"), (10, "val"), (20, "test")):
        in_folders(folder / "archive (1)" / part, "01234", 2, first)


@pytest.mark.parametrize(
    ("make", "sources", "photos", "test_photos"),
    [
        (lambda folder: trees.class_folders(folder, 20), ["folders"], 20, 2),
        (wrapped_split, ["folders"], 30, 10),
        (with_table, ["table"], 20, 2),
        (three_files, ["table"] * 3, 32, 7),
        (like_kaggle, ["table"], 20, 2),
        (trees.aptos, ["aptos"], 20, 2),
        (trees.idrid, ["idrid"], 15, 5),
        (trees.ddr, ["ddr"], 15, 5),
    ],
)
def test_the_printed_file_gives_the_same_hub(tmp_path, store, make, sources, photos, test_photos):
    make(folder := tmp_path / "眼底 photos: #1")
    file = open_hub(str(folder))
    assert [source.name for source in file.spec.sources] == sources
    assert (file.spec.classes, file.spec.size) == (DR_GRADES, max(eye(0).shape))
    plan = plan_hub(file.spec, None, store, Progress())
    assert (len(plan.photos), sum(plan.counts["test"])) == (photos, test_photos)
    saved = load_hub_file(str(put(tmp_path / "elsewhere" / "saved.yaml", file.inferred)))
    assert (saved.name, plan_hub(saved, None, store, Progress()).inputs) == (file.spec.name, plan.inputs)


@pytest.mark.parametrize(("names", "classes"), [("01", ("0", "1")), ("12345", tuple("12345"))])
def test_other_numbers_are_a_scale_of_their_own(tmp_path, names, classes):
    found = load_hub_file(str(in_folders(tmp_path, names, 1))).classes
    assert (found.names, found.graded, found.referable_from) == (classes, len(classes), None)


@pytest.mark.parametrize("names", [["advanced", "clear", "early"], list("012345"), ["正常", "病变"]])
def test_classes_are_never_sorted_into_grades(tmp_path, store, names):
    folder = str(in_folders(tmp_path / "eyes", names))
    with pytest.raises(InputError, match="order of the classes cannot be known"):
        load_hub_file(folder)
    file = open_hub(folder, overrides=[f"classes={json.dumps(names[::-1], ensure_ascii=False)}"])
    labels = {p.id.split("/")[1]: p.label for p in plan_hub(file.spec, None, store, Progress()).photos}
    assert sorted(labels, key=labels.get) == names[::-1]
    assert load_hub_file(str(put(tmp_path / "saved.yaml", file.inferred))).classes == file.spec.classes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at: with_table(with_table(at), "second.csv"), '2 label files ("grades.csv", "second.csv")'),
        (lambda at: (trees.aptos(at), trees.idrid(at)), "several datasets: aptos, idrid"),
        (lambda at: put(at / "photos.zip", b"PK"), "photos.zip is still packed"),
        (lambda at: in_folders(at, ["photos"]), "nothing gives the grades of its 6 photos"),
        (lambda at: with_table(at, grades=10), 'row 7: the grade "5" is not one of'),
        (lambda at: (put(at / "a.jpg", 1), put(at / "b.csv", "image,age\na,70")), 'has no column "grade"'),
    ],
)
def test_a_folder_that_is_unclear_names_the_cause(tmp_path, drsweep, make, message):
    make(tmp_path / "eyes")
    done = drsweep("prepare", tmp_path / "eyes", "--store", tmp_path / "store")
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_table_in_the_layout_of_aptos_keeps_its_patients(tmp_path, store):
    for number in range(20):
        put(tmp_path / "eyes" / "train_images" / f"eye{number}.png", number)
    rows = (f"eye{number},{number % 5},{number // 2}" for number in range(20))
    put(tmp_path / "eyes" / "train.csv", lines("id_code,diagnosis,patient", *rows))
    plan = plan_hub(load_hub_file(str(tmp_path / "eyes")), None, store, Progress())
    assert len({photo.patient for photo in plan.photos}) == 10


@pytest.mark.parametrize(
    ("side", "image_sizes", "stored"),
    [(28, [64], 28), (320, [16, 224], 224), (320, [16, 240], 240), (320, [512], 254)],  # its retina
)
def test_the_stored_size_follows_the_sweep_and_the_photos(tmp_path, side, image_sizes, stored):
    for grade in (0, 4):
        put(tmp_path / "eyes" / str(grade) / "a.jpg", encoded(scaled(eye(0), side)))
    path = put(
        tmp_path / "s.yaml", f"hub: eyes\nsearch: {{strategy: grid, axes: {{image_size: {image_sizes}}}}}"
    )
    assert load_sweep(Request(str(path))).hubs["eyes"].size == stored


def test_a_folder_is_named_in_full_to_a_job_and_by_its_name_in_a_report(tmp_path, monkeypatch):
    folder = with_table(tmp_path / "private" / "eyes")
    studies = "[{axis: hub, values: [private/eyes]}]"
    path = put(tmp_path / "s.yaml", f"hub: phantom\nsearch: {{strategy: ladder, studies: {studies}}}")
    monkeypatch.chdir(folder.parent)
    sweep = load_sweep(Request(str(path), hub="eyes"))
    for_job = json.loads((tmp_path / packed_for_job(sweep, tmp_path).sweep).read_text())
    assert for_job["hub"] == for_job["search"]["studies"][0]["values"][0] == str(folder)
    assert "private" not in json.dumps(shareable_document(sweep)) + shareable_command(sweep)


@pytest.fixture
def prepared(tmp_path, drsweep, store, monkeypatch):
    """The fingerprint of the hub that `prepare` makes of the folder `my eyes`."""
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
    monkeypatch.setenv("DRSWEEP_STORE", str(store))
    done = drsweep("prepare", in_folders(tmp_path / "my eyes", "01234", 4))
    assert done.code == 0, done.err
    assert load_hub_file(str(put(tmp_path / "printed.yaml", done.out))).name == "my-eyes"
    return re.search(r"Hub my-eyes \((\w+)\)", done.out)[1]


def test_a_folder_and_its_fingerprint_are_one_hub(prepared, tmp_path, drsweep, store):
    sweep = put(tmp_path / "study.yaml", f"hub: phantom\n{BASE}")
    first = drsweep("launch", sweep, "--hub", tmp_path / "my eyes")
    assert (first.code, "\nname: my-eyes\n" in first.err, store.children("hubs")) == (0, True, [prepared])
    shutil.rmtree(tmp_path / "my eyes")
    assert "Nothing is left to train" in drsweep("launch", sweep, "--hub", prepared).err
    assert "`size` cannot change" in drsweep("launch", sweep, "--hub", prepared, "--set", "hub.size=9").err
    assert "no hub with this fingerprint" in drsweep("launch", sweep, "--hub", "0" * 16).err

    other = in_folders(tmp_path / "other", "01234", 3, first=100)
    drsweep("prepare", other, "--set", "augment=cctnet12", "--set", "split.folds=2")
    augmented = recall_hub(store, "names", "other").summary.fingerprint
    assert drsweep("evaluate", "study", "--on", other).code == 0
    (from_folder,) = evaluations_of(find_revision(store, "study"))
    drsweep("prepare", other, "--set", "size=16")
    shutil.rmtree(other)
    for entry in store.entries("sweeps"):
        if "evaluations" in entry.key:
            store.delete(entry.key)
    assert drsweep("evaluate", "study", "--on", augmented).code == 0
    (from_store,) = evaluations_of(find_revision(store, "study"))
    assert (from_store.photos, from_store.digest) == (15, from_folder.digest)
    for run, scores in from_folder.scores.items():
        assert from_store.scores[run] == pytest.approx(scores, abs=1e-4)
    smaller = recall_hub(store, "names", "other").summary.fingerprint
    assert "was not prepared like" in drsweep("evaluate", "study", "--on", smaller).err


def test_a_fingerprint_that_looks_like_a_number_survives_yaml(prepared, tmp_path, store):
    record = read_hub(store, prepared)
    for name in (
        "1234567890123456",
        "0012345678901234",
        "12345678901234e5",
        "1e99999999999999",
        "0b01010101010101",
    ):
        summary = record.summary.model_copy(update={"fingerprint": name})
        record.model_copy(update={"summary": summary}).write(store, hub_key(name))
        path = put(tmp_path / "s.yaml", f"hub: {name}\nsearch: {{strategy: grid, axes: {{hub: [{name}]}}}}")
        sweep = load_sweep(Request(str(path), store=str(store)))
        assert [hub.summary.fingerprint for hub in sweep.stored_hubs.values()] == [name]
