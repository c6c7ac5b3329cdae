"""A user's own CSV or xlsx file of photos and grades."""

import re
from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.hub.grades import plain, split_named
from drsweep.hub.sources.base import Dataset, Listing, Setting, patient_in_name
from drsweep.hub.sources.label_file import Columns, Row, read_table
from drsweep.hub.sources.photo_files import PhotoFiles, comparable, stem
from drsweep.options import option, register, required
from drsweep.store.hubs import SplitName

_PHOTO = ("photo", "image", "file", "filename", "path", "image_name", "image_id", "image_path", "id_code")
_GRADE = ("grade", "label", "level", "diagnosis", "class", "dr_grade", "retinopathy_grade")
_PATIENT = ("patient", "patient_id", "patient_no", "patient_number", "subject", "subject_id")
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null")


@dataclass(frozen=True)
class Pair:
    photo: str = required("The heading of a column of photos.")
    grade: str = required("The heading of the column of their grades.")


@register("table")
@dataclass(frozen=True)
class Table(Dataset):
    file: str = required("The CSV or xlsx file.", min_length=1)
    path: str = option("", "The folder of photos. Default: the file's own folder.")
    sheet: str = option("", "The sheet of an xlsx file. Default: the one that has the columns.")
    columns: tuple[Pair, ...] = option((), "A {photo, grade} pair of headings for each photo in a row.")
    patient: str = option("", "The heading of the patients' column.")
    split: str = option("", "The heading of a column of train, val and test.")

    def paths(self) -> tuple[str, ...]:
        return (self.file, *super().paths())

    def read(self, setting: Setting) -> Listing:
        folder, name = setting.places.file(self.file)
        listing = self.listing(setting)
        files = PhotoFiles(setting.places.folder(self.path) if self.path else folder, listing, by_path=True)
        needs_split = setting.official_split or self.part != "all"
        rows = read_table(folder, name, *self._headings(needs_split), sheet=self.sheet)
        self._check_none(rows)
        has_patients = any(row.cells["patient"] for row in rows)
        for row in rows:
            split = _split_of(row) if needs_split else None
            if self.wants(split):
                self._add_row(row, split, has_patients, files)
        if self.part == "all":
            files.reject_unlabelled()
        return listing

    def _headings(self, needs_split: bool) -> tuple[Columns, Columns]:
        """The columns that must be there, and those that may."""
        named: dict[str, tuple[str, ...]] = {} if self.columns else {"photo": _PHOTO, "grade": _GRADE}
        for number, pair in enumerate(self.columns):
            named |= {f"photo {number}": (pair.photo,), f"grade {number}": (pair.grade,)}
        if self.split or needs_split:
            named["split"] = (self.split or "split",)
        return (named | {"patient": (self.patient,)}, {}) if self.patient else (named, {"patient": _PATIENT})

    def _check_none(self, rows: list[Row]) -> None:
        """`None` is a name of grade 0, and also what a Python script writes for a missing number."""
        grades = {plain(text): row for row in rows for role, text in row.cells.items() if "grade" in role}
        if "none" in grades and "none" not in map(plain, self.grades) and any(map(str.isdigit, grades)):
            raise InputError(
                f'{grades["none"].place}: among numbers, "None" could be grade 0 or no grade. '
                "Give the source `grades: {None: 0}` or `grades: {None: drop}`."
            )

    def _add_row(self, row: Row, split: SplitName | None, has_patients: bool, files: PhotoFiles) -> None:
        suffixes = [f" {number}" for number in range(len(self.columns))] or [""]
        pairs = [(_value(row, f"photo{suffix}"), self._grade(row, f"grade{suffix}")) for suffix in suffixes]
        photos = [photo for photo, _ in pairs if photo]
        patient = _patient(row, has_patients) if any(photo and grade for photo, grade in pairs) else ""
        if not patient and len(pairs) > 1 and photos:  # the photos of one row are one patient's
            patient = min(comparable(files.path_of(photo, row.place) or stem(photo)) for photo in photos)
        for photo, grade in pairs:
            if photo:
                files.add(photo, grade, row.place, patient or patient_in_name(photo), split)
            elif grade.isdigit():
                raise InputError(
                    f"{row.place}: has a grade but no photo. Name the photo, or clear the grade."
                )

    def _grade(self, row: Row, role: str) -> str:
        has_a_meaning = row.cells[role].casefold() in map(str.casefold, self.grades)
        return row.cells[role] if has_a_meaning else _value(row, role)


def _value(row: Row, role: str) -> str:
    return "" if row.cells[role].casefold() in _NO_VALUE else row.cells[role]


def _patient(row: Row, others_have_one: bool) -> str:
    """A spreadsheet may save patient 01234 as 1234, 1234.0 or 1,234."""
    if others_have_one and not row.cells["patient"]:
        # Merged cells read like this, and taking the row for a new patient would leak.
        raise InputError(f"{row.place}: has no patient, unlike other rows. Fill it in, or write n/a.")
    text = " ".join(comparable(_value(row, "patient")).split())
    if re.fullmatch(r"\d[.,]\d+e\+\d\d", text) and int(text[-2:]) > len(text) - 6:
        raise InputError(f'{row.place}: patient "{text}" has been rounded. Save that column as text.')
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[ ,.]\d{3})+)(?:[.,]00?)?", text)
    return (re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else text


def _split_of(row: Row) -> SplitName:
    if split := split_named(row.cells["split"]):
        return split
    raise InputError(f'{row.place}: the split is "{row.cells["split"][:40]}". Make it train, val or test.')
