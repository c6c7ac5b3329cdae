"""The one reader of label files: CSV with any usual separator, and xlsx. Every cell is read as text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from drsweep.errors import InputError, located, suggest
from drsweep.hub.sources.places import Folder
from drsweep.store import StoreError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 2_000_000
_MAX_COLUMNS = 1000
_HEADER_WITHIN = 50
_ZIP = b"PK\3\4"
_MAY_NAME_PATIENTS = re.compile(
    r"(\w*(patient|subject|participant|person)|pat|pt|case|record|hospital|nhs)"
    r"(s|id|identifier|no|nr|num|number|code|name|key|ref)|\w*(patient|participant|person|mrn)|pid"
)

Columns = Mapping[str, Sequence[str]]
"""For each role, the headings that its column may have, the likeliest first."""


class Row(NamedTuple):
    place: str
    cells: dict[str, str]


def read_table(
    folder: Folder, name: str, columns: Columns, optional: Columns | None = None, sheet: str = ""
) -> list[Row]:
    """The rows below the header that are not empty. An optional column that is absent reads as empty."""
    file = str(folder / name)
    with located(file):
        content = _content(folder, name)
        is_workbook = content.startswith(_ZIP)
        if sheet and not is_workbook:
            raise InputError("only an xlsx file has sheets. Leave `sheet` out.")
        readings = _sheets(content, sheet) if is_workbook else _separations(content)
        title, number, header, rest = _find_header(readings, columns)
        positions = _positions(header, {**columns, **(optional or {})})
    file += f', sheet "{title}"' if is_workbook else ""
    rows = []
    for row_number, cells in enumerate(_checked(rest, file), start=number + 1):
        picked = {role: _cell(cells, position) for role, position in positions.items()}
        if any(picked.values()) and cells != header:  # files that were joined repeat their header
            place = f"{file}, row {row_number}"
            if not is_workbook and any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{place}: has more cells than the header. Look for a stray separator.")
            rows.append(_row(place, picked))
    return rows


def read_pairs(folder: Folder, name: str) -> list[Row]:
    """A file with no header, and a photo and a grade on each line."""
    file = str(folder / name)
    with located(file):
        lines = _content(folder, name).decode("utf-8-sig", errors="replace").splitlines()
    rows = []
    for number, line in enumerate(lines, start=1):
        if cells := re.findall(r"""[^\s,;"]+(?:,0+\b)?""", re.sub(r"(?<=[a-zA-Z]),", " ", line)):
            if len(cells) != 2:
                raise InputError(f"{file}, row {number}: expected a photo's name and its grade. Correct it.")
            rows.append(_row(f"{file}, row {number}", {"photo": cells[0], "grade": cells[1]}))
    return rows


def _content(folder: Folder, name: str) -> bytes:
    try:
        content = folder.store.read(folder.key_of(name))
    except StoreError as error:
        raise InputError(f"cannot be read ({str(error).rstrip('.')}).") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"is above the limit of {MAX_BYTES // 2**20} MiB. Is it the label file?")
    if b"\0" in content[:4096] and not content.startswith(_ZIP):
        raise InputError('is neither UTF-8 text nor xlsx. Save it as "CSV UTF-8" or as xlsx.')
    return content


def _separations(content: bytes) -> dict[str, Iterator[list[str]]]:
    # Bytes that are not UTF-8 do no harm in a column of remarks. `_row` refuses them anywhere else.
    text = content.decode("utf-8-sig", errors="replace")
    return {
        separator: csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        for separator in ",;\t|"
    }


def _sheets(content: bytes, wanted: str) -> dict[str, Iterator[list[str]]]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise InputError(f"unpacks to more than {MAX_BYTES // 2**20} MiB. Save the labels as CSV.")
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError):
        raise InputError("is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV.") from None
    sheets = {}
    for sheet in book.worksheets:
        if not wanted or sheet.title.strip().casefold() == wanted.strip().casefold():
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = sheet.iter_rows(values_only=True)
            sheets[sheet.title] = (["" if cell is None else str(cell) for cell in row] for row in rows)
    if not sheets:
        raise InputError(f'has no sheet "{wanted}". {suggest(wanted, book.sheetnames)}')
    return dict(sheets)


