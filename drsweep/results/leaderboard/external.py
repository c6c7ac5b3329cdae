"""Scores on other datasets, which `drsweep evaluate` has stored. They are shown, and decide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from drsweep.metrics import mean_score
from drsweep.results.leaderboard.board import External, Table
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.stats.answers import Answers
from drsweep.results.stats.comparisons import BootstrapComparer
from drsweep.store.evaluations import Evaluation, evaluations_of
from drsweep.store.predictions import predictions_at
from drsweep.store.sweeps import Revision


@dataclass(frozen=True)
class _ExternalAnswers:
    evaluations: dict[Entry, Evaluation]

    def photos(self, entry: Entry) -> str:
        return self.evaluations[entry].digest

    def answers(self, entry: Entry) -> Answers:
        keys = map(self.evaluations[entry].predictions_key, entry.trial.runs)
        return Answers([predictions_at(entry.revision.store, key, "test") for key in keys], entry.trial.folds)

    def recorded_scores(self, entry: Entry, metric: str) -> list[float | None]:
        return [self.evaluations[entry].scores[run].get(metric) for run in entry.trial.runs]


def add_external_scores(tables: Sequence[Table], revisions: Sequence[Revision], metric: str) -> None:
    stored = {str(revision): evaluations_of(revision) for revision in revisions}
    entries = [row.entry for table in tables for row in table.rows] + [e for t in tables for e in t.hidden]
    for name in sorted({evaluation.name for each in stored.values() for evaluation in each}):
        scored = {
            entry: evaluation
            for entry in entries
            for evaluation in stored[str(entry.revision)]
            if evaluation.name == name
            and entry.completed
            and set(entry.trial.runs) <= evaluation.scores.keys()
        }
        comparer = BootstrapComparer(metric, "test", _ExternalAnswers(scored))
        for table in tables:
            _add_to(table, comparer, scored)


def _add_to(table: Table, comparer: BootstrapComparer, evaluations: dict[Entry, Evaluation]) -> None:
    rows = [row for row in table.rows if row.entry in evaluations]
    shown, hidden = [row.entry for row in rows], [e for e in table.hidden if e in evaluations]
    floor, compared = comparer.seed_floor(shown + hidden), {}
    if table.reference and table.reference in evaluations:
        compared = comparer.differences(shown, hidden, table.reference, floor)
    for row in rows:
        entry, evaluation = row.entry, evaluations[row.entry]
        runs = [evaluation.scores[run] for run in entry.trial.runs]
        scores = {name: mean_score(run[name] for run in runs) for name in runs[0]}
        row.external[evaluation.name] = External(
            evaluation, scores, comparer.score(entry, floor), compared.get(entry), comparer.profile(entry)
        )
