"""Comparing with the row that `--reference` names."""

from dataclasses import replace

from drsweep.errors import InputError, suggest
from drsweep.results.leaderboard.board import Leaderboard, Row, Table
from drsweep.text import listed


def with_reference(board: Leaderboard, name: str) -> Leaderboard:
    """Make that row the reference of each table with its validation photos. One that lacks it gains it."""
    chosen = _find_row(board, name)

    def compared(table: Table) -> Table:
        if table.hubs[0].summary.val_digest != chosen.entry.hub.val_digest:
            return table
        if any(row.entry is chosen.entry for row in table.rows):
            return replace(table, reference=chosen.entry)
        label = f"trial {chosen.entry.trial.number}" if table.kind == "ladder" else chosen.label
        return replace(table, rows=[*table.rows, Row(chosen.entry, label)], reference=chosen.entry)

    return replace(board, tables=[compared(table) for table in board.tables])


def _find_row(board: Leaderboard, name: str) -> Row:
    """Find a row by its trial's number, by `SWEEP/NUMBER` or else by its label."""
    rows = [row for table in board.tables for row in table.rows]
    named = [row for row in rows if name in _numbers_of(row)] or [row for row in rows if row.label == name]
    found = list({row.entry: row for row in named}.values())
    if not found:
        labels = dict.fromkeys(row.label for row in rows if row.label)
        step = f", or its label. {suggest(name, labels)}" if labels else "."
        raise InputError(f"--reference {name}: there is no such row. Give a trial's number{step}")
    if len(found) > 1:
        choices = listed([_numbers_of(row)[-1] for row in found], 5)
        raise InputError(f"--reference {name}: several rows are called that. Choose from: {choices}.")
    if not found[0].entry.rank:
        trial = found[0].entry.trial
        raise InputError(
            f"--reference {name}: trial {trial.number} has no score, and its status is {trial.status}. "
            "Choose another row."
        )
    return found[0]


def _numbers_of(row: Row) -> list[str]:
    revision, number = row.entry.revision, row.entry.trial.number
    return [str(number), f"trial {number}", f"{revision.record.name}/{number}", f"{revision}/{number}"]
