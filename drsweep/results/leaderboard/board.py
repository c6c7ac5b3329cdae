"""What a leaderboard holds. The terminal, the exports and the report all show this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from drsweep.dotted import varying
from drsweep.metrics import available_metrics
from drsweep.results.leaderboard.damage import Losses
from drsweep.results.leaderboard.entries import Entry, Split, SweepResults
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.switches import Switch
from drsweep.results.leaderboard.weaknesses import below_majority
from drsweep.results.stats.bootstrap import Estimate
from drsweep.results.stats.comparisons import Comparison, Profile
from drsweep.store.evaluations import Evaluation
from drsweep.store.records import Scores
from drsweep.store.sweeps import SweepHub

TableKind = Literal["ranking", "ladder", "ablation", "confirmation"]


@dataclass(frozen=True)
class External:
    """A trial on another dataset."""

    evaluation: Evaluation
    scores: Scores
    estimate: Estimate | None
    """Of the first objective."""
    comparison: Comparison | None
    profile: Profile | None
    """None if its predictions on that dataset are lost."""


@dataclass
class Row:
    entry: Entry
    label: str | None = None
    estimates: dict[Split, Estimate | None] = field(default_factory=dict)
    """Of its own score in the first objective. Empty for a trial without one."""
    comparisons: dict[Split, Comparison] = field(default_factory=dict)
    """With the table's reference. Empty for the reference itself, and for a trial without a score."""
    profiles: dict[Split, Profile | None] = field(default_factory=dict)
    external: dict[str, External] = field(default_factory=dict)

    @property
    def damaged(self) -> bool:
        """Whether the trial is completed, but the record or the predictions of one of its runs are lost."""
        return self.entry.completed and not all(self.profiles.values())

    def score(self, split: Split, metric: str) -> float | None:
        """Return the mean over the runs. What the trial is ranked by outlasts their records."""
        if self.entry.damaged and split == "val":
            return self.entry.trial.scores.get(metric)
        return self.entry.mean(split, metric)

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

    @property
    def objective(self) -> str:
        """The metric that the trials are ranked by."""
        return self.objectives[0]

    @property
    def metric(self) -> str:
        """The metric that the verdicts are about."""
        return (*self.options.metrics, self.objective)[0]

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
    """Where a ladder ended, which need not be its highest score. Otherwise the first of each ranking."""
    if steps := ladder_steps(tables):
        return [steps[-1][1].entry]
    return [entry for entry in entries if entry.rank == 1]


def row_of(entry: Entry, tables: Sequence[Table]) -> Row:
    """Return the trial's first row. A winner has one under any `--top`."""
    return next(row for table in tables for row in table.rows if row.entry is entry)
