"""The one reader of label files: CSV with any usual separator, and xlsx. Every cell is read as text."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from drsweep.errors import InputError, located, suggest
from drsweep.hub.sources.places import Folder, unpack_command
from drsweep.store import StoreError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 2_000_000
NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null")
_MAX_COLUMNS = 1000
_HEADER_WITHIN = 50
_ZIP = b"PK\3\4"
_DAMAGE = (csv.Error, zipfile.BadZipFile, zlib.error, SyntaxError)
_PAIRS = (
    re.compile(r"(.+\.(?:jpe?g|png|tiff?|bmp|dcm))(?:[\s,;|]+(.*))?", re.IGNORECASE),
    re.compile(r"([^,;|\t]+?)[\s,;|]+(\d{1,3}(?:[.,]0+)?(?:e\+0+)?)", re.IGNORECASE),
)

Columns = Mapping[str, Sequence[str]]
"""For each role, the headings that its column may have, the likeliest first."""


class NoHeader(InputError):
    """No row of a label file has the headings that were asked for."""


class LabelRow(NamedTuple):
    place: str
    cells: dict[str, str]


@dataclass(frozen=True)
class LabelTable:
    """A header, and the rows below it that are not empty, each with its number in the file."""

    file: str
    header: list[str]
    lines: list[tuple[int, list[str]]]
    is_workbook: bool = False

    def position(self, role: str, names: Sequence[str]) -> int | None:
        """Find the column with one of the headings.

        Of two for the photo, an id and a path, take the likelier.
        """
        headings = list(map(heading, self.header))
        wanted = dict.fromkeys(map(heading, names))
        matches = [place for name in wanted for place, found in enumerate(headings) if found == name]
        if len(matches) > 1 and (
            not role.startswith("photo") or headings[matches[0]] == headings[matches[1]]
        ):
            first, second = (self.header[place] for place in sorted(matches[:2]))
            raise InputError(
                f'{self.file}: both "{first}" and "{second}" could be the {role} column. '
                "Rename one or, for a `table` source, name the column in the hub file."
            )
        return matches[0] if matches else None

    def positions(self, columns: Columns) -> dict[str, int | None]:
        return {role: self.position(role, names) for role, names in columns.items()}

    def column(self, position: int) -> list[str]:
        return [_cell(cells, position) for _, cells in self.lines]

    def rows(self, positions: Mapping[str, int | None]) -> list[LabelRow]:
        """Return each row's cells by their role. A role without a column reads as empty."""
        rows = []
        for number, cells in self.lines:
            picked = {role: _cell(cells, position) for role, position in positions.items()}
            if any(picked.values()):
                place = f"{self.file}, row {number}"
                if not self.is_workbook and any(cells[len(self.header) :]):
                    raise InputError(f"{place}: has more cells than the header. Look for a stray separator.")
                rows.append(_row(place, picked))
        return rows


class LabelFile:
    """A label file's content, which is read as a table or as a bare list."""

    def __init__(self, folder: Folder, name: str, sheet: str = "") -> None:
        if (folder / name).has(name):  # "extract to folder" leaves trainLabels.csv/trainLabels.csv
            folder /= name
        self._file, self._sheet = str(folder / name), sheet
        with located(self._file):
            self._content = _content(folder, name)
            self._is_workbook = self._content.startswith(_ZIP)
            if sheet and not self._is_workbook:
                raise InputError("only an xlsx file has sheets. Leave `sheet` out.")

    def table(self, *layouts: Columns) -> tuple[LabelTable, Columns]:
        """Find a header with the columns of a layout, and return its table and the first such layout."""
        with located(self._file):
            readings = (
                _sheets(self._content, self._sheet) if self._is_workbook else _separations(self._content)
            )
            starts = {title: _start(rows) for title, rows in readings.items()}
            title, number, layout = _find_header(starts, layouts)
        file = self._file + (f', sheet "{title}"' if self._is_workbook else "")
        header = [cell.strip() for cell in starts[title][number - 1]]
        below = _checked(chain(starts[title][number:], readings[title]), file)
        # Files that were joined repeat their header.
        lines = [line for line in enumerate(below, start=number + 1) if any(line[1]) and line[1] != header]
        return LabelTable(file, header, _without_total(lines), self._is_workbook), layout

    def pairs(self) -> LabelTable:
        """Read a bare list, with a photo and a grade on each line. Raises NoHeader if it starts otherwise."""
        with located(self._file):
            if self._is_workbook:
                rows: Iterable[list[str]] = next(iter(_sheets(self._content, self._sheet).values()))
            else:
                rows = ([line] for line in _lines(self._content))
        lines: list[tuple[int, list[str]]] = []
        for number, cells in enumerate(_checked(rows, self._file), start=1):
            text = "\t".join(cells).replace('"', "").strip(" \t,;|")
            if not text or text.startswith("sep="):
                continue
            match = len(text) < 1000 and (_PAIRS[0].fullmatch(text) or _PAIRS[1].fullmatch(text))
            if not match:
                raise (InputError if lines else NoHeader)(
                    f"{self._file}, row {number}: expected a photo's name and its grade. Correct it."
                )
            lines.append((number, [match[1].strip(), match[2] or ""]))
        return LabelTable(self._file, ["photo", "grade"], _without_total(lines))


def read_table(folder: Folder, name: str, columns: Columns, attributes: Sequence[str] = ()) -> list[LabelRow]:
    """Return the rows of a file whose columns are known."""
    table, layout = LabelFile(folder, name).table({**columns, **attribute_columns(attributes)})
    return _at_least_one(table, table.positions(layout))


