"""What a reader should know before the tables: how far each sweep has come, and what the store has lost."""

from collections import Counter
from collections.abc import Iterator

from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.damage import Losses
from drsweep.results.leaderboard.entries import SweepResults
from drsweep.results.tables.wording import metric_name
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.text import counted, listed, one_line


def summary(board: Leaderboard) -> list[str]:
    lines = [progress_text(sweep) for sweep in board.sweeps]
    if board.entries and not any(entry.rank for entry in board.entries):
        lines.append("No trial has a score, so nothing is ranked.")
    if len({entry.hub.val_digest for entry in board.entries}) > 1:
        lines.append("Trials whose validation photos or labels differ are ranked apart.")
    for sweep in board.sweeps[1:]:
        if (own := sweep.revision.record.objectives[0]) != board.objective:
            lines.append(
                f"All are ranked by {metric_name(board.objective)}, "
                f"but {sweep.revision} chose its epochs by {metric_name(own)}."
            )
    return lines


def progress_text(sweep: SweepResults) -> str:
    """Return such as `cct@1 is unfinished, with 7 trials of 12 planned: 5 completed, 2 running.`"""
    statuses, state = Counter(entry.trial.status for entry in sweep.entries.values()), sweep.state
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    trials = counted(len(sweep.entries), "trial")
    if not statuses:
        return f"{sweep.revision} has no trials to show."
    if state is None:
        return f"{sweep.revision} has {trials}: {tally}."
    if limit := limit_reached(sweep):
        whole = f"{state.possible_trials:,} possible" if state.possible_trials else ""
        whole = whole or f"{state.planned_trials:,} planned"
        return f"{sweep.revision} was cut short by {limit}, with {trials} of {whole}: {tally}."
    if state.phase == "finished":
        return f"{sweep.revision} is finished, with {trials}: {tally}."
    standing = "was stopped" if state.phase == "stopped" else "is unfinished"
    return f"{sweep.revision} {standing}, with {trials} of {state.planned_trials:,} planned: {tally}."


def limit_reached(sweep: SweepResults) -> str | None:
    """Return the option that ended the sweep before it had tried all that it would have."""
    state, is_ladder = sweep.state, sweep.revision.record.strategy == "ladder"
    if state is None or state.phase not in ("finished", "out of time"):
        return None
    # A ladder's plan is an upper bound, and so is the number of finalists.
    is_short = len(sweep.entries) < state.planned_trials
    search = state.file.get("search") or {}
    # Version 0.1.0 recorded a grid that ran out of time as finished.
    was_late = (
        sweep.revision.record.strategy == "grid" and search.get("max_time") and not search.get("confirm")
    )
    if state.phase == "out of time" or (is_short and was_late):
        return "max_time"
    return "search.trials" if state.possible_trials and not (is_ladder and is_short) else None


def is_whole(sweep: SweepResults) -> bool:
    """Whether the sweep has tried all that it set out to."""
    return sweep.state is not None and sweep.state.phase == "finished" and not limit_reached(sweep)


def damage_notes(board: Leaderboard) -> list[str]:
    """Say what the tables lack because files of the store are lost, and how to get it back."""
    notes = [note for each in zip(board.sweeps, board.losses, strict=True) for note in _lost_records(*each)]
    rows = {f"{row.entry.revision}/{row.entry.trial.number}": row for t in board.tables for row in t.rows}
    if damaged := [name for name, row in rows.items() if row.damaged]:
        notes.append(
            f"A run's record or predictions are missing or damaged in {counted(len(damaged), 'trial')} "
            f"({listed(damaged)}), so what needs them is left out. {MENDED_BY_LAUNCH}"
        )
    for name in sorted({name for row in rows.values() for name in row.external}):
        if lost := [
            key for key, row in rows.items() if name in row.external and not row.external[name].profile
        ]:
            notes.append(
                f"Predictions on {name} are missing or damaged in {counted(len(lost), 'trial')} "
                f"({listed(lost)}), so their intervals are left out. Run `drsweep evaluate` again."
            )
    return [one_line(note) for note in notes]


def _lost_records(sweep: SweepResults, losses: Losses) -> Iterator[str]:
    if losses.trials:
        yield (
            f"{sweep.revision}: the record of {counted(len(losses.trials), 'trial')} "
            f"({listed(losses.trials)}) is missing or damaged, so the winner may be missing too, and ranks "
            f"are among the others alone. {MENDED_BY_LAUNCH}"
        )
    if losses.state:
        yield (
            f"{sweep.revision}: the record of its last launch is missing or damaged, so the tables lack any "
            f"labels, references, picks and finalists that it had. {MENDED_BY_LAUNCH}"
        )
    for name in losses.evaluations:
        yield f"{sweep.revision}: its scores on {name} are damaged. Run `drsweep evaluate` again."
