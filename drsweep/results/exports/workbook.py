"""An Excel workbook: the tables as they are printed, and sheets of plain numbers to calculate with."""

import io
from collections.abc import Iterable
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.worksheet.worksheet import Worksheet

from drsweep.results.exports.rows import Columns, effect_records, table_records
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import all_notes
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.text import one_line


def as_xlsx(board: Leaderboard) -> bytes:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    _fill_numbers(_Sheet(workbook.create_sheet("Trials")), table_records(board))
    if effects := effect_records(board):
        _fill_numbers(_Sheet(workbook.create_sheet("Main effects")), effects)
    _fill_tables(_Sheet(workbook.create_sheet("Tables")), board)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


class _Sheet:
    def __init__(self, worksheet: Worksheet) -> None:
        self.worksheet, self._bold, self._row = worksheet, Font(bold=True), 0

    def sentence(self, text: str, bold: bool = False) -> None:
        self.line([text], bold=[0] if bold else [], widen=False)

    def line(self, values: Iterable[Any], bold: Iterable[int] = (), widen: bool = True) -> None:
        self._row += 1
        for column, value in enumerate(values, start=1):
            cell = self.worksheet.cell(
                self._row, column, one_line(value) if isinstance(value, str) else value
            )
            if isinstance(value, str):
                cell.data_type = "s"  # or `=…` would be a formula, and `#N/A` an error
                cell.quotePrefix = True  # and it stays text when someone edits it
                if widen:
                    size = self.worksheet.column_dimensions[cell.column_letter]
                    size.width = min(40, max(size.width, len(value) + 2))
        for column in bold:
            self.worksheet.cell(self._row, column + 1).font = self._bold


def _fill_numbers(sheet: _Sheet, columns: Columns) -> None:
    sheet.line(columns, bold=range(len(columns)))
    for line in zip(*columns.values(), strict=True):
        sheet.line(line)
    sheet.worksheet.freeze_panes = "A2"


def _fill_tables(sheet: _Sheet, board: Leaderboard) -> None:
    for line in summary(board) + damage_notes(board):
        sheet.sentence(line)
    for table in text_tables(board):
        sheet.line([])
        sheet.sentence(f"{table.title}: {table.origin}", bold=True)
        sheet.line([column.header for column in table.columns], bold=range(len(table.columns)))
        for row in range(table.height):
            best = [index for index, column in enumerate(table.columns) if row in column.best]
            sheet.line([column.cells[row] or None for column in table.columns], bold=best)
        for note in all_notes(table):
            sheet.sentence(note)
