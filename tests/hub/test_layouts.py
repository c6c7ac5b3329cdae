"""The forms in which people download public datasets, and what is said when a part is missing."""

import shutil
from collections import Counter

import numpy as np
import pytest

from drsweep.errors import InputError
from drsweep.hub.photos import SPLITS
from drsweep.hub.sources import label_file
from drsweep.hub.sources.places import Incomplete, NotFound
from drsweep.store.local import LocalStore
from drsweep.text import CONTROL
from tests.hub import trees
from tests.hub.trees import lines, listed, put

NAMES = [f"e{number}" for number in range(5)]
TABLE = "sources: [{name: table, file: labels.csv}]"


def graded(labels, header, photos, names=NAMES, row="{},{}"):
    put(labels, lines(*filter(None, [header]), *(row.format(name, n % 5) for n, name in enumerate(names))))
    for name in names:
        put(photos / f"{name}.jpg", b"never read")


def grades(photos):
    return [photo.label for photo in photos]


def test_a_split_in_three_label_files_is_kept(tmp_path):
    files = dict(zip(SPLITS, ("train_1.csv", "valid.csv", "test.csv"), strict=True))
    for part, file in files.items():
        photos = tmp_path / f"{part}_images" / f"{part}_images"
        graded(tmp_path / file, "id_code,diagnosis", photos, [f"{part}{name}" for name in NAMES])
    tables = [f"{{name: table, alias: {part}, part: {part}, file: {file}}}" for part, file in files.items()]
    for sources in ("{name: aptos, path: .}", ", ".join(tables)):
        photos = listed(tmp_path, f"sources: [{sources}]")
        assert [(photo.official_split, photo.own_id) for photo in photos] == [
            (part, f"{part}{name}") for part in sorted(SPLITS) for name in NAMES
        ]


def test_parts_that_number_their_photos_alike_each_find_their_own(tmp_path):
    for part in ("train", "test"):
        graded(tmp_path / f"{part}.txt", "", tmp_path / part, row="{}.jpg {}")
    photos = listed(tmp_path, "sources: [{name: table, file: test.txt, part: test}]")
    assert [photo.id for photo in photos] == [f"table/test/{name}.jpg" for name in NAMES]


def test_one_table_for_photos_in_the_folders_of_a_split(tmp_path):
    graded(tmp_path / "labels.csv", "photo,grade", tmp_path / "train")
    assert {photo.official_split for photo in listed(tmp_path, TABLE)} == {None}
    put(tmp_path / "test" / "e4.jpg", b"")
    (tmp_path / "train" / "e4.jpg").unlink()
    assert [photo.official_split for photo in listed(tmp_path, TABLE)] == ["test"] + ["train"] * 4


def test_a_split_column_is_reported_unasked_unless_it_holds_other_words(tmp_path):
    graded(tmp_path / "labels.csv", "photo,grade,Split", tmp_path, row="{},{},Testing")
    assert {photo.official_split for photo in listed(tmp_path, TABLE)} == {"test"}
    put(tmp_path / "labels.csv", (tmp_path / "labels.csv").read_text().replace("4,Testing", "4,spare"))
    log = trees.Log()
    assert {photo.official_split for photo in listed(tmp_path, TABLE, log)} == {None}
    assert 'row 6: the split is "spare"' in log.notes[0]


@pytest.mark.parametrize(
    ("labels", "photos"),
    [
        ("trainLabels.csv", "resized_train/resized_train"),
        ("trainLabels_cropped.csv", "resized_train_cropped/resized_train_cropped"),
        ("trainLabels.csv/trainLabels.csv", "train/train"),
    ],
)
def test_eyepacs_repacks(tmp_path, labels, photos):
    graded(tmp_path / labels, "image,level", tmp_path / photos, ["16_left", "16_right"])
    found = [
        (p.id, p.label, p.patient, p.eye) for p in listed(tmp_path, "sources: [{name: eyepacs, path: .}]")
    ]
    assert found == [
        ("eyepacs/16_left", 0, "eyepacs/16", "left"),
        ("eyepacs/16_right", 1, "eyepacs/16", "right"),
    ]


def test_messidor_as_two_downloads(tmp_path):
    graded(tmp_path / "grades/messidor_data.csv", "image_id,adjudicated_dr_grade", tmp_path / "photos/IMAGES")
    put(tmp_path / "photos/messidor-2.csv", lines("left;right ", "e0.jpg;e1.jpg "))
    put(tmp_path / "another/IMAGES/x.jpg", b"")
    photos = listed(tmp_path, "sources: [{name: messidor2, path: .}]")
    assert grades(photos) == [0, 1, 2, 3, 4]
    assert photos[0].patient == photos[1].patient == "messidor2/e0"


