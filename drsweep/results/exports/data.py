"""CSV, JSON and Parquet."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from drsweep.results.exports.rows import table_records, trial_records
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.text import CONTROL, one_line


def as_json(board: Leaderboard) -> bytes:
    lines = json.dumps(trial_records(board), indent=2, ensure_ascii=False).split("\n")
    # `json` leaves some control characters as they are, and this may be printed to a terminal.
    return "".join(CONTROL.sub(lambda raw: json.dumps(raw[0])[1:-1], line) + "\n" for line in lines).encode()


def as_csv(board: Leaderboard) -> bytes:
    columns = table_records(board)
    return csv_lines([list(columns), *zip(*columns.values(), strict=True)])


def as_parquet(board: Leaderboard) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(pa.table({key: _one_type(values) for key, values in table_records(board).items()}), buffer)
    return buffer.getvalue()


def csv_lines(lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet would run the cell as a formula. The apostrophe is its own mark for text.
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _one_type(values: Sequence[object]) -> Sequence[object]:
    """An axis may mix numbers and words, which a Parquet column cannot."""
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) < 2 or kinds == {int, float}:
        return values
    return [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
