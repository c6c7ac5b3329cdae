"""What a leaderboard holds. The terminal, the exports and the report all show this."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from drsweep.metrics import available_metrics
from drsweep.results.axes import varying
from drsweep.results.comparisons import Comparison
from drsweep.results.entries import Entry, Split, Sweep
from drsweep.results.statistics import Estimate
from drsweep.results.switches import Switch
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


@dataclass
class Row:
    entry: Entry
    label: str | None = None
    estimates: dict[Split, Estimate | None] = field(default_factory=dict)
    """Of its own score in the first objective. Empty for a trial without one."""
    comparisons: dict[Split, Comparison] = field(default_factory=dict)
    """With the table's reference. Empty for the reference itself, and for a trial without a score."""
    by_source: dict[Split, dict[str, float | None]] = field(default_factory=dict)
    external: dict[str, External] = field(default_factory=dict)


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
    hidden: int = 0
    """Trials that --top leaves out."""
    effects: list[Effect] = field(default_factory=list)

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
    sweeps: list[Sweep]
    objectives: tuple[str, ...]
    splits: tuple[Split, ...]
    """Holds `test` only if it was asked for."""
    entries: list[Entry]
    """Best first, within each group that has the same validation photos."""
    tables: list[Table]

    @property
    def metric(self) -> str:
        return self.objectives[0]

    @property
    def split(self) -> Split:
        """The one that the tables for reading draw their conclusions from."""
        return self.splits[-1]
