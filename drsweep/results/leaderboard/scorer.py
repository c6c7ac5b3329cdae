"""Scoring and comparing a leaderboard's trials on one set of photos, as a whole and by subgroup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from drsweep.metrics import Scores, is_metric, mean_score, score
from drsweep.results.leaderboard.answerer import Answerer
from drsweep.results.leaderboard.board import Leaderboard, Measure, Scoring, Subgroup, Table
from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.results.leaderboard.reader import PhotoSet, rows_of
from drsweep.results.leaderboard.subgroups import Grouping, in_order
from drsweep.results.stats.answers import TrialAnswers, joined
from drsweep.results.stats.comparisons import BootstrapComparer
from drsweep.store.evaluations import Evaluation
from drsweep.store.predictions import Predictions


@dataclass(frozen=True)
class FinalAnswers:
    """The source of predictions for a comparer: the trials' final answers, or one subgroup of them."""

    answerer: Answerer
    photo_sets: Mapping[Entry, PhotoSet]
    """Sweeps may have been scored on different photos of one dataset."""
    grouping: Grouping | None = None
    group: str = ""

    def photos(self, entry: Entry) -> str:
        photos = self.photo_sets[entry]
        if isinstance(photos, Evaluation):
            return photos.digest + self.group
        return (entry.hub.val_digest if photos == "val" else entry.hub.test_digest) + self.group

    def answers(self, entry: Entry) -> TrialAnswers:
        whole = self.answerer.answers(entry, self.photo_sets[entry])
        if not (grouping := self.grouping):
            return whole

        def part(run: Predictions) -> Predictions:
            return rows_of(run, grouping.names(entry, self.photo_sets[entry], run) == self.group)

        return TrialAnswers([*map(part, whole.runs)], whole.folds, [*map(part, whole.ensemble)])

    def recorded_scores(self, entry: Entry, metric: str) -> list[float | None] | None:
        method = self.answerer.method
        if self.grouping or method.tta or method.both_eyes:
            return None
        recorded = self.recorded(entry)
        return [each[metric] for each in recorded] if all(metric in each for each in recorded) else None

    def recorded(self, entry: Entry) -> list[Scores]:
        """Return the scores that were stored for each run, answering alone and without TTA."""
        photos = self.photo_sets[entry]
        if isinstance(photos, Evaluation):
            return [photos.scores[run] for run in entry.trial.runs]
        return [run.val if photos == "val" else run.test for run in entry.runs]


class TrialScorer:
    def __init__(
        self, board: Leaderboard, split: Split, source: FinalAnswers, grouping: Grouping | None
    ) -> None:
        """Another dataset counts as a `test` split."""
        self._board, self._split, self._source, self._grouping = board, split, source, grouping
        self._metrics = [name for name in board.measured if is_metric(name, board.classes)]
        self.comparer = BootstrapComparer(board.metric, split, source, board.options.margin, self._metrics)
        self.photo_sets = source.photo_sets
        self._of_subgroups: dict[str, BootstrapComparer] = {}
        self._computed: dict[Entry, Scores] = {}

    def read(self, entry: Entry, is_shown: bool) -> None:
        """Do all that needs the trial's predictions, while its files are at hand."""
        if not self.comparer.profile(entry):
            return
        if is_shown and not self._is_as_recorded(entry):
            self._computed[entry] = self._compute_scores(entry)
        if grouping := self._grouping:
            runs = self._source.answers(entry).by_seed[0]
            names = np.concatenate([grouping.names(entry, self.photo_sets[entry], run) for run in runs])
            for name in filter(None, np.unique(names).tolist()):
                if name not in self._of_subgroups:
                    source = replace(self._source, grouping=grouping, group=name)
                    self._of_subgroups[name] = BootstrapComparer(
                        self._board.metric, self._split, source, also=self._metrics, judged=False
                    )
                self._of_subgroups[name].profile(entry)

    def scorings(self, table: Table) -> dict[Entry, Scoring]:
        """Return what the table says of each of its rows that was scored on these photos."""
        measured = self._measures(table, self.comparer)
        subgroups: dict[Entry, list[Subgroup]] = {}
        for name in sorted(self._of_subgroups, key=in_order):
            for entry, measures in self._measures(table, self._of_subgroups[name]).items():
                if profile := self._of_subgroups[name].profile(entry):
                    subgroups.setdefault(entry, []).append(Subgroup(name, profile.photos, measures))
        return {
            row.entry: self._scoring(row.entry, measured.get(row.entry, {}), subgroups.get(row.entry, []))
            for row in table.rows
            if row.entry in self.photo_sets
        }

    def _measures(self, table: Table, judge: BootstrapComparer) -> dict[Entry, dict[str, Measure]]:
        def scored(entries: Sequence[Entry]) -> list[Entry]:
            return [entry for entry in entries if entry.rank and entry in self.photo_sets]

        shown, hidden = scored([row.entry for row in table.rows]), scored(table.hidden)
        measures: dict[Entry, dict[str, Measure]] = {entry: {} for entry in shown}
        for metric in self._metrics:
            comparer = judge.on(metric)
            floor, compared = comparer.noise_floor(shown + hidden), {}
            if table.reference and table.reference in measures:
                compared = comparer.differences(shown, hidden, table.reference, floor)
            for entry in shown:
                is_ensemble = self._board.options.method.ensemble
                measures[entry][metric] = Measure(
                    comparer.value(entry),
                    None if is_ensemble else comparer.spread(entry),
                    comparer.score(entry, floor),
                    compared.get(entry),
                )
        return measures

    def _scoring(self, entry: Entry, measured: Mapping[str, Measure], subgroups: list[Subgroup]) -> Scoring:
        scores = self._computed.get(entry) or self._recorded_means(entry)
        measures = {}
        for metric in self._board.measured:
            measure = measured.get(metric, Measure(None))
            if metric in scores:  # in full precision, and known even if the predictions are lost
                measure = replace(measure, value=scores[metric])
                if entry not in self._computed and self.photo_sets[entry] == self._split:
                    measure = replace(measure, spread=entry.spread(self._split, metric))
            measures[metric] = measure
        scores = scores | {metric: measure.value for metric, measure in measures.items()}
        return Scoring(scores, measures, self.comparer.profile(entry), subgroups)

    def _is_pooled(self, entry: Entry) -> bool:
        return self.photo_sets[entry] == "test" and entry.hub.rotation == "each"

    def _is_as_recorded(self, entry: Entry) -> bool:
        return not self._board.options.method.names and not self._is_pooled(entry)

    def _recorded_means(self, entry: Entry) -> Scores:
        if not self._is_as_recorded(entry):
            return {}
        if recorded := self._source.recorded(entry):
            return {name: mean_score(run.get(name) for run in recorded) for name in recorded[0]}
        # What a trial is ranked by outlasts its runs' records.
        return dict(entry.trial.scores) if self.photo_sets[entry] == "val" and entry.damaged else {}

    def _compute_scores(self, entry: Entry) -> Scores:
        answers = self._source.answers(entry)
        graders = answers.ensemble or answers.runs
        if self._is_pooled(entry):
            graders = [joined(runs) for runs in ([answers.ensemble] if answers.ensemble else answers.by_seed)]
        scores = [
            score(each.label, each.predicted, each.probabilities, entry.hub.classes) for each in graders
        ]
        return {name: mean_score(each[name] for each in scores) for name in scores[0]}
