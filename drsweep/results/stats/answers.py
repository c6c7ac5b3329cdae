"""A trial's predictions on one set of photos, and where they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.store.predictions import Predictions, read_predictions


@dataclass(frozen=True)
class TrialAnswers:
    runs: Sequence[Predictions]
    """Each seed's folds in turn."""
    folds: int = 1
    ensemble: Sequence[Predictions] = ()
    """The runs' combined answers, if those are what is scored: one in all, or one for each fold."""

    @cached_property
    def by_seed(self) -> list[Sequence[Predictions]]:
        return [self.runs[start : start + self.folds] for start in range(0, len(self.runs), self.folds)]

    @cached_property
    def folds_share_photos(self) -> bool:
        return all(np.array_equal(run.photo, self.runs[0].photo) for run in self.by_seed[0][1:])

    def without_empty_folds(self) -> "TrialAnswers":
        """Leave out the folds that hold no photo, as some may not in a subgroup."""
        runs, ensemble = ([run for run in each if len(run.label)] for each in (self.runs, self.ensemble))
        return TrialAnswers(runs, len(runs) // len(self.by_seed), ensemble) if runs else self


class AnswerSource(Protocol):
    """One way to answer one set of photos, such as a split, a subgroup of it or another dataset."""

    def photos(self, entry: Entry) -> str:
        """Return a digest of the photos and their labels. Trials are compared only where it is the same."""

    def answers(self, entry: Entry) -> TrialAnswers:
        """Return the trial's predictions. Raises `MissingKey` or `Damaged` if the store has lost some."""

    def recorded_scores(self, entry: Entry, metric: str) -> list[float | None] | None:
        """Return each run's score if it is known without reading predictions, and otherwise None."""


@dataclass(frozen=True)
class StoredAnswers:
    """The predictions that each run stored when it finished."""

    split: Split

    def photos(self, entry: Entry) -> str:
        return entry.hub.val_digest if self.split == "val" else entry.hub.test_digest

    def answers(self, entry: Entry) -> TrialAnswers:
        runs = [read_predictions(entry.revision.store, run, self.split) for run in entry.runs]
        return TrialAnswers(runs, entry.trial.folds)

    def recorded_scores(self, entry: Entry, metric: str) -> list[float | None] | None:
        scores = [run.val if self.split == "val" else run.test for run in entry.runs]
        return [each[metric] for each in scores] if all(metric in each for each in scores) else None


def joined(parts: Sequence[Predictions]) -> Predictions:
    """Return the parts' photos one after the other, with the columns that all parts have."""
    if len(parts) == 1:
        return parts[0]
    columns = {each.name: [getattr(part, each.name) for part in parts] for each in fields(Predictions)}
    return replace(
        parts[0],
        **{
            name: np.concatenate(column) if all(each is not None for each in column) else None  # type: ignore[arg-type]
            for name, column in columns.items()
        },
    )
