"""From replays to results by budget, and to the training that two searches need for the same result."""

from collections.abc import Sequence

import numpy as np

from benchmarks.search.curves import Array, Leader

SPAN = 8
"""The budgets that count run from the largest down to this many times less."""


def budgets_up_to(most: float) -> Array:
    """Evenly spaced on a log scale, 32 to each doubling, from far below those that count."""
    return most * 2.0 ** (np.arange(-8 * 32, 1) / 32)


def results_by_budget(leaders: Sequence[Leader], results: Array, budgets: Array) -> Array:
    """The result of the leader at each budget. Until there is one, it is the mean of all configs."""
    known = np.array([np.mean(results), *(results[leader.config] for leader in leaders)])
    return known[np.searchsorted([leader.spent for leader in leaders], budgets * (1 + 1e-9))]


def speedup(own: Array, peers: Sequence[Array], budgets: Array) -> float:
    """The best peer's training over ours for the same result, as a geometric mean over the budgets.

    Less is better in each curve. At each budget the target is the best that any peer has reached by then.
    If we never reach it, the ratio is what the peers needed for our last result over the whole budget.
    """
    own, best = np.minimum.accumulate(own), np.minimum.accumulate(np.min(peers, axis=0))
    ratios = []
    for target in best[budgets >= budgets[-1] / SPAN]:
        ours = budgets[np.argmax(own <= target)] if own[-1] <= target else budgets[-1]
        ratios.append(budgets[np.argmax(best <= max(target, own[-1]))] / ours)
    return float(np.exp(np.mean(np.log(ratios))))
