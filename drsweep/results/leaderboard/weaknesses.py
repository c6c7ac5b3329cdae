"""Signs that a grader is of less use than its score suggests."""

from collections.abc import Mapping, Sequence

import numpy as np

from drsweep.classes import Classes
from drsweep.metrics import Scorable, signed
from drsweep.store.records import Scores

RARELY = 0.1
"""A class is rarely predicted if it is the answer for fewer photos than this share of those that have it."""

_ROUNDING = 1e-9


def below_majority(scores: Mapping[str, float | None], majority: Scores) -> list[str]:
    """Return the metrics among `scores` in which always answering the commonest class does better."""
    return [
        metric
        for metric, score in scores.items()
        if score is not None
        and (line := majority.get(metric)) is not None
        and signed(metric, line - score) > _ROUNDING
    ]


def rarely_predicted(runs: Sequence[Scorable], classes: Classes) -> list[str]:
    """Return the names of the classes that occur, but that these runs together almost never answer."""
    occurring = sum(np.bincount(run.label, minlength=len(classes)) for run in runs)
    answered = sum(np.bincount(run.predicted, minlength=len(classes)) for run in runs)
    return [classes.names[label] for label in np.flatnonzero(answered < RARELY * occurring)]
