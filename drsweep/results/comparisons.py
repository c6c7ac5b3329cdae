"""Differences between trials, and scores by source, from their stored predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drsweep.metrics import higher_is_better, weighted_scores
from drsweep.results.entries import Entry, Split
from drsweep.results.statistics import (
    Bootstrap,
    Estimate,
    Sample,
    Verdict,
    contrast,
    differences,
    holm,
    own_scores,
    verdict,
)
from drsweep.store.predictions import Predictions, read_predictions

ONE_SEED = "one seed"
SAME_RUNS = "same runs"
OTHER_PHOTOS = "other photos"
TOO_FEW_PHOTOS = "too few photos"


@dataclass(frozen=True)
class Comparison:
    estimate: Estimate | None
    caveat: str | None = None
    """Why there can be no verdict."""
    p: float | None = None
    """Holm-corrected within its table. Only differences on the test split have one, and a verdict."""
    verdict: Verdict | None = None


@dataclass
class Evidence:
    """One metric on one split. It reads and resamples each trial's predictions once."""

    metric: str
    split: Split
    _bootstraps: dict[str, Bootstrap] = field(default_factory=dict)
    _samples: dict[tuple[str, ...], Sample] = field(default_factory=dict)
    _by_source: dict[tuple[str, ...], dict[str, float | None]] = field(default_factory=dict)

    def differences(self, entries: Sequence[Entry], reference: Entry) -> dict[Entry, Comparison]:
        """One table's rows minus its reference."""
        found = {}
        for entry in entries:
            if set(entry.trial.runs) == set(reference.trial.runs):
                found[entry] = Comparison(None, SAME_RUNS)
            elif self.photos(entry) != self.photos(reference):
                found[entry] = Comparison(None, OTHER_PHOTOS)
        if paired := [entry for entry in entries if entry not in found]:
            *samples, base = map(self._sample, [*paired, reference])
            estimates = differences(samples, base, self._bootstraps[self.photos(reference)].patients)
            found |= zip(paired, map(_comparison, estimates), strict=True)
        return found

    def contrast(self, weights: Mapping[Entry, float]) -> Comparison:
        photos, *others = {self.photos(entry) for entry in weights}
        if others:
            return Comparison(None, OTHER_PHOTOS)
        terms = [(weight, self._sample(entry)) for entry, weight in weights.items()]
        return _comparison(contrast(terms, self._bootstraps[photos].patients))

    def scores(self, entries: Sequence[Entry]) -> dict[Entry, Estimate | None]:
        """One table's rows, each with an interval of its own."""
        samples = [self._sample(entry) for entry in entries]
        patients = [self._bootstraps[self.photos(entry)].patients for entry in entries]
        return dict(zip(entries, own_scores(samples, patients), strict=True))

    def by_source(self, entry: Entry) -> dict[str, float | None]:
        """The mean over the seeds on each source's photos. Empty for a hub of one source."""
        if len(entry.hub.sources) < 2 or not entry.completed:
            return {}
        self._sample(entry)
        return self._by_source[entry.trial.runs]

    def photos(self, entry: Entry) -> str:
        return entry.hub.val_digest if self.split == "val" else entry.hub.test_digest

    def predictions(self, entry: Entry) -> list[Predictions]:
        return [read_predictions(entry.revision.store, run, self.split) for run in entry.runs]

    def _sample(self, entry: Entry) -> Sample:
        key, photos, folds = entry.trial.runs, self.photos(entry), entry.trial.folds
        if key not in self._samples:
            runs = self.predictions(entry)
            if photos not in self._bootstraps:
                patients = np.concatenate(
                    [run.patient for run in runs[: folds if self.split == "val" else 1]]
                )
                self._bootstraps[photos] = Bootstrap(patients, entry.hub.classes, self.metric)
            self._samples[key] = self._bootstraps[photos].sample(runs, folds)
            if len(entry.hub.sources) > 1:
                self._by_source[key] = self._source_scores(entry, runs)
        return self._samples[key]

    def _source_scores(self, entry: Entry, runs: Sequence[Predictions]) -> dict[str, float | None]:
        sources = np.unique(np.concatenate([run.source for run in runs[: entry.trial.folds]]))
        by_run = [
            weighted_scores(
                self.metric, run, np.float32(1) * (sources[:, None] == run.source), entry.hub.classes
            )
            for run in runs
        ]
        scores = [None if np.isnan(mean) else mean for mean in np.mean(by_run, axis=0).tolist()]
        return dict(zip(sources.tolist(), scores, strict=True))


def _comparison(estimate: Estimate | None) -> Comparison:
    if estimate is None:
        return Comparison(None, TOO_FEW_PHOTOS)
    return Comparison(estimate, ONE_SEED if estimate.p is None else None)


def judge(comparisons: Sequence[Comparison], metric: str) -> list[Comparison]:
    """One table's comparisons on the test split, with corrected p-values and verdicts."""
    tested = {
        index: (estimate.value, estimate.p)
        for index, comparison in enumerate(comparisons)
        if (estimate := comparison.estimate) and estimate.p is not None
    }
    judged = list(comparisons)
    sign = 1 if higher_is_better(metric) else -1
    for (index, (value, _)), p in zip(tested.items(), holm([p for _, p in tested.values()]), strict=True):
        judged[index] = replace(judged[index], p=p, verdict=verdict(sign * value, p))
    return judged
