"""What a leaderboard holds. The terminal, the exports and the report all show this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from drsweep.classes import Classes
from drsweep.dotted import varying
from drsweep.metrics import COSTS, available_metrics, is_metric
from drsweep.results.leaderboard.damage import Losses
from drsweep.results.leaderboard.entries import Entry, Split, SweepResults
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.switches import Switch
from drsweep.results.leaderboard.weaknesses import below_majority
from drsweep.store.records import Scores
from drsweep.store.sweeps import SweepHub

if TYPE_CHECKING:  # ranking alone, as in `status`, needs neither Arrow nor the statistics
    from drsweep.results.stats.bootstrap import Estimate
    from drsweep.results.stats.comparisons import BootstrapComparer, Comparison, Profile
    from drsweep.store.evaluations import Evaluation

TableKind = Literal["ranking", "ladder", "ablation", "confirmation"]


_CLINICAL_BY_DEFAULT = ("referable_sensitivity", "referable_specificity")


@dataclass(frozen=True)
class Measure:
    """One metric of one trial, on one set of photos."""

    value: float | None
    spread: float | None = None
    """The standard deviation between seeds, or between folds. An ensemble has none."""
    estimate: Estimate | None = None
    comparison: Comparison | None = None
    """With the table's reference. None for the reference itself."""


@dataclass(frozen=True)
class Subgroup:
    name: str
    photos: int
    measures: dict[str, Measure]
    """Their differences are from the reference on the same subgroup, and have no verdicts."""


@dataclass(frozen=True)
class Scoring:
    """A trial on one set of photos: a split, or another dataset."""

    scores: Scores
    """Those that runs record and those that are measured, each as a mean over the trial's graders."""
    measures: dict[str, Measure]
    """Of `Leaderboard.measured`. The first is of the metric that verdicts are about."""
    profile: Profile | None
    """None if its predictions on these photos are lost."""
    subgroups: list[Subgroup]

    @property
    def estimate(self) -> Estimate | None:
        return next(iter(self.measures.values())).estimate

    @property
    def comparison(self) -> Comparison | None:
        return next(iter(self.measures.values())).comparison


@dataclass(frozen=True, kw_only=True)
class External(Scoring):
    """A trial on another dataset."""

    evaluation: Evaluation


@dataclass
class Row:
    entry: Entry
    label: str | None = None
    scorings: dict[Split, Scoring] = field(default_factory=dict)
    external: dict[str, External] = field(default_factory=dict)

    @property
    def estimates(self) -> dict[Split, Estimate | None]:
        """Of its own score in the board's metric."""
        return {split: each.estimate for split, each in self.scorings.items()}

    @property
    def comparisons(self) -> dict[Split, Comparison]:
        """With the table's reference. Empty for the reference itself, and for a trial without a score."""
        return {split: each.comparison for split, each in self.scorings.items() if each.comparison}

    @property
    def profiles(self) -> dict[Split, Profile | None]:
        return {split: each.profile for split, each in self.scorings.items()}

    @property
    def damaged(self) -> bool:
        """Whether the trial is completed, but the record or the predictions of one of its runs are lost."""
        return self.entry.completed and not all(self.profiles.values())

    def score(self, split: Split, metric: str) -> float | None:
        return self.scorings[split].scores.get(metric)

    def measure(self, split: Split, metric: str) -> Measure:
        """Return the score with all that is known of it, which is only its value unless it is measured."""
        return self.scorings[split].measures.get(metric) or Measure(self.score(split, metric))

    def by_source(self, split: Split) -> dict[str, float | None]:
        return profile.by_source if (profile := self.profiles[split]) else {}

    def rarely_predicted(self, split: Split) -> list[str]:
        return profile.rarely_predicted if (profile := self.profiles[split]) else []

    def below_majority(self, split: Split, objective: str) -> list[str]:
        """Return which of the objective and the accuracy are worse than the majority line's."""
        hub = self.entry.revision.record.hubs[self.entry.trial.hub]
        scores = {metric: self.score(split, metric) for metric in (objective, "accuracy")}
        return below_majority(scores, hub.majority_val if split == "val" else hub.majority_test)

    @property
    def precisions(self) -> list[str]:
        """The number formats that its runs were trained in, which depend on their devices."""
        return sorted({name for run in self.entry.runs if (name := run.provenance.get("precision"))})


@dataclass
class Effect:
    switch: Switch
    comparisons: dict[Split, Comparison] = field(default_factory=dict)


