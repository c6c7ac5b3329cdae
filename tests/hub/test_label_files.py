import pytest
from openpyxl import Workbook

from drsweep.errors import InputError
from tests.hub import trees
from tests.hub.trees import lines, plan_of, put

TABLE = "sources: [{name: table, file: labels.csv, path: photos}]"
ROWS = [(f"eye{number}.jpg", str(number % 5), f"{number // 2:03}") for number in range(20)]
HEADER = ("photo", "grade", "patient")


def table(rows=ROWS, header=HEADER, separator=","):
    return lines(*(separator.join(row) for row in (header, *rows)))


def labels(plan):
    return [(photo.id, photo.label, photo.patient) for photo in plan.photos]


@pytest.fixture
def folder(tmp_path):
    for number in range(20):
        put(tmp_path / "photos" / f"eye{number}.jpg", b"never read")
    return tmp_path


def read(folder, content, text=TABLE):
    put(folder / "labels.csv", content)
    return plan_of(folder, text)


WORDS = ["No DR", "mild", "MODERATE", "Severe NPDR", "PDR"]
SAVED = {
    "bom, crlf": "\ufeff" + table().replace("\n", "\r\n"),
    "old mac": table().replace("\n", "\r"),
    "semicolons, decimal commas": table([(p, f"{g},0", q) for p, g, q in ROWS], separator=";"),
    "tabs": table(separator="\t"),
    "sep line": "sep=;\n" + table(separator=";"),
    "title and empty rows": "Grades, clinic A\n\n" + table().replace("\n", "\n,,\n\n"),
    "floats": table([(p, f"{g}.0", f"{int(q)}.0") for p, g, q in ROWS]),
    "quotes and spaces": table(
        [[f' "{cell} "' for cell in row] for row in ROWS], (" Photo", "GRADE ", "Patient ID")
    ),
    "exponents": table([(p, f"{g}.00E+00", q) for p, g, q in ROWS]),
    "no extension": table([(p[:-4].upper(), g, q) for p, g, q in ROWS]),
    "windows paths": table([(f"C:\\study\\photos\\{p}", g, q) for p, g, q in ROWS]),
    "words": table([(p, WORDS[int(g)], q) for p, g, q in ROWS]),
    "reordered": table([row[::-1] for row in ROWS[::-1]], HEADER[::-1]),
    "a key column first": table([("1", *row) for row in ROWS], ("PK", *HEADER)),
    "a row of sums": table() + "Total,40,\n",
    "joined files": table(ROWS[:12]) + table(ROWS[8:]),
    "latin-1 remarks": table([(*row, "très") for row in ROWS], (*HEADER, "note")).encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(folder, form):
    clean = read(folder, table())
    assert labels(clean)[-1] == ("table/eye9.jpg", 4, "table/4")
    assert read(folder, SAVED[form]).inputs == clean.inputs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            table().replace("eye3.jpg,3", "eye3.jpg,7"),
            'labels.csv, row 5: the grade "7" is not one of 0 to 4',
        ),
        (table().replace("eye3.jpg,3", "eye3.jpg,-1"), 'row 5: the grade "-1"'),
        (table().replace("eye3.jpg,3", "eye3.jpg,2.5"), 'row 5: the grade "2.5"'),
        (table().replace("eye3.jpg,3", "eye3.jpg,2,5"), "row 5: has more cells than the header"),
        (table().replace("eye3.jpg,3", ",3"), "row 5: has a grade but no photo"),
        (table().replace("eye3.jpg", '"eye3.jpg'), "row 5: a cell runs over several lines"),
        (table() + "eye3.jpg,1,001\n", 'row 22: "eye3.jpg" has another grade'),
        (table().replace("grade", "score"), 'has no column "grade". Its likeliest header is: photo, score'),
        (table().replace("patient", "label"), 'both "grade" and "label" could be the grade column'),
        (table().replace("patient", "Case #No"), '"Case #No" may name the patients'),
        (table().encode("utf-16"), "neither UTF-8 text nor xlsx"),
        (table().replace("003", "José").encode("cp1252"), "row 8: .* is not UTF-8"),
        (table().replace("eye3.jpg,3,001", "eye3.jpg,3,"), "row 5: has no patient, unlike other rows"),
        (table().replace("001", "1.23E+11"), "row 4: patient .* has been rounded"),
        ("", "has no column"),
        (table([]), "has no graded photos"),
        (b"PK\3\4 not a workbook", "is not an xlsx workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 70 else "",
)
def test_what_is_wrong_or_ambiguous_is_named(folder, content, message):
    with pytest.raises(InputError, match=message):
        read(folder, content)


@pytest.mark.parametrize("saved", ["01234", "1234.0", "1 234", '"1,234"', '"1.234,00"'])
def test_a_patients_number_in_any_format(folder, saved):
    assert ("table/eye2.jpg", 2, "table/1234") in labels(read(folder, table().replace("001", saved)))


def test_a_name_that_fits_two_files_is_not_guessed(folder):
    put(folder / "photos" / "second visit" / "EYE3.jpg", b"")
    assert ("table/eye3.jpg", 3, "table/1") in labels(read(folder, table()))
    with pytest.raises(InputError, match=r'row 5: "eye3" could be'):
        read(folder, table().replace("eye3.jpg", "eye3"))


def test_a_folder_for_each_patient(tmp_path):
    for number in range(60):
        put(tmp_path / "photos" / f"p{number}" / "visit" / "left.jpg", b"")
    rows = [(f"D:\\eyes\\P{number}\\visit\\left", str(number % 5), str(number)) for number in range(1, 61)]
    plan = read(tmp_path, table(rows))
    assert ("table/p17/visit/left.jpg", 2, "table/17") in labels(plan)
    assert [item.reason for item in plan.rejected] == ["missing file", "not in the label file"]


