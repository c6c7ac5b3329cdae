"""Training a search's finalists again on fresh seeds, because the best of many noisy scores is too high."""

import math
from collections.abc import Sequence
from itertools import count, islice
from statistics import fmean

from drsweep.search.strategy import Confirm, Proposal, Space
from drsweep.store.sweeps import Study, StudyRow, Trial

_FIRST_FRESH_SEED = 1000  # far from the seeds that people list, so that adding one of those reuses these runs
_LEVEL = 0.01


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


def confirmations(confirm: Confirm, space: Space, trials: Sequence[Trial]) -> list[Trial]:
    """The trials on fresh seeds of the search's present finalists."""
    return [repeat for _, repeat in _finalists(confirm, space, trials) if repeat]


def has_clearly_lost(own: Sequence[float], rival: Sequence[float]) -> bool:
    """Whether a finalist's scores on its seeds so far are below a rival's, by a one-sided t-test at 1%."""
    from scipy.special import stdtr

    freedom = len(own) + len(rival) - 2
    if min(len(own), len(rival)) < 2 or freedom < 3:
        return False
    squares = sum((score - fmean(scores)) ** 2 for scores in (own, rival) for score in scores)
    error = math.sqrt(squares / freedom * (1 / len(own) + 1 / len(rival)))
    gap = fmean(own) - fmean(rival)
    return gap < 0 and (error == 0 or bool(stdtr(freedom, gap / error) < _LEVEL))


def _finalists(confirm: Confirm, space: Space, trials: Sequence[Trial]) -> list[tuple[Trial, Trial | None]]:
    seeds = _fresh_seeds(confirm, space)
    repeats = {trial.confirms: trial for trial in trials if trial.seeds == seeds}
    best = space.ranked(trial for trial in trials if trial.confirms is None)[: confirm.top]
    return [(finalist, repeats.get(finalist.number)) for finalist in best]


def _fresh_seeds(confirm: Confirm, space: Space) -> tuple[int, ...]:
    unused = (seed for seed in count(_FIRST_FRESH_SEED) if seed not in space.seeds)
    return tuple(islice(unused, confirm.seeds))
