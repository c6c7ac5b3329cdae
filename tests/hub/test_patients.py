import random

import pytest

from drsweep.errors import InputError
from drsweep.hub.sources.names import eye_in_name, patients_in_names, versions_in_names
from tests.hub.trees import lines, listed, put

PEOPLE = range(101, 131)


def groups(found):
    by_value = {}
    for key, value in found.items():
        by_value.setdefault(value, set()).add(key)
    return sorted(map(sorted, by_value.values()))


@pytest.mark.parametrize(
    "forms",
    [
        ("{}_left.jpeg", "{}_right.jpeg"),
        ("{}_l1.jpg", "{}_l2.jpg", "{}_r1.jpg"),
        ("0{}_OI_f_1.jpg", "0{}_OD_f_2.jpg"),
        ("P{}_OD.png", "p{}-os.png"),
        ("P_{}_OD.png", "P_{}_OS.png"),
        ("{}L.jpg", "{}R.jpg"),
        ("left_{}.jpg", "right_{}.jpg"),
        ("clinic1_A{}_OD.jpg", "clinic2_A{}_OS.jpg"),
        ("2023-01-05_A{}_OD.jpg", "2024-11-30_A{}_OD.jpg"),
        ("A{}_20230105_LE.jpg", "A{}_20241130_RE.jpg"),
        ("A{}_v1_left.jpg", "A{}_v2_left.jpg"),
        ("patient{}_1.jpg", "patient{}_2.jpg"),
        ("sub-{}_macula.tif", "sub-{}_disc.tif"),
        ("{}_left-600-FA.jpg", "{}_right-600.jpg"),
        ("{}_left_jpeg.rf.0123456789abcdef.jpg", "{}_right_jpeg.rf.fedcba9876543210.jpg"),
        ("train/A{}/a.jpg", "test/A{}/visit2/b.jpg"),
        ("A{0}/7{0}_left.jpg", "A{0}/7{0}_right.jpg", "A{0}/8{0}_left.jpg"),
        ("left/{}.jpg", "Right/{}.jpg"),
        ("A{}/OD/1.jpg", "A{}/OD/2.jpg", "A{}/OS/1.jpg"),
        ("7{0}_OD_1954.jpg", "7{0}_OS_1954.jpg"),
        ("batch1/{}_left.jpg", "batch2/{}_right.jpg"),
    ],
    ids=lambda forms: forms[0],
)
def test_common_forms_give_each_patient_their_own_photos(forms):
    truth = {form.format(person): person for person in PEOPLE for form in forms}
    names = random.Random(0).sample(list(truth), len(truth))
    assert groups(patients_in_names(names)) == groups(truth)


@pytest.mark.parametrize(
    "name",
    [
        lambda n, rng: f"IDRiD_{n:03}.jpg",
        lambda n, rng: f"{rng.getrandbits(48):012x}.png",
        lambda n, rng: f"007-{n:04}-{n % 9}00.jpg",
        lambda n, rng: f"200510{10 + n % 15}_{40000 + n}_0{n % 9}00_PP.png",
        lambda n, rng: f"IMG_202301{10 + n % 15}_{100000 + n}.jpg",
        lambda n, rng: f"{n % 5}_{n // 5}.jpg",
        lambda n, rng: f"image ({n}).jpg",
        lambda n, rng: f"r{n}.jpg",
        lambda n, rng: f"p{n}.jpg",
        lambda n, rng: f"{('OD', 'OS')[n % 2]}_{n:04}.jpg",
        lambda n, rng: f"{('left', 'right')[n % 2]}/{n}.jpg",
        lambda n, rng: f"{n % 5}_{100 + n // 5}.jpg",
        lambda n, rng: f"batch{n % 10}/{n}.jpg",
        lambda n, rng: f"eye{n // 3}_png.rf.{rng.getrandbits(128):032x}.jpg",
    ],
)
def test_names_that_only_count_photos_give_no_patient_and_no_question(name):
    rng = random.Random(0)
    assert patients_in_names([name(number, rng) for number in range(200)]) == {}


@pytest.mark.parametrize(
    "form", ["{}_{}.jpg", "AB{}-{}.jpg", "{}{}.jpg", "Mild/scan_a_{}_{}.jpg", "x/ID_{} {}.jpg"]
)
def test_other_groups_are_asked_about_with_a_pattern_that_finds_them(form):
    truth = {form.format(person, shot): person for person in PEOPLE for shot in "ab"}
    with pytest.raises(InputError, match=r"fall into groups.*patient_pattern: none") as raised:
        patients_in_names(list(truth))
    pattern = str(raised.value).split("'")[1]
    assert groups(patients_in_names(list(truth), pattern)) == groups(truth)
    assert patients_in_names(list(truth), "none") == patients_in_names(list(truth), ask=False) == {}