def test_ids_that_a_spreadsheet_turned_into_numbers_find_their_photos(tmp_path):
    file = trees.aptos(tmp_path) / "train.csv"
    clean = plan_of(tmp_path, "sources: [aptos]", tmp_path)
    put(file, file.read_text().replace("000123456789", "123456789").replace("123456789e12", "1.23E+20"))
    assert plan_of(tmp_path, "sources: [aptos]", tmp_path).inputs == clean.inputs


def test_a_workbook_with_both_eyes_in_a_row(folder):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Grading")
    for row in (["Screening 2024"], [], ["OD file", "OD grade", "OS file", "OS grade"]):
        sheet.append(row)
    for number in range(0, 16, 2):
        sheet.append([f"eye{number}", 2.0, f"eye{number + 1}", "R0"])
    sheet.append(["eye16", "cataract", "eye17", None])
    sheet.append([None, "n/a", "eye18", 4])
    book.save(folder / "grades.xlsx")
    text = """
        sources:
          - name: table
            file: grades.xlsx
            sheet: grading
            columns: [{photo: OD file, grade: OD grade}, {photo: OS file, grade: OS grade}]
            grades: {R0: 0, Cataract: drop}
    """
    plan = plan_of(folder, text)
    photos = {photo.id.removeprefix("table/photos/"): photo for photo in plan.photos}
    assert [photos[f"eye{number}.jpg"].label for number in (0, 1, 18)] == [2, 0, 4]
    assert photos["eye0.jpg"].patient == photos["eye1.jpg"].patient != photos["eye2.jpg"].patient
    assert [item.reason for item in plan.rejected] == [
        "grade left out: cataract",
        "no grade",
        "not in the label file",
    ]
    with pytest.raises(InputError, match=r'no sheet "gradings". Did you mean "Grading"'):
        plan_of(folder, text.replace("grading", "gradings"))
    with pytest.raises(InputError, match='sheet "Grading", row 4: the grade "R0"'):
        plan_of(folder, text.replace("R0: 0, ", ""))


def test_a_split_column_that_parts_a_patient_does_not_leak(folder):
    rows = [(*row, "Training" if number < 15 else "TEST") for number, row in enumerate(ROWS)]
    plan = read(folder, table(rows, (*HEADER, "split")), TABLE + "\nsplit: {official: true, val: 0.2}")
    assert sum(plan.counts["test"]) == 5
    assert sum(plan.counts["train"]) + sum(plan.counts["val"]) == 14


def test_windows_paths_keep_two_eyes_with_one_patient(tmp_path):
    names = [f"{number}_{side}.jpg" for number in range(10) for side in ("left", "right")]
    for name in names:
        put(tmp_path / "photos" / name, b"")
    plan = read(tmp_path, table([(f"C:\\eyes\\{name}", "1") for name in names], HEADER[:2]))
    assert [photo.patient for photo in plan.photos[:2]] == ["table/0", "table/0"]


def test_windows_paths_keep_messidors_pairs(tmp_path):
    file = next(trees.all_five(tmp_path).rglob("messidor_data.csv"))
    clean = plan_of(tmp_path, "sources: [messidor2, aptos]", tmp_path)
    header, *rows = file.read_text().splitlines()
    put(file, lines(header, *(f"C:\\IMAGES\\{row}" for row in rows)))
    assert labels(plan_of(tmp_path, "sources: [messidor2, aptos]", tmp_path)) == labels(clean)


def test_classes_that_are_called_by_other_numbers_are_read_by_name_alone(folder):
    text = TABLE + "\nclasses: [1, 2, 3, 4, 5]"
    plan = read(folder, table([(p, str(int(g) + 1), q) for p, g, q in ROWS]), text)
    assert labels(plan)[-1] == ("table/eye9.jpg", 4, "table/4")
    with pytest.raises(InputError, match='row 2: the grade "0" is not one of 1, 2, 3, 4, 5'):
        read(folder, table(), text)


def test_none_among_numbers_is_not_taken_for_a_healthy_eye(folder):
    content = table().replace("eye3.jpg,3", "eye3.jpg,None")
    with pytest.raises(InputError, match='row 5: among numbers, "None" could be'):
        read(folder, content)
    plan = read(folder, content, TABLE.replace("}", ", grades: {None: drop}}"))
    assert [item.id for item in plan.rejected] == ["table/eye3.jpg"]
    in_words = table([(p, ["None", *WORDS[1:]][int(g)], q) for p, g, q in ROWS])
    assert read(folder, in_words).inputs == read(folder, table()).inputs


def test_tables_that_share_a_folder_leave_out_only_what_none_lists(tmp_path):
    for number in range(21):
        put(tmp_path / "photos" / f"eye{number}.jpg", b"x")
    for name, numbers, camera in (("a", range(10), "Canon CR"), ("b", range(10, 20), "Canon\xa0 CR")):
        put(tmp_path / f"{name}.csv", lines("photo,grade,camera", *(f"eye{n},0,{camera}" for n in numbers)))
    tables = (f"{{name: table, alias: {x}, file: {x}.csv, path: photos, attributes: [camera]}}" for x in "ab")
    plan = plan_of(tmp_path, f"sources: [{', '.join(tables)}]")
    assert [each.id for each in plan.rejected] == ["a/eye20.jpg"]
    assert {photo.attributes["camera"] for photo in plan.photos} == {"Canon CR"}