@pytest.mark.parametrize(
    "folders",
    [
        ("anodr", "bmilddr", "cmoderatedr", "dseveredr", "eproliferativedr"),
        ("0 - No_DR", "1_Mild", "2 Moderate", "3-Severe", "4_Proliferate_DR"),
    ],
)
def test_class_folders_named_to_sort(tmp_path, folders):
    for name in folders:
        put(tmp_path / "eyes" / "val" / name / "a.jpg", b"")
    assert grades(listed(tmp_path, "sources: [{name: folders, path: eyes}]")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("row", ["my photos/{}.jpg {}", "{},{}", "{}.jpg\t{}.0\r", '"{}.jpg";"{}"', "{} {}"])
def test_lists_with_no_header(tmp_path, row):
    graded(tmp_path / "labels.csv", "", tmp_path / "my photos", row=row)
    assert grades(listed(tmp_path, TABLE)) == [0, 1, 2, 3, 4]


def test_a_column_for_each_class(tmp_path):
    graded(tmp_path / "labels.csv", "", tmp_path)
    rows = ["filename, Mild, No_DR, Unlabeled", "e0.jpg, 0, 1, 0", "e1.jpg, 1, 0, 0", "e2.jpg, 0, 0, 1"]
    put(tmp_path / "labels.csv", lines(*rows))
    assert grades(listed(tmp_path, TABLE)) == [0, 1]
    put(tmp_path / "labels.csv", lines(*rows, "e3.jpg, 1, 1, 0"))
    with pytest.raises(InputError, match='row 5: has a 1 under both "Mild" and "No_DR"'):
        listed(tmp_path, TABLE)
    put(tmp_path / "labels.csv", lines(*rows, "e3.jpg, 1, , ", "e4.jpg, 0, 1, 0", "e5.jpg, yes, 0, 0"))
    with pytest.raises(InputError, match='row 7: "Mild" is "yes"'):
        listed(tmp_path, TABLE)


def test_deepdrid(tmp_path):
    rows = ["patient_id,image_id,image_path,left_eye_DR_Level,right_eye_DR_Level"]
    for name, cells in (("9_l1", "3,"), ("9_r1", ",1")):
        put(tmp_path / "Images" / "9" / f"{name}.jpg", b"")
        rows.append(f"9,{name},\\regular-fundus-training\\9\\{name}.jpg,{cells}")
    put(tmp_path / "labels.csv", lines(*rows))
    pairs = ", ".join(f"{{photo: image_id, grade: {side}_eye_DR_Level}}" for side in ("left", "right"))
    for text in (TABLE, TABLE.replace("}", f", columns: [{pairs}]}}")):
        found = [(photo.label, photo.eye, photo.patient) for photo in listed(tmp_path, text)]
        assert found == [(3, "left", "table/9"), (1, "right", "table/9")]


def test_a_binary_label_beside_a_column_of_grades_is_asked_about(tmp_path):
    graded(tmp_path / "labels.csv", "image_id,label,DR_ICDR", tmp_path / "photos", row="{},1,{}")
    with pytest.raises(InputError, match=r'both "label", with two values, and "DR_ICDR"'):
        listed(tmp_path, TABLE)
    named = TABLE.replace("}", ", columns: [{photo: image_id, grade: DR_ICDR}]}")
    assert listed(tmp_path, named)[3].label == 3


def test_brset_with_attributes(tmp_path):
    header = "image_id,patient_id,camera,patient_age,patient_sex,exam_eye,DR_ICDR,quality"
    graded(
        tmp_path / "labels.csv", header, tmp_path / "fundus_photos", row="{},01,Canon CR,48,1,2,{},Adequate"
    )
    photo = listed(tmp_path, TABLE.replace("}", ", attributes: [Camera, patient_sex]}"))[3]
    assert (photo.label, photo.eye, photo.own_id, photo.own_patient) == (3, "left", "e3", "01")
    assert photo.attributes == {"Camera": "Canon CR", "patient_sex": "1"}
    with pytest.raises(InputError, match='has no column "site"'):
        listed(tmp_path, TABLE.replace("}", ", attributes: [site]}"))
    put(tmp_path / "eyes/0/a.jpg", b"")
    with pytest.raises(InputError, match="Leave `attributes` out"):
        listed(tmp_path, "sources: [{name: folders, path: eyes, attributes: [site]}]")


@pytest.mark.parametrize(("size", "chosen"), [(28, 64), (64, 64), (65, 128), (224, 128)])
def test_retinamnist_in_the_size_that_fits(tmp_path, size, chosen):
    for side in (64, 128):
        arrays = {"images": np.zeros((1, side, side, 3), np.uint8), "labels": np.array([[2]])}
        parts = {f"{split}_{kind}": arrays[kind] for split in SPLITS for kind in arrays}
        np.savez(tmp_path / f"retinamnist_{side}.npz", **parts)
    photos = listed(tmp_path, f"sources: [{{name: retinamnist, path: .}}]\nsize: {size}")
    assert Counter(len(photo.origin.pixels) for photo in photos) == {chosen: 3}


@pytest.mark.parametrize("dataset", ["aptos", "eyepacs", "messidor2", "idrid", "ddr", "table"])
@pytest.mark.parametrize("lost", [("csv", "txt"), ("jpg", "jpeg", "png")], ids=["labels", "photos"])
def test_half_a_source_is_not_an_absent_source(tmp_path, dataset, lost):
    data, text = tmp_path / "data", f"sources: [{dataset}]"
    if dataset == "table":
        graded(data / "labels.csv", "photo,grade", data / "photos")
        text = "sources: [{name: table, file: labels.csv, path: photos}]"
    else:
        getattr(trees, dataset)(data)
    assert listed(tmp_path, text, data=data)
    for file in list(data.rglob("*.*")):
        if file.suffix[1:].lower() in lost:
            file.unlink()
    with pytest.raises(Incomplete):
        listed(tmp_path, text, data=data)
    shutil.rmtree(data)
    put(data / "another" / "train.csv", "")
    with pytest.raises(NotFound):
        listed(tmp_path, text, data=data)


@pytest.mark.parametrize(
    ("source", "files", "command"),
    [
        ("eyepacs", ["trainLabels.csv.zip", "train.zip.001", "train.zip.002"], "7z x {}/train.zip.001 -o"),
        ("eyepacs", ["trainLabels.csv", "train.zip.001"], "7z x {}/train.zip.001 -o"),
        ("aptos", ["aptos 2019.zip", "unrelated.tar"], "unzip '{}/aptos 2019.zip' -d"),
        ("{name: folders, path: eyes}", ["eyes.tar.gz"], "tar -xf {}/eyes.tar.gz -C"),
        ("{name: folders, path: eyes}", ["eyes/all.zip"], "unzip {}/eyes/all.zip -d"),
        ("{name: table, file: a.csv}", ["a.csv", "photos.zip"], "unzip {}/photos.zip -d"),
        ("{name: table, file: a.csv.zip}", ["a.csv.zip"], "unzip {}/a.csv.zip -d"),
    ],
)
def test_an_archive_is_named_with_the_command_that_unpacks_it(tmp_path, source, files, command):
    for file in files:
        put(tmp_path / file, lines("image,level", "1_left,0"))
    with pytest.raises((InputError, NotFound), match="still packed") as raised:
        listed(tmp_path, f"sources: [{source}]", data=tmp_path)
    assert command.format(tmp_path) in str(raised.value)
    assert "unrelated" not in str(raised.value)


def test_a_label_file_past_the_limit_is_not_read(tmp_path, monkeypatch):
    with (tmp_path / "labels.csv").open("wb") as file:
        file.truncate(label_file.MAX_BYTES + 1)
    monkeypatch.delattr(LocalStore, "read")
    with pytest.raises(InputError, match="above the limit of 256 MiB"):
        listed(tmp_path, TABLE)


def test_escape_codes_reach_no_id_attribute_or_message(tmp_path):
    code = "\x1b]0;x\x07\x9b2J"
    graded(
        tmp_path / "labels.csv",
        "photo,grade,patient,camera",
        tmp_path,
        [f"a{code}"],
        f"{{}},{{}},p{code},c{code}",
    )
    (photo,) = listed(tmp_path, TABLE.replace("}", ", attributes: [camera]}"))
    shown = [photo.id, photo.patient, photo.own_id, photo.own_patient, photo.attributes["camera"]]
    put(tmp_path / "eyes" / f"class{code}" / "a.jpg", b"")
    put(tmp_path / "labels.csv", lines(f"photo,score{code}", "a,1"))
    for text in (TABLE, "sources: [{name: folders, path: eyes}]"):
        with pytest.raises(InputError, match="2J") as raised:
            listed(tmp_path, text)
        shown.append(str(raised.value))
    assert not CONTROL.search("".join(shown))
