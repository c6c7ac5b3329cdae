"""Training a search's finalists again on fresh seeds, because the best of many noisy scores is too high."""

from collections.abc import Sequence
from itertools import count, islice

from drsweep.search.strategy import Confirm, Proposal, Space
from drsweep.store.sweeps import Study, StudyRow, Trial

_FIRST_FRESH_SEED = 1000  # far from the seeds that people list, so that adding one of those reuses these runs


def propose_confirmation(confirm: Confirm, space: Space, trials: Sequence[Trial]) -> Proposal | None:
    for finalist, repeat in _finalists(confirm, space, trials):
        if repeat is None:
            return Proposal(finalist.config, seeds=_fresh_seeds(confirm, space), confirms=finalist.number)
    return None


def confirmation_table(confirm: Confirm, space: Space, trials: Sequence[Trial]) -> list[Study]:
    rows = tuple(
        StudyRow(label=f"trial {finalist.number}", trial=repeat.number)
        for finalist, repeat in _finalists(confirm, space, trials)
        if repeat
    )
    title = "Finalists on fresh seeds"
    return [Study(kind="confirmation", title=title, rows=rows, reference=None)] if rows else []


def _finalists(confirm: Confirm, space: Space, trials: Sequence[Trial]) -> list[tuple[Trial, Trial | None]]:
    seeds = _fresh_seeds(confirm, space)
    repeats = {trial.confirms: trial for trial in trials if trial.seeds == seeds}
    best = space.ranked(trial for trial in trials if trial.confirms is None)[: confirm.top]
    return [(finalist, repeats.get(finalist.number)) for finalist in best]


def _fresh_seeds(confirm: Confirm, space: Space) -> tuple[int, ...]:
    unused = (seed for seed in count(_FIRST_FRESH_SEED) if seed not in space.seeds)
    return tuple(islice(unused, confirm.seeds))
