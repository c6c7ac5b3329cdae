"""A user's own CSV or xlsx file of photos and grades."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from drsweep.errors import InputError, located
from drsweep.hub.grades import plain, split_named
from drsweep.hub.photos import Side
from drsweep.hub.sources.base import Dataset, Details, Listing, Setting
from drsweep.hub.sources.label_file import (
    NO_VALUE,
    Columns,
    LabelFile,
    LabelRow,
    LabelTable,
    NoHeader,
    attribute_columns,
    attributes_of,
    heading,
    no_column,
)
from drsweep.hub.sources.names import NONE, PHOTO_SUFFIX, eye_in_name, stem
from drsweep.hub.sources.patients import patient_column
from drsweep.hub.sources.photo_files import PhotoFiles, comparable, split_in_name
from drsweep.hub.sources.places import Folder, Incomplete, NotFound
from drsweep.options import option, register, required
from drsweep.store.hubs import SplitName
from drsweep.text import one_line

_PHOTO = (
    *("photo", "filename", "image_path", "file", "image", "image_name", "path", "image_id", "id_code"),
    *("file_path", "image_file", "img", "img_path", "img_name", "photo_id"),
)
_GRADE = ("grade", "label", "level", "diagnosis", "class", "dr_grade", "retinopathy_grade")
_RARER_GRADE = ("dr_icdr", "icdr", "dr_level", "adjudicated_dr_grade", "severity")
_LAYOUTS: tuple[Columns, ...] = (
    {"photo": _PHOTO, "grade": _GRADE},
    {"photo": _PHOTO, "grade": _RARER_GRADE},
    {
        "photo 0": _PHOTO,
        "grade 0": ("left_eye_DR_Level",),
        "photo 1": _PHOTO,
        "grade 1": ("right_eye_DR_Level",),
    },
    {"photo": ("name", "id"), "grade": _GRADE},
    {"photo": _PHOTO},  # a column of 0 and 1 for each class
)
_SPLIT = ("split", "subset", "set", "partition")
_EYE = ("eye", "laterality", "side", "exameye")
_BRSET_EYES: dict[str, Side] = {"1": "right", "2": "left"}


@dataclass(frozen=True)
class Pair:
    photo: str = required("The heading of a column of photos.")
    grade: str = required("The heading of the column of their grades.")


@register("table")
@dataclass(frozen=True)
class TableSource(Dataset):
    file: str = required("The CSV or xlsx file.", min_length=1)
    path: str = option("", "The folder of photos. Default: the file's own folder.")
    sheet: str = option("", "The sheet of an xlsx file. Default: the one that has the columns.")
    columns: tuple[Pair, ...] = option((), "A {photo, grade} pair of headings for each photo in a row.")
    patient: str = option("", "The heading of the patients' column, or `none`. Default: recognise it.")
    split: str = option("", "The heading of a column of train, val and test.")

    def paths(self) -> tuple[str, ...]:
        return (self.file, *super().paths())

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        labels, photos = self._find(setting)
        table, positions = self._table(labels)
        rows = table.rows(positions)
        self._check_none(rows)
        files = PhotoFiles(photos, listing, by_path=True)
        headings = {role: table.header[place] for role, place in positions.items() if place is not None}
        has_patients = any(row.cells["patient"] for row in rows)
        for row, split in zip(rows, self._splits(rows, files, setting), strict=True):
            if self.wants(split):
                self._add_row(row, split, has_patients, headings, files)
        if self.part == "all":
            files.reject_unlabelled()

    def _find(self, setting: Setting) -> tuple[LabelFile, Folder]:
        """Return the label file, and the folder of photos."""
        try:
            folder, name = setting.places.file(self.file)
        except NotFound as absence:
            with suppress(NotFound):
                photos = setting.places.folder(self.path or self.file.rpartition("/")[0] or ".")
                if any(map(PHOTO_SUFFIX.search, photos.files() if self.path else photos.names)):
                    raise Incomplete(
                        f"{self.title}: there are photos in {photos}, but {absence}. "
                        "Correct the source's `file`."
                    ) from None
            raise
        try:
            photos = setting.places.folder(self.path) if self.path else folder
        except NotFound as absence:
            raise Incomplete(
                f"{self.title}: the labels are in {folder / name}, but there is {absence}. "
                "Put the photos there, or correct the source's `path`."
            ) from None
        return LabelFile(folder, name, self.sheet), photos

    def _table(self, labels: LabelFile) -> tuple[LabelTable, dict[str, int | None]]:
        """Return the table, and the column of each role."""
        named = dict(attribute_columns(self.attributes))
        if self.split:
            named["split"] = (self.split,)
        if self.patient.casefold() not in ("", NONE):
            named["patient"] = (self.patient,)
        pairs: dict[str, tuple[str, ...]] = {}
        for number, pair in enumerate(self.columns):
            pairs |= {f"photo {number}": (pair.photo,), f"grade {number}": (pair.grade,)}
        try:
            table, layout = labels.table(*({**roles, **named} for roles in ([pairs] if pairs else _LAYOUTS)))
        except NoHeader as absence:
            if pairs or named:
                raise
            try:
                table, layout = labels.pairs(), _LAYOUTS[0]
            except NoHeader:
                raise absence from None
            if not table.lines:
                raise
        positions = table.positions(layout)
        if layout.get("grade") == _GRADE:
            _check_no_finer_grade(table, positions["grade"])
        headings = list(map(heading, table.header))
        for role, names in (("split", _SPLIT), ("eye", _EYE)):
            if positions.get(role) is None:
                positions[role] = next(
                    (headings.index(name) for name in names if headings.count(name) == 1), None
                )
        if positions["split"] is None and self.part == "all":
            positions["split"] = _column_of_parts(table)
        if not any(role.startswith("grade") for role in positions):
            positions["grade"] = len(table.header)
            table = _with_one_hot_grades(table, positions)
        if "patient" not in positions:
            used = {place for place in positions.values() if place is not None}
            positions["patient"] = None if self.patient or self.has_pattern else patient_column(table, used)
        return table, positions

    def _splits(self, rows: list[LabelRow], files: PhotoFiles, setting: Setting) -> list[SplitName | None]:
        """Return each row's part: by its column, or else the source's `part`, or else its photo's folder."""
        splits = [split_named(row.cells["split"]) for row in rows]
        if not (self.split or any(splits)):
            return _splits_of_folders(rows, files) if self.part == "all" else [self.part] * len(rows)
        for row, split in zip(rows, splits, strict=True):
            if split is None and any(_value(row, role) for role in row.cells if role.startswith("grade")):
                problem = f'{row.place}: the split is "{row.cells["split"][:40]}".'
                if setting.official_split or self.part != "all":
                    raise InputError(f"{problem} Make it train, val or test.")
                setting.progress.note(one_line(f"{problem} The table's own split is therefore not used."))
                return [None] * len(rows)
        return splits

    def _check_none(self, rows: list[LabelRow]) -> None:
        """Refuse `None` among numbers: it is a name of grade 0, and also Python's missing value."""
        grades = {
            plain(text): row for row in rows for role, text in row.cells.items() if role.startswith("grade")
        }
        if "none" in grades and "none" not in map(plain, self.grades) and any(map(str.isdigit, grades)):
            raise InputError(
                f'{grades["none"].place}: among numbers, "None" could be grade 0 or no grade. '
                "Give the source `grades: {None: 0}` or `grades: {None: drop}`."
            )

    def _add_row(
        self,
        row: LabelRow,
        split: SplitName | None,
        has_patients: bool,
        headings: dict[str, str],
        files: PhotoFiles,
    ) -> None:
        suffixes = [role.removeprefix("photo") for role in row.cells if role.startswith("photo")]
        pairs = [(_value(row, f"photo{end}"), self._grade(row, f"grade{end}"), end) for end in suffixes]
        graded = {photo for photo, grade, _ in pairs if photo and grade}
        patient = _patient(row, has_patients) if graded else ""
        details = Details(attributes=attributes_of(row))
        if not patient and graded and len({headings[f"photo{end}"] for end in suffixes}) > 1:
            paths = (files.path_of(photo, row.place, split) or stem(photo) for photo, _, _ in pairs if photo)
            details = replace(details, row=min(map(comparable, paths)))
        for photo, grade, end in pairs:
            if photo and (grade or photo not in graded):  # DeepDRiD leaves the other eye's cell blank
                eye = _eye_in_row(row, headings) if len(pairs) == 1 else None
                eye = eye or eye_in_name(headings[f"grade{end}"]) or eye_in_name(headings[f"photo{end}"])
                files.add(photo, grade, row.place, patient, split, replace(details, eye=eye))
            elif not photo and grade.isdigit():
                raise InputError(
                    f"{row.place}: has a grade but no photo. Name the photo, or clear the grade."
                )

    def _grade(self, row: LabelRow, role: str) -> str:
        has_a_meaning = row.cells[role].casefold() in map(str.casefold, self.grades)
        return row.cells[role] if has_a_meaning else _value(row, role)


