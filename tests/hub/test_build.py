import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from benchmarks.duplicates import SHOT_TWICE
from cluster.local import BUCKET
from drsweep.config.hub_file import load_hub_file
from drsweep.digest import digest
from drsweep.errors import DrsweepError, InputError
from drsweep.hub.imaging.pixels import scaled
from drsweep.hub.ledger import read_ledger
from drsweep.hub.load import load_hub
from drsweep.hub.matching import Marks, find_matches
from drsweep.hub.photos import StoredFile
from drsweep.hub.plan import HubPlan, plan_hub
from drsweep.hub.recipes import preprocess
from drsweep.hub.spec import as_in_0_1_0
from drsweep.store import open_store
from tests.hub import trees
from tests.hub.trees import Log, build, encoded, eye, put, spec_of

FOLDERS = "sources: [{name: folders, path: eyes}]\nsize: 16\n"


def audit_of(drsweep, hub, store):
    done = drsweep("audit", hub, "--store", store, "--format", "json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def test_merged_from_five_datasets(one_worker, drsweep, tmp_path, store):
    data = trees.all_five(tmp_path / "data")
    photos = data / "aptos2019-blindness-detection" / "train_images"
    put(photos / "a00000000002.png", encoded(scaled(eye(100), 100), "PNG"))  # EyePACS 0_left, same grade
    put(photos / "a00000000003.png", (photos / "a00000000004.png").read_bytes())  # grades 1 and 2
    put(photos / "extra.png", 99)
    done = drsweep("prepare", "merged", "--data", data, "--store", store, "--set", "size=24")
    assert done.code == 0, done.err
    assert "Hub merged" in done.out

    report = audit_of(drsweep, "merged", store)
    assert report["duplicates"] == [
        ["aptos/a00000000002", "eyepacs/0_left"],
        ["aptos/a00000000003", "aptos/a00000000004"],
    ]
    assert (report["listed"], report["photos"], len(report["rejected"])) == (101, 93, 8)
    assert report["leaks"] == {"photos": [], "patients": [], "look_alikes": []}
    assert {"id": "aptos/extra.png", "reason": "not in the label file"} in report["rejected"]

    spec = load_hub_file("merged", overrides=["size=24"])
    record = plan_hub(spec, str(data), store, Log())
    arrays = load_hub(store, record, 24)
    assert {split: len(rows.labels) for split, rows in arrays.items()} == report["rows"]
    assert set(np.unique(arrays["train"].photo, return_counts=True)[1]) == {13}
    assert not set(arrays["train"].patient) & {*arrays["val"].patient, *arrays["test"].patient}
    plan = plan_hub(spec, str(data), open_store(str(tmp_path / "empty")), Log())
    originals = {photo.id: photo for photo in plan.photos}
    val = arrays["val"]
    assert list(val.photo) == sorted(val.photo)
    for image, label, name, source in zip(val.images, val.labels, val.photo, val.source, strict=True):
        np.testing.assert_array_equal(image, preprocess(originals[name].origin.read(), spec.steps, 24))
        assert (label, source) == (originals[name].label, originals[name].source)

    done = drsweep("audit", "merged", "--store", store, "--output", tmp_path / "sheet.png")
    assert "101 photos = 93 in use + 8 rejected + 0 undersampled" in done.out
    assert "Patients in two splits: none" in done.out
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (7 * 164, 5 * (20 + 3 * 182))  # five photos: raw, 5 steps, stored, 12 variants

    assert drsweep("prepare", "merged_paper", "--data", data, "--store", store, "--set", "size=24").code == 0
    leaky = audit_of(drsweep, "merged_paper", store)
    assert leaky["hub"]["leaky"]
    assert leaky["test_photos_in_training"] >= 0.98 * leaky["test_photos"] > 0
    assert len(leaky["leaks"]["photos"]) > 0.9 * leaky["photos"]


def test_real_idrid_has_the_known_copies_and_eyes_shot_twice(one_worker, real_data, drsweep, store):
    assert drsweep("prepare", "idrid", "--data", real_data, "--store", store, "--set", "size=16").code == 0
    report = audit_of(drsweep, "idrid", store)
    numbers = [[name[-3:] for name in group] for group in report["duplicates"]]
    assert numbers == [
        ["064", "118"],
        ["021", "391"],
        ["028", "327"],
        ["045", "333"],
        ["073", "375"],
        ["079", "279"],
    ]
    shot_twice = [sorted(name[-3:] for name in pair) for pair in SHOT_TWICE]
    assert sorted(sorted(name[-3:] for name in ids) for ids in report["look_alikes"]) == sorted(shot_twice)
    # Training's 017 shows the eye of testing's 072, so it leaves too.
    assert (report["rows"]["test"], report["photos"]) == (103, 507)
    assert report["leaks"] == {"photos": [], "patients": None, "look_alikes": []}


def test_the_same_hub_from_another_folder_and_one_worker(ray_cluster, tmp_path, store, request):
    import ray

    trees.class_folders(tmp_path / "here" / "eyes", 70)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    text = FOLDERS + "augment: [zoom_1.2, colour_jitter, gamma]"
    on_ray = build(spec_of(tmp_path / "here", text), store, address=None)
    deadline = time.monotonic() + 10
    while ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"]:
        assert time.monotonic() < deadline, "the build still holds CPUs"
        time.sleep(0.1)
    request.getfixturevalue("one_worker")
    alone = build(spec_of(tmp_path / "there", text), open_store(str(tmp_path / "other")))
    assert (alone.summary, alone.shards) == (on_ray.summary, on_ray.shards)


KILLED_BUILD = """
import os, sys
from drsweep.config.hub_file import load_hub_file
from drsweep.hub.build import build_hub
from drsweep.hub.plan import plan_hub
from drsweep.progress import Progress
from drsweep.store import open_store

class Killer(Progress):
    def stage(self, name, done, total):
        if name == "Preprocessing" and done >= 128:
            os.kill(os.getpid(), 9)

store = open_store(sys.argv[2])
build_hub(plan_hub(load_hub_file(sys.argv[1]), None, store, Killer()), store, Killer(), "inline")
"""


def test_a_killed_build_goes_on_where_it_stopped(drsweep, tmp_path, store):
    spec = spec_of(tmp_path, "sources: [{name: phantom, patients: 66}]\nsize: 16")
    assert (
        subprocess.run([sys.executable, "-c", KILLED_BUILD, tmp_path / "hub.yaml", store.url]).returncode
        == -9
    )
    assert isinstance(plan_hub(spec, None, store, Log()), HubPlan)
    assert "has not been built" in drsweep("audit", tmp_path / "hub.yaml", "--store", store).err
    kept = {entry for entry in store.entries("hubs") if "/train/" in entry.key}
    log = Log()
    record = build(spec, store, log=log)
    assert log.stages[:2] == [("Checking photos", 132, 132), ("Preprocessing", 128, 132)]
    assert len(kept) == 2
    assert kept <= set(store.entries("hubs"))
    assert record.shards == build(spec, open_store(str(tmp_path / "unbroken"))).shards


def test_a_workers_error_arrives_as_a_message(ray_cluster, tmp_path, store):
    paths = trees.class_folders(tmp_path / "eyes", 20)

    class Meddler(Log):
        def stage(self, name, done, total):
            if (name, done) == ("Preprocessing", 0):
                put(paths[7], 99)

    with pytest.raises(DrsweepError, match=r"^folders/Moderate/eye007.jpg changed while"):
        build(spec_of(tmp_path, FOLDERS), store, log=Meddler(), address=None)


def test_what_changes_the_fingerprint_and_what_is_read_again(one_worker, tmp_path, store, monkeypatch):
    paths = trees.class_folders(tmp_path / "eyes", 30)
    spec = spec_of(tmp_path, FOLDERS)
    first = build(spec, store)
    reads, read = [], StoredFile.read
    monkeypatch.setattr(StoredFile, "read", lambda file: reads.append(file.entry.key) or read(file))
    assert plan_hub(spec, None, store, Log()) == first
    paths[0].touch()
    assert build(spec, store).found_at(None) == first.found_at(None)
    assert reads == ["No_DR/eye000.jpg"]

    other = build(spec_of(tmp_path, FOLDERS, "recipe=graham", "size=20", "balance.cap=2"), store).summary
    assert other.fingerprint != first.summary.fingerprint
    assert (other.val_digest, other.test_digest) == (first.summary.val_digest, first.summary.test_digest)

    put(paths[1], 77)
    new_photo = build(spec, store)
    paths[2].rename(paths[0].parent / paths[2].name)
    assert len({hub.summary.fingerprint for hub in (first, new_photo, build(spec, store))}) == 3


def test_photos_on_s3_give_the_same_hub(one_worker, s3, tmp_path, store):
    local = open_store(str(trees.messidor2(tmp_path / "data").parent))
    remote = open_store(f"s3://{BUCKET}/raw photos")
    for entry in local.entries():
        remote.write(entry.key, local.read(entry.key))
    spec = load_hub_file("merged", overrides=["only=messidor2", "recipe=crop", "augment=none", "size=16"])
    record = build(spec, store, remote)
    assert record.found_at(None) == build(spec, open_store(str(tmp_path / "other")), local).found_at(None)
    assert plan_hub(spec, remote.url, store, Log()) == record


def test_a_changed_label_is_noticed(one_worker, tmp_path, store):
    labels = trees.aptos(tmp_path) / "train.csv"
    spec = spec_of(tmp_path, "sources: [aptos]\nsize: 16")
    first = build(spec, store, tmp_path)
    put(labels, labels.read_text().replace("a00000000000,3", "a00000000000,1"))
    assert build(spec, store, tmp_path).summary.fingerprint != first.summary.fingerprint


def test_going_back_to_an_older_hub_makes_it_the_latest(one_worker, drsweep, tmp_path, store):
    trees.class_folders(tmp_path / "eyes", 20)
    for size in (16, 20):
        build(spec_of(tmp_path, FOLDERS, f"size={size}"), store)
    assert "is already in" in drsweep("prepare", tmp_path / "hub.yaml", "--store", store).out
    assert audit_of(drsweep, "hub", store)["hub"]["size"] == 16


def test_a_name_that_is_not_utf8_and_a_class_with_no_photos(one_worker, tmp_path, store):
    for number in range(20):
        put(tmp_path / "eyes" / str(number % 4) / f"caf\udce9{number}.jpg", number)
    log = Log()
    assert len(load_hub(store, build(spec_of(tmp_path, FOLDERS), store, log=log), 16)["train"].photo) == 16
    assert "no training photo is proliferative" in log.notes[0]


def test_only_photos_that_survive_balancing_are_preprocessed(one_worker, drsweep, tmp_path, store):
    trees.class_folders(tmp_path / "eyes", 50)
    log = Log()
    record = build(spec_of(tmp_path, FOLDERS + "balance: {cap: 3, grades: [0, 2]}"), store, log=log)
    assert record.summary.counts["train"] == (3, 8, 3, 8, 8)
    assert log.stages[-1] == ("Preprocessing", 40, 40)
    assert audit_of(drsweep, record.summary.fingerprint, store)["undersampled"] == 10


def test_bad_photos_are_listed_until_two_percent_are_lost(one_worker, drsweep, tmp_path, store):
    paths = trees.class_folders(tmp_path / "eyes", 150)
    put(paths[0], b"")
    put(paths[1], paths[1].read_bytes()[:1200])
    put(paths[2], encoded(eye(0) * 0))
    build(spec_of(tmp_path, FOLDERS), store)
    reasons = [item["reason"] for item in audit_of(drsweep, "hub", store)["rejected"]]
    assert sorted(reasons) == ["all black", "empty file", "truncated or damaged"]
    put(paths[3], b"")
    with pytest.raises(InputError, match=r"folders: 4 of 150 photos \(2.7%\)"):
        build(spec_of(tmp_path, FOLDERS), store)


def test_the_store_alone_tells_which_photos_two_hubs_share(one_worker, tmp_path, store):
    trees.class_folders(tmp_path / "a" / "eyes", 20)
    for number in range(18, 40):
        put(tmp_path / "b" / "eyes" / "0" / f"{number}.png", number)
    marks = {
        f"{name}:{line.id}": Marks(line.sha256, line.signature)
        for name in "ab"
        for line in read_ledger(store, build(spec_of(tmp_path / name, FOLDERS), store).summary.fingerprint)
    }
    assert sorted(group[1] for group in find_matches(marks).copies) == [
        "b:folders/0/18.png",
        "b:folders/0/19.png",
    ]


def test_a_users_own_folders_are_audited_for_leaks(drsweep, tmp_path, store):
    folder = tmp_path / "study"
    for number in range(12):
        put(folder / ("train", "Validation", "test")[number % 3] / "[red]a" / f"{number}_left.jpg", number)
    assert audit_of(drsweep, folder, store)["leaks"] == {"photos": [], "patients": [], "look_alikes": []}
    put(folder / "test" / "b" / "flipped.png", encoded(eye(0)[::-1], "PNG"))
    put(folder / "test" / "b" / "darker.png", encoded(eye(6) // 3 * 2, "PNG"))
    put(folder / "test" / "b" / "3_right.jpg", 50)
    put(folder / "test" / "b" / "broken.jpg", b"")
    report = audit_of(drsweep, folder, store)
    assert report["leaks"] == {
        "photos": ["test/b/flipped.png"],
        "patients": ["3"],
        "look_alikes": ["test/b/darker.png"],
    }
    assert report["rejected"] == [{"id": "test/b/broken.jpg", "reason": "empty file"}]
    assert "[red]a" in drsweep("audit", folder, "--store", store).out
    assert not store.entries()


def test_the_split_and_pixels_change_only_with_the_version(one_worker, tmp_path, store):
    """If this fails on purpose, raise VERSION in drsweep/hub/spec.py, or the changed component's version."""
    spec = spec_of(tmp_path, "sources: [{name: phantom, patients: 20}]\nsize: 16\naugment: cctnet12")
    arrays = load_hub(store, build(spec, store), 16)
    assert digest(as_in_0_1_0(spec.identity())) == "7739c4139dd6fe69"
    assert spec.identity()["version"] == 2
    assert set(arrays["val"].patient) == {"phantom/000009", "phantom/000015"}
    assert arrays["train"].images.std() == pytest.approx(54.19, abs=0.05)
    spreads = [
        preprocess(encoded(eye(3, 700), "PNG"), load_hub_file(hub).steps, 64).std()
        for hub in ("merged", "eyepacs", "aptos")
    ]
    assert spreads == pytest.approx([54.86, 53.08, 21.18], abs=0.05)
