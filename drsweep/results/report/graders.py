"""The winner's final answers on each set of photos, which its figures are drawn from."""

from dataclasses import dataclass

import numpy as np

from drsweep.classes import Classes
from drsweep.metrics import OperatingPoint, operating_point_of, weighted_scores
from drsweep.results.leaderboard.answerer import Answerer
from drsweep.results.leaderboard.board import Leaderboard, Row
from drsweep.results.leaderboard.reader import PhotoSet, PredictionReader
from drsweep.results.stats.answers import joined
from drsweep.results.tables.wording import SPLIT_NAMES
from drsweep.store.predictions import Predictions
from drsweep.store.runs import run_name

_USUAL_POINTS = (OperatingPoint("sensitivity", 90), OperatingPoint("specificity", 90))


@dataclass(frozen=True)
class Graded:
    """One trial's answers on one set of photos."""

    place: str
    classes: Classes
    graders: list[Predictions]
    """Those whose mean score the tables give: its runs, its seeds or its ensembles."""
    first: Predictions
    """One grader's answers, on all the photos. It is the first one, as the best would flatter the trial."""
    first_name: str

    def mean(self, metric: str) -> float:
        """Return the score that the tables give, or NaN if it is undefined."""
        return float(np.mean(self.scores(metric)))

    def scores(self, metric: str) -> list[float]:
        return [
            weighted_scores(metric, each, np.ones((1, len(each.label)), np.float32), self.classes).item()
            for each in self.graders
        ]


def operating_points(board: Leaderboard) -> list[OperatingPoint]:
    """Return those that `--metrics` names, or else the usual two."""
    asked = dict.fromkeys(filter(None, map(operating_point_of, board.measured)))
    return list(asked or _USUAL_POINTS)


def graded_sets(board: Leaderboard, row: Row) -> list[Graded]:
    """Return the answers on the board's splits, and on each other dataset whose predictions are whole."""
    entry, method = row.entry, board.options.method
    metrics = ["ece", *(point.metric for point in operating_points(board))]
    answerer = Answerer(PredictionReader(entry.revision.store, method.tta), method, metrics)
    places: list[tuple[str, PhotoSet]] = [(SPLIT_NAMES[split], split) for split in board.splits]
    places += [(name, each.evaluation) for name, each in row.external.items() if each.profile]
    found = []
    for place, photos in places:
        answers = answerer.answers(entry, photos)
        by_seed = [answers.ensemble] if answers.ensemble else answers.by_seed
        is_pooled = photos == "test" and entry.hub.rotation == "each"
        graders = [*map(joined, by_seed)] if is_pooled else [each for folds in by_seed for each in folds]
        first, name = graders[0], run_name(entry.runs[0].seed, entry.runs[0].fold)
        # Under `leave_out`, a photo is in the validation part of several folds.
        if not answers.folds_share_photos and (photos == "test" or entry.hub.rotation != "source"):
            first, name = joined(by_seed[0]), f"the folds of seed {entry.runs[0].seed}"
        found.append(
            Graded(place, entry.hub.classes, graders, first, "the ensemble" if answers.ensemble else name)
        )
    return found
