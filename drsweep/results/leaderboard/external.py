"""Scores on other datasets, which `drsweep evaluate` has stored. They are shown, and decide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from drsweep.metrics import mean_score
from drsweep.results.leaderboard.board import External, Table
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.stats.comparisons import BootstrapComparer
from drsweep.store.evaluations import Evaluation, evaluations_of
from drsweep.store.predictions import Predictions, predictions_at
from drsweep.store.sweeps import Revision


@dataclass
class _ExternalEvidence(BootstrapComparer):
    evaluations: dict[Entry, Evaluation] = field(default_factory=dict)

    def photos(self, entry: Entry) -> str:
        return self.evaluations[entry].digest

    def predictions(self, entry: Entry) -> list[Predictions]:
        keys = map(self.evaluations[entry].predictions_key, entry.trial.runs)
        return [predictions_at(entry.revision.store, key, "test") for key in keys]

    def run_scores(self, entry: Entry) -> list[float | None]:
        return [self.evaluations[entry].scores[run].get(self.metric) for run in entry.trial.runs]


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
        comparer = _ExternalEvidence(metric, "test", evaluations=scored)
        for table in tables:
            _add_to(table, comparer)


def _add_to(table: Table, comparer: _ExternalEvidence) -> None:
    rows = [row for row in table.rows if row.entry in comparer.evaluations]
    shown, hidden = [row.entry for row in rows], [e for e in table.hidden if e in comparer.evaluations]
    floor, compared = comparer.seed_floor(shown + hidden), {}
    if table.reference and table.reference in comparer.evaluations:
        compared = comparer.differences(shown, hidden, table.reference, floor)
    for row in rows:
        entry, evaluation = row.entry, comparer.evaluations[row.entry]
        runs = [evaluation.scores[run] for run in entry.trial.runs]
        scores = {name: mean_score(run[name] for run in runs) for name in runs[0]}
        row.external[evaluation.name] = External(
            evaluation, scores, comparer.score(entry, floor), compared.get(entry), comparer.profile(entry)
        )