def _find_header(
    readings: Mapping[str, Iterator[list[str]]], columns: Columns
) -> tuple[str, int, list[str], Iterator[list[str]]]:
    found = []
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for title, rows in readings.items():
        try:
            for number, cells in enumerate(islice(rows, _HEADER_WITHIN), start=1):
                headings = set(map(_heading, cells[:_MAX_COLUMNS]))
                count = sum(not headings.isdisjoint(map(_heading, names)) for names in columns.values())
                if count == len(columns):
                    found.append((title, number, cells, rows))
                    break
                nearest = max(nearest, (count, len(headings - {""}), cells), key=lambda item: item[:2])
        except csv.Error:  # with the wrong separator, a quote can swallow the file
            continue
    if len(found) > 1:
        raise InputError(f'both "{found[0][0]}" and "{found[1][0]}" hold labels. Choose one with `sheet`.')
    if not found:
        present = [cell.strip()[:40] for cell in nearest[2] if cell.strip()][:20]
        known = set(map(_heading, nearest[2]))
        absent = next(names for names in columns.values() if known.isdisjoint(map(_heading, names)))
        raise InputError(
            f'has no column "{absent[0]}". Its likeliest header is: {", ".join(present) or "(empty)"}. '
            "Correct the heading or, for a `table` source, name the columns in the hub file."
        )
    return found[0]


def _positions(header: list[str], columns: Columns) -> dict[str, int | None]:
    headings = [_heading(cell) for cell in header]
    positions: dict[str, int | None] = {}
    for role, names in columns.items():
        matches = [position for position, name in enumerate(headings) if name in map(_heading, names)]
        if len(matches) > 1:
            first, second = (header[position].strip() for position in matches[:2])
            raise InputError(
                f'both "{first}" and "{second}" could be the {role} column. '
                "Rename one or, for a `table` source, name the column in the hub file."
            )
        positions[role] = matches[0] if matches else None
    if "patient" in positions and positions["patient"] is None:
        _check_no_patients([cell for place, cell in enumerate(header) if place not in positions.values()])
    return positions


def _check_no_patients(unused_headings: list[str]) -> None:
    """Passing over a column of patients would let a person's eyes land in two splits."""
    for heading in unused_headings:
        if _MAY_NAME_PATIENTS.fullmatch(_heading(heading)):
            raise InputError(
                f'"{heading.strip()}" may name the patients. If so, give the source '
                f"`patient: {heading.strip()}`. If not, rename that column."
            )


def _heading(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _checked(rows: Iterable[list[str]], file: str) -> Iterator[list[str]]:
    try:
        for count, cells in enumerate(rows):
            if count == MAX_ROWS:
                raise InputError(f"{file}: has more than the limit of {MAX_ROWS:,} rows.")
            yield cells
    except (csv.Error, zipfile.BadZipFile, SyntaxError) as error:
        raise InputError(f"{file}: is damaged ({error}). Save it again.") from None


def _cell(cells: list[str], position: int | None) -> str:
    return cells[position].strip() if position is not None and position < len(cells) else ""


def _row(place: str, cells: dict[str, str]) -> Row:
    for cell in cells.values():
        if "\ufffd" in cell:
            raise InputError(f'{place}: "{cell[:40]}" is not UTF-8. Save the file as "CSV UTF-8" or as xlsx.')
        if "\n" in cell or "\r" in cell:
            raise InputError(f"{place}: a cell runs over several lines. Look for a quote that is not closed.")
    if "photo" in cells and not cells["photo"] and cells.get("grade"):
        raise InputError(f"{place}: has a grade but no photo. Name the photo, or delete the row.")
    return Row(place, cells)