def _column_of_parts(table: LabelTable) -> int | None:
    """Return the one column that holds nothing but several of train, val and test, whatever its heading."""
    parts = (
        {split_named(cell) for cell in set(table.column(place)) if cell} for place in range(len(table.header))
    )
    found = [place for place, held in enumerate(parts) if len(held) > 1 and None not in held]
    return found[0] if len(found) == 1 else None


def _splits_of_folders(rows: list[LabelRow], files: PhotoFiles) -> list[SplitName | None]:
    """Take the split from the folders, if each photo lies in one like train/ and not all in the same."""
    splits: list[SplitName | None] = []
    for row in rows:
        names = (_value(row, role) for role in row.cells if role.startswith("photo"))
        paths = (files.path_of(name, row.place) for name in names if name)
        parts = {split_in_name(path.rpartition("/")[0]) for path in paths if path}
        if None in parts or len(parts) > 1:
            return [None] * len(rows)
        splits.append(next(iter(parts), None))
    return splits if len(set(splits) - {None}) > 1 else [None] * len(rows)


def _value(row: LabelRow, role: str) -> str:
    return "" if row.cells[role].casefold() in NO_VALUE else row.cells[role]


def _patient(row: LabelRow, others_have_one: bool) -> str:
    if others_have_one and not row.cells["patient"]:
        # Merged cells read like this, and taking the row for a new patient would leak.
        raise InputError(f"{row.place}: has no patient, unlike other rows. Fill it in, or write n/a.")
    text = _value(row, "patient")
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d\d", text) and int(text[-2:]) > len(text) - 6:
        raise InputError(f'{row.place}: patient "{text}" has been rounded. Save that column as text.')
    return text