@pytest.mark.parametrize(
    "forms",
    [
        ("1{0}_9{0}_OD.jpg", "2{0}_9{0}_OS.jpg"),
        ("20210304_101{0}_9{0}_R.jpg", "20210304_102{0}_9{0}_L.jpg"),
        ("1{0}_OD_9{0}.jpg", "1{0}_OS_9{0}.jpg", "2{0}_OD_9{0}.jpg", "2{0}_OS_9{0}.jpg"),
        ("1{0}_9{0}.jpg", "2{0}_9{0}.jpg"),
        ("{}.jpg", "{}_2.jpg"),
        ("AB{}.jpg", "AB{} (2).jpg"),
    ],
    ids=lambda forms: forms[-1],
)
def test_a_serial_number_a_time_or_a_bare_name_hides_no_patient(forms):
    truth = {form.format(person): person for person in PEOPLE for form in forms}
    with pytest.raises(InputError, match="fall into groups") as raised:
        patients_in_names(list(truth))
    assert groups(patients_in_names(list(truth), str(raised.value).split("'")[1])) == groups(truth)


def test_the_suggested_heading_can_be_pasted(tmp_path):
    cells = [number // 2 for number in range(60)]
    with pytest.raises(InputError) as raised:
        with_column(tmp_path, "Chart #", cells)
    photos = with_column(tmp_path, "Chart #", cells, str(raised.value).split("`")[1])
    assert len({photo.patient for photo in photos}) == 30


def test_a_split_is_kept_under_any_heading(tmp_path):
    photos = with_column(tmp_path, "phase", ["Train", "dev", "test"])
    assert [photo.official_split for photo in photos] == ["train", "val", "test"]
    photos = with_column(tmp_path, "phase", ["train", "screening", "test"])
    assert {photo.official_split for photo in photos} == {None}


@pytest.mark.parametrize("form", ["Mild/{}/a.jpg", "{}_images/Mild/a.jpg"])
def test_a_split_is_kept_in_any_folders(tmp_path, form):
    for part in ("train", "test"):
        put(tmp_path / "eyes" / form.format(part), b"")
    photos = listed(tmp_path, "sources: [{name: folders, path: eyes}]")
    assert {(photo.official_split, photo.label) for photo in photos} == {("train", 1), ("test", 1)}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "is not a regular expression"),
        (r"\d+", "needs brackets"),
        (r"x(\d+)", 'does not match "0/100_a.jpg"'),
        (r"^(\d+)", "finds the class"),
    ],
)
def test_a_wrong_pattern_is_named(tmp_path, pattern, message):
    for number in range(10):
        put(tmp_path / "eyes" / str(number % 5) / f"{100 + number}_a.jpg", b"")
    with pytest.raises(InputError, match=message):
        listed(tmp_path, f"sources: [{{name: folders, path: eyes, patient_pattern: '{pattern}'}}]")


def test_patients_folders_are_told_from_those_of_classes(tmp_path):
    for person in range(12):
        for shot in range(2):
            put(tmp_path / "eyes" / str((person + shot) % 5) / str(person) / f"{shot}.jpg", b"")
            put(tmp_path / "kinds" / f"k{person}" / f"{person * 2 + shot}.jpg", b"")
    photos = listed(tmp_path, "sources: [{name: folders, path: eyes}]")
    assert [photo.patient for photo in photos] == [f"table/{photo.id.split('/')[2]}" for photo in photos]
    classes = ", ".join(f"k{number}" for number in range(12))
    photos = listed(tmp_path, f"sources: [{{name: folders, path: kinds}}]\nclasses: [{classes}]")
    assert {photo.patient for photo in photos} == {None}


def test_versions_and_eyes_in_names():
    first = [
        "a/x1.jpg",
        "b/x1_jpg.rf.0123456789abcdef.jpg",
        "x1_aug_2.png",
        "aug_3_x1.jpg",
        "x1_rot90_flip.jpg",
    ]
    second = ["x2-600.jpg", "x2-600-FA.jpg", "x2-600-HBF.jpg"]
    others = ["x3.jpg", "007-0004-600.jpg", "IMG-600-OD.jpg", "IMG-600-OS.jpg"]
    assert groups(versions_in_names(first + second + others)) == [sorted(first), sorted(second)]
    names = ["16_left", "12_r1", "0736_OI_f_1", "OD grade", "R", "r012", "roses", "left_right"]
    assert list(map(eye_in_name, names)) == ["left", "right", "left", "right", "right", None, None, None]


