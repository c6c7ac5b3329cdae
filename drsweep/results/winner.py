"""Which trial a sweep ends with."""

from collections.abc import Sequence

from drsweep.results.board import Row, Table
from drsweep.results.entries import Entry


def ladder_steps(tables: Sequence[Table]) -> list[tuple[Table, Row]]:
    """Each decided study, with its pick."""
    return [
        (table, row) for table in tables for row in table.rows if row.entry is table.pick and row.entry.rank
    ]


def winners(entries: Sequence[Entry], tables: Sequence[Table]) -> list[Entry]:
    """Where a ladder ended, which need not be its highest score. Otherwise the first of each ranking."""
    if steps := ladder_steps(tables):
        return [steps[-1][1].entry]
    return [entry for entry in entries if entry.rank == 1]


def row_of(entry: Entry, tables: Sequence[Table]) -> Row:
    """Return the trial's first row. A winner has one under any `--top`."""
    return next(row for table in tables for row in table.rows if row.entry is entry)
