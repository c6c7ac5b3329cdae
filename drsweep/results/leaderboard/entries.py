"""A trial as the results see it: with its sweep, its hub, its place in the ranking and its runs."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal

from drsweep.metrics import COSTS, mean_score
from drsweep.options import Json
from drsweep.redact import config_without_paths, reason_without_paths
from drsweep.store.hubs import HubSummary
from drsweep.store.keys import run_key
from drsweep.store.runs import RunRecord
from drsweep.store.sweeps import Revision, Study, SweepState, Trial

Split = Literal["val", "test"]


@dataclass(eq=False)
class Entry:
    """Its runs are read when first asked for, so the top of a large sweep needs only the trials' records."""

    revision: Revision
    trial: Trial
    superseded: bool = False
    """A trial of a search whose finalists were trained again. It ranks below them whatever it scored."""
    rank: int | None = None
    pareto: bool | None = None
    """None unless it is ranked by several objectives."""

    @property
    def shown_rank(self) -> int | None:
        """None where every photo is tested, as `rank` is then only the order in which trials were listed."""
        return None if self.hub.rotation else self.rank

    @property
    def completed(self) -> bool:
        return self.trial.status == "completed"

    @property
    def hub(self) -> HubSummary:
        return self.revision.record.hubs[self.trial.hub].summary

    @cached_property
    def config(self) -> Json:
        config: Json = config_without_paths(self.trial.config)
        return config

    @property
    def own_metrics(self) -> list[str]:
        """The names of its plug-in metrics, which only its runs' records hold."""
        return [metric["name"] for metric in self.config.get("metrics") or ()]

    @property
    def reason(self) -> str | None:
        return reason_without_paths(self.trial.reason) if self.trial.reason else None

    @property
    def upscaled(self) -> bool:
        return bool(self.trial.config.get("image_size", 0) > self.hub.size)

    @cached_property
    def runs(self) -> list[RunRecord]:
        """Empty until all are finished: a mean over some of the seeds is not the trial's score."""
        read_runs([self])
        return self.runs

    @property
    def damaged(self) -> bool:
        """Whether the trial is completed, but the record of one of its runs is lost."""
        return self.completed and not self.runs

    def objective(self, name: str) -> float | None:
        """The validation score or the cost that it is ranked by."""
        if not self.completed:
            return None
        if name in self.trial.scores:
            return self.trial.scores[name]
        return getattr(self.runs[0].cost, name) if name in COSTS and self.runs else self.mean("val", name)

    def mean(self, split: Split, metric: str) -> float | None:
        return mean_score(self._run_scores(split, metric))

    def spread(self, split: Split, metric: str) -> float | None:
        """The standard deviation between seeds or, under cross-validation, between the folds' means."""
        scores, folds = self._run_scores(split, metric), self.trial.folds
        if folds > 1:
            scores = [mean_score(scores[fold::folds]) for fold in range(folds)]
        defined = [score for score in scores if score is not None]
        return stdev(defined) if len(defined) == len(scores) > 1 else None

    def _run_scores(self, split: Split, metric: str) -> list[float | None]:
        return [(run.val if split == "val" else run.test).get(metric) for run in self.runs]

    @property
    def train_seconds(self) -> float | None:
        """Of one run."""
        return fmean(run.train_seconds for run in self.runs) if self.runs else None


@dataclass(frozen=True)
class SweepResults:
    revision: Revision
    state: SweepState | None
    entries: dict[int, Entry]
    """By trial number."""
    trials: list[Trial]
    """All that are stored, also repeats of trials that are no longer finalists."""

    @property
    def studies(self) -> Sequence[Study]:
        return self.state.studies if self.state else ()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records hold no cycles, and scanning them again and again takes a third of a large sweep's time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@_collector_paused()
def read_sweep(revision: Revision) -> SweepResults:
    state = revision.state()
    studies = state.studies if state else ()
    finalists = {row.trial for study in studies if study.kind == "confirmation" for row in study.rows}
    stored = revision.trials()
    trials = [trial for trial in stored if trial.confirms is None or trial.number in finalists]
    confirming = any(trial.confirms is not None for trial in trials)
    entries = {
        trial.number: Entry(revision, trial, superseded=confirming and trial.confirms is None)
        for trial in trials
    }
    return SweepResults(revision, state, entries, stored)


@_collector_paused()
def read_runs(entries: Iterable[Entry]) -> None:
    """Read the records of many trials' runs at once, which on S3 is far faster than trial by trial."""
    unread = [entry for entry in entries if "runs" not in vars(entry)]
    ids = list(dict.fromkeys(run for entry in unread if entry.completed for run in entry.trial.runs))
    records = RunRecord.find_many(unread[0].revision.store, [*map(run_key, ids)]) if ids else []
    found = {run: record for run, record in zip(ids, records, strict=True) if record}
    for entry in unread:
        is_whole = entry.completed and all(run in found for run in entry.trial.runs)
        entry.runs = [found[run] for run in entry.trial.runs] if is_whole else []


def comparable_groups(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The entries, split by their validation photos and labels."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.hub.val_digest, []).append(entry)
    return list(groups.values())