@dataclass
class Table:
    """Trials with the same validation photos, compared with one of them."""

    kind: TableKind
    title: str
    rows: list[Row]
    reference: Entry | None
    pick: Entry | None = None
    pinned: bool = False
    hidden: tuple[Entry, ...] = ()
    """Trials that --top leaves out. They still count in the floor and in Holm's correction."""
    effects: list[Effect] = field(default_factory=list)
    effects_skipped: bool = False
    incumbent: Entry | None = None
    """A study's own reference, whatever --reference says."""

    @cached_property
    def axes(self) -> list[str]:
        return varying(row.entry.config for row in self.rows)

    @cached_property
    def hubs(self) -> list[SweepHub]:
        entries = [row.entry for row in self.rows]
        return list(
            {entry.trial.hub: entry.revision.record.hubs[entry.trial.hub] for entry in entries}.values()
        )

    @cached_property
    def baselines(self) -> dict[str, SweepHub]:
        """By name. Hubs that balance their training photos differently may differ in their majority class."""
        hubs = list({repr((hub.majority_val, hub.summary.test_digest)): hub for hub in self.hubs}.values())
        return {f"majority ({hub.summary.name})" if len(hubs) > 1 else "majority": hub for hub in hubs}

    @cached_property
    def sweeps(self) -> list[str]:
        return list(dict.fromkeys(str(row.entry.revision) for row in self.rows))

    @property
    def metrics(self) -> tuple[str, ...]:
        return available_metrics(self.hubs[0].summary.classes)


@dataclass(frozen=True)
class Leaderboard:
    sweeps: list[SweepResults]
    objectives: tuple[str, ...]
    splits: tuple[Split, ...]
    """Holds `test` only if it was asked for."""
    entries: list[Entry]
    """Best first, within each group that has the same validation photos."""
    tables: list[Table]
    losses: list[Losses]
    """Of each sweep."""
    options: BoardOptions = field(default_factory=BoardOptions)
    without_tta: tuple[str, ...] = ()
    """The other datasets whose scores are left out under `--tta`, as they were scored without it."""
    comparers: dict[Split, BootstrapComparer] = field(default_factory=dict, compare=False)
    """For further contrasts between its trials, answered as in the tables."""
    exported: Path | None = None
    """The winner's folder, after a launch whose sweep file has `export`."""

    @property
    def objective(self) -> str:
        """The metric that the trials are ranked by."""
        return self.objectives[0]

    @property
    def metric(self) -> str:
        """The metric that the verdicts are about. A plug-in's cannot be, as only a worker computes it."""
        choices = (*self.options.metrics, self.objective, "qwk", "accuracy")
        return next(name for name in choices if is_metric(name, self.classes))

    @property
    def measured(self) -> tuple[str, ...]:
        """The metrics that have intervals and differences, from the one with the verdicts on."""
        by_default = [name for name in _CLINICAL_BY_DEFAULT if is_metric(name, self.classes)]
        wanted = [self.metric, *(self.options.metrics or by_default), *self.objectives]
        return tuple(name for name in dict.fromkeys(wanted) if name not in COSTS)

    @property
    def classes(self) -> Classes:
        """Those of the first sweep's first hub. Other hubs may have fewer metrics."""
        return next(iter(self.sweeps[0].revision.record.hubs.values())).summary.classes

    @property
    def split(self) -> Split:
        """The one that the tables for reading draw their conclusions from."""
        return self.splits[-1]


def ladder_steps(tables: Sequence[Table]) -> list[tuple[Table, Row]]:
    """Each decided study, with its pick."""
    return [
        (table, row) for table in tables for row in table.rows if row.entry is table.pick and row.entry.rank
    ]


def winners(entries: Sequence[Entry], tables: Sequence[Table]) -> list[Entry]:
    """Return where a ladder ended, which need not be its highest score, or else the first of each ranking.

    Trials that are not ranked, as their hub tests every photo, have no winner unless there is only one.
    """
    if steps := ladder_steps(tables):
        return [steps[-1][1].entry]
    is_alone = sum(len(table.rows) + len(table.hidden) for table in tables) == 1
    return [entry for entry in entries if (entry.rank if is_alone else entry.shown_rank) == 1]


def featured(entries: Sequence[Entry], tables: Sequence[Table]) -> Entry:
    """Return the trial that a report opens with: the winner or, if there can be none, the reference."""
    candidates = [*winners(entries, tables), *(table.reference for table in tables), *entries]
    return next(entry for entry in candidates if entry and entry.rank)


def row_of(entry: Entry, tables: Sequence[Table]) -> Row:
    """Return the trial's first row. A winner has one under any `--top`."""
    return next(row for table in tables for row in table.rows if row.entry is entry)
