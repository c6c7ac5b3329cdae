"""CSV, JSON and Parquet."""

import csv
import io
import json

from drsweep.results.board import Leaderboard
from drsweep.results.records import table_records, trial_records
from drsweep.results.wording import one_line


def as_json(board: Leaderboard) -> bytes:
    return (json.dumps(trial_records(board), indent=2, ensure_ascii=False) + "\n").encode()


def as_csv(board: Leaderboard) -> bytes:
    records = table_records(board)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_csv_cell, line) for line in [*records[:1], *(r.values() for r in records)])
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    # A spreadsheet would run the cell as a formula. The apostrophe is its own mark for text.
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
