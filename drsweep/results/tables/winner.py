"""The trial that a sweep's results lead to, and its scores on every set of photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drsweep.results.leaderboard.board import (
    Leaderboard,
    Row,
    Scoring,
    Table,
    featured,
    ladder_steps,
    row_of,
)
from drsweep.results.leaderboard.entries import comparable_groups
from drsweep.results.tables.names import TrialNames, settings
from drsweep.results.tables.summary import is_whole
from drsweep.results.tables.wording import SPLIT_NAMES


@dataclass(frozen=True)
class Winner:
    """The leader, a ladder's last pick or, where no trial is ranked, the reference."""

    row: Row
    tables: list[Table]
    """Those with its validation photos."""
    standing: str
    """Such as `Trial 4 leads on validation`."""
    name: str
    settings: list[str]
    """Its value of each axis. It is empty if the sweep's file gave the trial a name."""

    @property
    def scorings(self) -> list[tuple[str, Scoring]]:
        """Each split and each other dataset, by name."""
        own = [(SPLIT_NAMES[split], scoring) for split, scoring in self.row.scorings.items()]
        return [*own, *self.row.external.items()]


def winners_of(board: Leaderboard) -> Iterator[Winner]:
    """Yield one for each set of validation photos on which a trial has a score."""
    names = TrialNames(board)
    for group in comparable_groups(board.entries):
        digest = group[0].hub.val_digest
        tables = [table for table in board.tables if table.hubs[0].summary.val_digest == digest]
        if any(entry.rank for entry in group):
            row = row_of(featured(group, tables), tables)
            is_labelled = any(t.kind != "ladder" and row in t.rows and names.label(t, row) for t in tables)
            chosen = [] if is_labelled else settings(row.entry.config, names.axes)
            yield Winner(row, tables, _standing(board, row, tables), names.alone(row.entry), chosen)


def _standing(board: Leaderboard, row: Row, tables: Sequence[Table]) -> str:
    is_final = all(map(is_whole, board.sweeps)) and not any(losses.trials for losses in board.losses)
    trial = f"{row.entry.revision}/" * (len(board.sweeps) > 1) + str(row.entry.trial.number)
    if ladder_steps(tables):
        return f"The ladder {'ends' if is_final else 'stands so far'} at trial {trial}"
    if row.entry.hub.rotation:
        role = "the reference" if any(table.reference is row.entry for table in tables) else "listed first"
        return f"Every photo is tested, so no trial is ranked. Trial {trial} is {role}"
    return f"Trial {trial} leads on validation{'' if is_final else ' so far'}"
