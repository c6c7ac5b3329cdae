import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from drsweep.hub.audit import page as audit_page
from drsweep.hub.audit.accounts import Audit
from drsweep.hub.audit.findings import verdicts
from drsweep.hub.ledger import Line
from tests.hub.trees import encoded, eye, lines, put

TRAIN, VAL, TEST = (1, 0, 0), (0, 1, 0), (0, 0, 1)


@pytest.fixture
def audit(drsweep, store, monkeypatch):
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
    monkeypatch.setenv("DRSWEEP_STORE", str(store))

    def run(*arguments):
        done = drsweep("audit", *arguments)
        assert done.code == 0, done.err
        return done.out

    return run


def pictures(page):
    found = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)" alt="([^"]*)"', page.read_text())
    return {name: np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data, name in found}


def said(*ledger, **options):
    report = Audit("a", None, ["x"], ledger, **options).as_json()
    return {key: verdict.text for key, verdict in verdicts(report).items()}


def test_versions_and_patients_in_names_are_leaks_in_a_train_val_folder(tmp_path, audit):
    folder = tmp_path / "eyes"
    for number in range(12):
        put(folder / "train" / "sick" / f"{number}_l1.jpg", number)
    put(folder / "val" / "sick" / "3_r1.jpg", 20)
    put(folder / "train" / "fine" / "scan_jpg.rf.0a1b2c3d4e5f.jpg", 21)
    put(folder / "val" / "fine" / "scan_jpg.rf.9f8e7d6c5b4a.jpg", 22)
    report = json.loads(audit(folder, "--format", "json"))
    assert report["leaks"]["photos"] == ["train/fine/scan_jpg.rf.0a1b2c3d4e5f.jpg"]
    assert report["leaks"]["patients"] == ["3"]
    text = audit(folder)
    assert "1 of 2 validation photos occur in training" in text
    assert "test photos" not in text


def test_a_split_in_label_files_is_audited_with_its_patients(tmp_path, audit):
    for part, numbers in (("train", range(6)), ("test", range(5, 8))):
        for number in numbers:
            put(tmp_path / "eyes" / f"eye{number}.jpg", number)
        rows = (f"eye{number}.jpg,{number % 5},P{number % 7}" for number in numbers)
        put(tmp_path / "eyes" / f"{part}.csv", lines("image,grade,patient", *rows))
    report = json.loads(audit(tmp_path / "eyes", "--format", "json"))
    assert (report["test_photos_in_training"], report["test_photos"]) == (1, 3)
    assert len(report["leaks"]["patients"]) == 2


def test_a_copy_joins_the_versions_of_two_photos():
    report = Audit(
        "a",
        None,
        ["x"],
        [
            Line("a1", 0, rows=TRAIN, version_of="a"),
            Line("a2", 0, reason="copy", version_of="a", copy_group="a2"),
            Line("b1", 0, rows=TEST, version_of="b", copy_group="a2"),
            Line("b2", 0, rows=TEST, version_of="b"),
            Line("c", 0, rows=TEST),
        ],
    ).as_json()
    assert (report["leaks"]["photos"], report["test_photos_in_training"]) == (["a1"], 2)


def test_a_photo_of_a_fold_does_not_leak_into_itself():
    alone = [Line(name, 0, rows=(1, 1, 0), fold=fold, signature=b"s") for fold, name in enumerate("ab")]
    assert said(*alone)["leaks.photos"] == "none (0 of 2 validation photos occur in training)"
    versions = [line._replace(version_of="v") for line in alone]
    assert said(*versions)["leaks.photos"] == "1 (2 of 2 validation photos occur in training)"


def test_a_left_out_source_leaks_only_through_photos_that_a_run_learns_from():
    def parted(*lines):
        group = [Line(str(i), 0, "p", rows, fold=fold) for i, (rows, fold) in enumerate(lines)]
        return Audit("h", None, ["a", "b"], group).as_json()["leaks"]["patients"] == ["p"]

    trained, validated, only_tested = (1, 0, 1), (0, 1, 1), (0, 0, 1)
    assert not parted((only_tested, 0), (only_tested, 1))
    assert not parted((only_tested, 0), (trained, 0))
    assert parted((only_tested, 0), (trained, 1))
    assert parted((validated, 0), (trained, 0))


def test_none_is_said_only_of_what_was_checked():
    first, second = (Line(name, 0, name, rows, signature=b"s") for name, rows in (("a", TRAIN), ("b", VAL)))
    assert {text.partition(" (")[0] for text in said(first, second).values()} == {"none"}
    unknown = said(first._replace(patient=None), second._replace(patient=None))
    assert unknown["leaks.patients"].startswith("cannot tell")
    partly = said(first, second._replace(patient=None, signature=b""))
    for key in ("duplicates", "look_alikes", "leaks.photos", "leaks.look_alikes", "leaks.patients"):
        assert "cannot tell" in partly[key]
        assert "1 of 2 photos" in partly[key]
    by_checksum = said(first._replace(signature=b""), second._replace(signature=b""))
    assert by_checksum["duplicates"].startswith("no identical files (cannot tell")
    assert by_checksum["leaks.look_alikes"].startswith("cannot tell")
    assert said(first, second._replace(rows=TRAIN))["leaks.photos"].startswith("cannot tell")


def test_names_stay_text_in_the_terminal_and_on_the_page(tmp_path, audit):
    folder, grade = tmp_path / "eyes\x1b[2J", "<b onload=x>\x1b[31m\x9b"
    for part in ("train", "test"):
        put(folder / part / grade / '"><script>\x1b]0;t\x07.jpg', 1)
    put(folder / "test" / grade / "\x1b[1mempty.jpg", b"")
    page = tmp_path / "page.html"
    text = audit(folder, "--output", page)
    assert "Photos in two splits: 1" in text
    assert not re.search("[\x1b\x07\x9b]", text + page.read_text())
    assert not re.search(r"<script|<b onload|https?:", page.read_text())
    assert "&lt;script&gt;" in page.read_text()
    assert "holds patients' photos" in page.read_text()


def test_a_hubs_page_shows_dropped_copies_with_and_without_the_raw_photos(tmp_path, audit, drsweep):
    folder, page = tmp_path / "eyes", tmp_path / "page.html"
    for number in range(20):
        put(folder / str(number % 5) / f"eye{number:02}.jpg", number)
    shutil.copy(folder / "1" / "eye01.jpg", folder / "1" / "same.jpg")
    put(folder / "2" / "resaved.jpg", encoded(eye(2), quality=90))
    assert "has no split yet" in audit(folder)
    assert drsweep("prepare", folder).code == 0
    assert audit(folder, "--output", page).startswith("Hub eyes")
    shown = pictures(page)
    numbers = {"1/eye01": 1, "1/same": 1, "2/eye02": 2, "2/resaved": 2}
    assert set(shown) == {f"folders/{name}.jpg" for name in numbers}
    for name, number in numbers.items():
        assert np.abs(shown[f"folders/{name}.jpg"].astype(int) - eye(number)).mean() < 4

    put(folder / "2" / "resaved.jpg", 77)  # no longer the photo that was dropped
    audit("eyes", "--output", page)
    assert "folders/2/resaved.jpg" not in pictures(page)
    shutil.rmtree(folder)
    audit("eyes", "--output", page)
    assert set(pictures(page)) == set(shown) - {"folders/2/resaved.jpg"}
    assert "an identical file, as stored" in page.read_text()
    assert "The files of 4 of the photos below are not at hand" in page.read_text()

    page.write_text("my notes")
    assert (drsweep("audit", "eyes", "--output", page).code, page.read_text()) == (2, "my notes")
    audit("eyes", "--output", page, "--force")
    assert pictures(page)


def test_the_page_is_bounded_and_keeps_each_leak_in_sight():
    ledger = [
        Line(f"{group}-{number}", 0, rows=TEST if number == 49 else TRAIN, copy_group=f"{group}-0")
        for group in range(200)
        for number in range(50)
    ]
    page = audit_page.render_audit(Audit("a", None, ["x"], ledger), [], {}).decode()
    assert page.count("<figure>") == 2 * audit_page.PHOTOS_PER_SECTION
    assert page.count("<b>test · x</b>") == page.count('<div class="group">') == 100
    assert "150 more are not shown" in page