def with_column(folder, heading, cells, options=""):
    rows = [f"e{number}.jpg,{number % 5},{cell}" for number, cell in enumerate(cells)]
    for number in range(len(cells)):
        put(folder / f"e{number}.jpg", b"")
    put(folder / "labels.csv", lines(f"photo,grade,{heading}", *rows))
    return listed(folder, f"sources: [{{name: table, file: labels.csv, {options}}}]")


@pytest.mark.parametrize(
    "heading", ["Medical record number", "patient_uid", "MRN", "Study Subject #No", "PtID"]
)
def test_a_heading_that_says_patient_is_used(tmp_path, heading):
    photos = with_column(tmp_path, heading, ["007", "7.0", "A 1", "a1"])
    assert [photo.patient for photo in photos] == ["table/7", "table/7", "table/a1", "table/a1"]
    assert [photo.own_patient for photo in photos] == ["007", "7.0", "A 1", "a1"]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Dossier", [number // 2 for number in range(60)]),
        ("Dossier", [number % 30 for number in range(60)]),
        ("code", [f"K{number}" for number in random.Random(0).choices(range(100, 150), k=60)]),
        ("who", [f"Name {chr(65 + number // 3)}" for number in range(60)]),
        ("case_id", range(60)),
    ],
)
def test_a_column_that_may_hold_patients_is_asked_about(tmp_path, heading, cells):
    with pytest.raises(InputError, match=f"`patient: {heading}`.*`patient: none`"):
        with_column(tmp_path, heading, cells)
    photos = with_column(tmp_path, heading, cells, f"patient: {heading}")
    assert len({photo.patient for photo in photos}) == len(set(cells))
    assert {photo.patient for photo in with_column(tmp_path, heading, cells, "patient: none")} == {None}


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("patient_age", [40 + number // 2 for number in range(60)]),
        ("patient_sex", [1, 2] * 30),
        ("camera", [f"CR{number // 6}" for number in range(60)]),
        ("hospital_id", [1001, 1002, 1003] * 20),
        ("inpatient", ["yes", "no"] * 30),
        ("taken", [f"2023-01-{1 + number // 2:02}" for number in range(60)]),
        ("glucose", random.Random(0).choices(range(90, 140), k=60)),
        ("cdr", [f"0.{11 + number // 2}1" for number in range(60)]),
        ("row", range(60)),
    ],
)
def test_other_columns_raise_no_alarm(tmp_path, heading, cells):
    assert {photo.patient for photo in with_column(tmp_path, heading, cells)} == {None}


def test_sources_share_patients_unless_their_cohorts_differ(tmp_path):
    put(tmp_path / "a.csv", lines("photo,grade,patient", "a.jpg,0,007"))
    put(tmp_path / "a.jpg", b"")
    put(tmp_path / "eyes" / "1" / "7_left.jpg", b"")
    own = "{name: table, alias: a, file: a.csv}, {name: folders, path: eyes}"
    text = f"sources: [{own}, {{name: phantom, patients: 1}}]"
    assert {photo.patient for photo in listed(tmp_path, text)} == {"table/7", "phantom/000000"}
    text = text.replace("alias: a", "cohort: North").replace("patients: 1", "patients: 1, seed: 3")
    assert {photo.patient for photo in listed(tmp_path, text)} == {"north/7", "table/7", "phantom-3/000000"}


def test_two_visits_in_rows_of_two_eyes_are_one_patient(tmp_path):
    rows = [(f"{person}_OD_{visit}", f"{person}_OS_{visit}") for person in (11, 12) for visit in (1, 2)]
    for name in (name for row in rows for name in row):
        put(tmp_path / f"{name}.jpg", b"")
    put(tmp_path / "a.csv", lines("a,b,c,d", *(f"{right},0,{left},1" for right, left in rows)))
    text = "sources: [{name: table, file: a.csv, columns: [{photo: a, grade: b}, {photo: c, grade: d}]}]"
    assert [photo.patient for photo in listed(tmp_path, text)] == ["table/11"] * 4 + ["table/12"] * 4
