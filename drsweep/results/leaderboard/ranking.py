"""Ranks and the Pareto front, from validation scores and counted costs alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from drsweep.metrics import signed
from drsweep.results.leaderboard.entries import Entry


def rank(entries: Sequence[Entry], objectives: Sequence[str]) -> list[Entry]:
    """Give comparable entries their places, and return them best first. Of equals, the earlier leads.

    Where every validation photo is a test photo too, the places keep the trials' own order.
    """
    if entries[0].hub.rotation:
        scored = [entry for entry in entries if entry.completed]
        for place, entry in enumerate(scored, start=1):
            entry.rank = place
        return scored + [entry for entry in entries if not entry.completed]
    losses = {entry: [_loss(entry, name) for name in objectives] for entry in entries}
    ranked = [entry for entry in entries if np.isfinite(losses[entry][0])]
    ranked.sort(key=lambda entry: (entry.superseded, losses[entry]))
    for place, entry in enumerate(ranked, start=1):
        entry.rank = place
    if len(objectives) > 1:
        # Scores from a search are biased upwards, so they must not push fresh ones off the front.
        for superseded in {entry.superseded for entry in ranked}:
            peers = [entry for entry in ranked if entry.superseded == superseded]
            front = pareto_front(np.array([losses[entry] for entry in peers]))
            for entry, on_front in zip(peers, front.tolist(), strict=True):
                entry.pareto = on_front
    return ranked + [entry for entry in entries if entry.rank is None]


def pareto_front(losses: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether no other row is as low in every column and lower in one."""
    on_front = np.zeros(len(losses), dtype=np.bool_)
    remaining = np.lexsort(losses.T)
    while len(remaining):
        best, rest = losses[remaining[0]], losses[remaining]  # nothing beats the first in sorted order
        on_front[remaining[(rest == best).all(1)]] = True
        remaining = remaining[(rest < best).any(1)]
    return on_front


def _loss(entry: Entry, objective: str) -> float:
    return -signed(objective, entry.objective(objective))