def _eye_in_row(row: LabelRow, headings: dict[str, str]) -> Side | None:
    """Read the row's eye.

    A number counts under BRSET's heading alone, as others number the eyes otherwise.
    """
    cell = row.cells["eye"]
    if not cell:
        return None
    return eye_in_name(cell) or (
        _BRSET_EYES.get(plain(cell)) if heading(headings["eye"]) == "exameye" else None
    )


def _check_no_finer_grade(table: LabelTable, chosen: int | None) -> None:
    """Refuse a yes-or-no column such as `label` where another one holds DR grades."""

    def values(place: int) -> int:
        return len(set(table.column(place)) - {""})

    for place, title in enumerate(table.header):
        is_grade = heading(title) in map(heading, _RARER_GRADE)
        if chosen is not None and is_grade and values(chosen) <= 2 < values(place):
            raise InputError(
                f'{table.file}: both "{table.header[chosen]}", with two values, and "{title}" could be the '
                "grade column. Name one with the source's `columns` in a hub file."
            )


def _with_one_hot_grades(table: LabelTable, positions: dict[str, int | None]) -> LabelTable:
    """Add a last column with the heading of the one that holds the row's 1, as in Roboflow's files."""
    columns = {
        title: table.column(place)
        for place, title in enumerate(table.header)
        if place not in positions.values()
    }
    classes = {
        title: column
        for title, column in columns.items()
        if title and sum(plain(cell) in ("0", "1") for cell in column) > 0.8 * sum(map(bool, column))
    }
    if len(classes) < 2:
        with located(table.file):
            raise no_column("grade", table.header)
    lines = []
    for index, (number, cells) in enumerate(table.lines):
        marks = {title: plain(column[index]) for title, column in classes.items()}
        for title in (title for title, mark in marks.items() if mark not in ("", "0", "1")):
            raise InputError(
                f'{table.file}, row {number}: "{title}" is "{marks[title][:40]}". Make it 0 or 1.'
            )
        marked = [title for title, mark in marks.items() if mark == "1"]
        if len(marked) > 1:
            raise InputError(
                f'{table.file}, row {number}: has a 1 under both "{marked[0]}" and "{marked[1]}". '
                "Keep one, or name the column of grades with the source's `columns`."
            )
        grade = "".join(title for title in marked if heading(title) not in ("unlabeled", "unlabelled"))
        width = len(table.header)
        lines.append((number, [*(cells + [""] * width)[:width], grade, *cells[width:]]))
    return replace(table, header=[*table.header, "grade"], lines=lines)