def read_pairs(folder: Folder, name: str) -> list[LabelRow]:
    return _at_least_one(LabelFile(folder, name).pairs(), {"photo": 0, "grade": 1})


def _at_least_one(table: LabelTable, positions: Mapping[str, int | None]) -> list[LabelRow]:
    if rows := table.rows(positions):
        return rows
    raise InputError(f"{table.file}: lists no photos. Unpack the dataset again.")


def attribute_columns(attributes: Sequence[str]) -> Columns:
    return {f"`{name}`": (name,) for name in attributes}


def attributes_of(row: LabelRow) -> dict[str, str]:
    return {role[1:-1]: cell for role, cell in row.cells.items() if role.startswith("`")}


def heading(text: str) -> str:
    """Normalise a heading for comparing, so that `Patient ID` is `patient_id`."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _content(folder: Folder, name: str) -> bytes:
    if command := unpack_command(folder, name):
        raise InputError(f"is still packed. Unpack it with `{command}`, and name the file that it holds.")
    try:
        if (folder.store.size(folder.key_of(name)) or 0) > MAX_BYTES:
            raise InputError(f"is above the limit of {MAX_BYTES // 2**20} MiB. Is it the label file?")
        content = folder.read(name)
    except StoreError as error:
        raise InputError(f"cannot be read ({str(error).rstrip('.')}).") from None
    if b"\0" in content[:4096] and not content.startswith(_ZIP):
        raise InputError('is neither UTF-8 text nor xlsx. Save it as "CSV UTF-8" or as xlsx.')
    return content


def _lines(content: bytes) -> Iterator[str]:
    # Bytes that are not UTF-8 do no harm in a column of remarks. `_row` refuses them anywhere else.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace", newline="")


def _separations(content: bytes) -> dict[str, Iterator[list[str]]]:
    return {
        separator: csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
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


def _start(rows: Iterator[list[str]]) -> list[list[str]]:
    """Return the rows among which the header may be."""
    try:
        return [cells[:_MAX_COLUMNS] for cells in islice(rows, _HEADER_WITHIN)]
    except csv.Error:  # with the wrong separator, a quote can swallow the file
        return []
    except _DAMAGE as error:
        raise InputError(f"is damaged ({error}). Save it again.") from None


def _find_header(
    starts: Mapping[str, list[list[str]]], layouts: Sequence[Columns]
) -> tuple[str, int, Columns]:
    """Return the sheet or separator, the header's row number, and the layout that it has."""
    candidates = [
        (title, number, cells, set(map(heading, cells)) - {""})
        for title, rows in starts.items()
        for number, cells in enumerate(rows, start=1)
    ]

    def absent(layout: Columns, headings: set[str]) -> list[str]:
        return [names[0] for names in layout.values() if headings.isdisjoint(map(heading, names))]

    for layout in layouts:
        found: dict[str, int] = {}
        for title, number, _, headings in candidates:
            if len(headings) > 1 and not absent(layout, headings):
                found.setdefault(title, number)
        if len(found) > 1:
            first, second, *_ = found
            raise InputError(f'both "{first}" and "{second}" hold labels. Choose one with `sheet`.')
        for title, number in found.items():
            return title, number, layout
    misses = ((absent(layout, row[3]), row[2], row[3]) for layout in layouts for row in candidates)
    missing, cells, _ = min(
        (miss for miss in misses if miss[0]),
        key=lambda miss: (len(miss[0]), -len(miss[2])),
        default=(absent(layouts[0], set()), [], set()),
    )
    raise no_column(missing[0], cells)


def no_column(name: str, header: Sequence[str]) -> NoHeader:
    present = [cell.strip()[:40] for cell in header if cell.strip()][:20]
    return NoHeader(
        f'has no column "{name}". Its likeliest header is: {", ".join(present) or "(empty)"}. '
        "Correct the heading or, for a `table` source, name the columns in the hub file."
    )


def _without_total(lines: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Drop the row of sums that a spreadsheet may end with."""
    first_cell = next(filter(None, lines[-1][1]), "") if lines else ""
    return lines[:-1] if heading(first_cell) in ("total", "totals", "grandtotal", "sum") else lines


def _checked(rows: Iterable[list[str]], file: str) -> Iterator[list[str]]:
    try:
        for count, cells in enumerate(rows):
            if count == MAX_ROWS:
                raise InputError(f"{file}: has more than the limit of {MAX_ROWS:,} rows.")
            yield [cell.strip() for cell in cells[:_MAX_COLUMNS]]
    except _DAMAGE as error:
        raise InputError(f"{file}: is damaged ({error}). Save it again.") from None


def _cell(cells: list[str], position: int | None) -> str:
    return cells[position] if position is not None and position < len(cells) else ""


def _row(place: str, cells: dict[str, str]) -> LabelRow:
    for cell in cells.values():
        if "\ufffd" in cell:
            raise InputError(f'{place}: "{cell[:40]}" is not UTF-8. Save the file as "CSV UTF-8" or as xlsx.')
        if "\n" in cell or "\r" in cell:
            raise InputError(f"{place}: a cell runs over several lines. Look for a quote that is not closed.")
    if "photo" in cells and not cells["photo"] and cells.get("grade"):
        raise InputError(f"{place}: has a grade but no photo. Name the photo, or delete the row.")
    return LabelRow(place, cells)
