"""Finding the records that a sweep has lost, which its tables cannot show."""

import re
from dataclasses import dataclass

from drsweep.results.leaderboard.entries import SweepResults
from drsweep.store.evaluations import evaluations_of


@dataclass(frozen=True)
class Losses:
    trials: list[int]
    state: bool
    """Whether there are trials but no record of the last launch, which holds labels, picks and finalists."""
    unlisted_finalists: bool
    evaluations: list[str]


def find_losses(sweep: SweepResults) -> Losses:
    revision = sweep.revision
    absent = [number for number in range(_trial_count(sweep)) if number not in sweep.entries]
    # A sound record without an entry is a finalist that the last launch does not list.
    lost = [number for number in absent if revision.trial(number) is None]
    files = [name for name in revision.store.children(revision.key("evaluations")) if name.endswith(".json")]
    sound = {f"{evaluation.name}.json" for evaluation in evaluations_of(revision)} if files else set()
    return Losses(
        trials=lost,
        state=sweep.state is None and bool(sweep.entries),
        unlisted_finalists=sweep.state is None and lost != absent,
        evaluations=[name.removesuffix(".json") for name in files if name not in sound],
    )


def _trial_count(sweep: SweepResults) -> int:
    """How many trials the sweep is known to have had."""
    revision, state = sweep.revision, sweep.state
    names = revision.store.children(revision.key("trials"))
    numbers = [int(name[:-5]) for name in names if re.fullmatch(r"\d{1,7}\.json", name)]
    numbers += sweep.entries
    if state is None or state.phase == "running":  # a running sweep's state may be ahead of its trials
        return max(numbers, default=-1) + 1
    if state.trial_count is not None:
        return max([state.trial_count - 1, *numbers]) + 1
    # Version 0.1.0 kept no count. A study names its trials, and a grid without a time limit fills its plan.
    numbers += [row.trial for study in state.studies for row in study.rows]
    search = state.file.get("search") or {}
    is_grid = revision.record.strategy == "grid" and not search.get("max_time") and not search.get("confirm")
    if is_grid and state.phase == "finished":
        numbers.append(state.planned_trials - 1)
    return max(numbers, default=-1) + 1
