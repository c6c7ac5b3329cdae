"""Intervals, differences between trials, and all else that is read from their stored predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drsweep.metrics import direction, weighted_scores
from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.results.leaderboard.weaknesses import rarely_predicted
from drsweep.results.stats.bootstrap import (
    Bootstrap,
    Estimate,
    Sample,
    Verdict,
    contrast,
    holm,
    typical_seed_variance,
    verdict,
)
from drsweep.store import Damaged, MissingKey
from drsweep.store.predictions import Predictions, read_predictions

ONE_SEED = "one seed"
SAME_RUNS = "same runs"
OTHER_PHOTOS = "other photos"
TOO_FEW_PHOTOS = "too few photos"
DAMAGED = "damaged"

# The floor needs the records of its trials' runs, and the top of a large sweep must not wait for them all.
MAX_TRIALS_FOR_FLOOR = 200


@dataclass(frozen=True)
class Comparison:
    estimate: Estimate | None
    caveat: str | None = None
    """Why there can be no verdict."""
    p: float | None = None
    """Holm-corrected within its table. Only differences on the test split have one, and a verdict."""
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Profile:
    """What a trial's predictions on one split show, besides its scores."""

    photos: int
    without_patient: int
    """How many of the photos are resampled alone, as their patient is unknown."""
    rarely_predicted: list[str]
    by_source: dict[str, float | None]
    """The mean over the seeds on each source's photos. Empty for a hub of one source."""


@dataclass
class BootstrapComparer:
    """One metric on one split. It reads and resamples each trial's predictions once.

    No number depends on which other trials it has been asked about, so `--top` cannot change one.
    """

    metric: str
    split: Split
    _bootstraps: dict[bytes, Bootstrap] = field(default_factory=dict)
    _read: dict[Entry, tuple[Bootstrap, Sample, Profile] | None] = field(default_factory=dict)

    def seed_floor(self, entries: Sequence[Entry]) -> float:
        """Return the typical variance between seeds of all of a table's trials, whether shown or not."""
        repeated = sorted(
            (e for e in entries if e.rank and len(e.trial.seeds) > 1), key=lambda e: e.rank or 0
        )
        distinct = list({frozenset(entry.trial.runs): entry for entry in repeated}.values())
        scores = [
            np.array(self.run_scores(entry), dtype=np.float64).reshape(-1, entry.trial.folds).mean(1)
            for entry in distinct[:: 1 + (len(distinct) - 1) // MAX_TRIALS_FOR_FLOOR or 1]
        ]
        return typical_seed_variance(scores)

    def score(self, entry: Entry, floor: float) -> Estimate | None:
        return self.contrast({entry: 1}, floor).estimate

    def differences(
        self, shown: Sequence[Entry], hidden: Sequence[Entry], reference: Entry, floor: float
    ) -> dict[Entry, Comparison]:
        """Return a table's rows minus its reference. On test, the hidden rows count in the correction."""
        tested = []
        if self.split == "test" and len(reference.trial.seeds) > 1:
            tested = [e for e in (*shown, *hidden) if e is not reference and len(e.trial.seeds) > 1]
        found = {
            entry: self._difference(entry, reference, floor)
            for entry in dict.fromkeys([*shown, *tested])
            if entry is not reference
        }
        return found | dict(zip(tested, judge([found[e] for e in tested], self.metric), strict=True))

    def contrast(self, weights: Mapping[Entry, float], floor: float = 0) -> Comparison:
        """Return a weighted sum of trials' scores, all on the resamples of the first one's patients."""
        if len({self.photos(entry) for entry in weights}) > 1:
            return Comparison(None, OTHER_PHOTOS)
        read = list(filter(None, map(self._resampled, weights)))
        if len(read) < len(weights):
            return Comparison(None, DAMAGED)
        shared = read[0][0]
        terms = [
            (weight, sample if own is shared else shared.sample(self.predictions(entry), entry.trial.folds))
            for (entry, weight), (own, sample, _) in zip(weights.items(), read, strict=True)
        ]
        return _comparison(contrast(terms, shared.patients, floor))

    def profile(self, entry: Entry) -> Profile | None:
        """None unless the trial is completed, and the predictions of all its runs can be read."""
        read = self._resampled(entry)
        return read[2] if read else None

    def photos(self, entry: Entry) -> str:
        return entry.hub.val_digest if self.split == "val" else entry.hub.test_digest

    def predictions(self, entry: Entry) -> list[Predictions]:
        return [read_predictions(entry.revision.store, run, self.split) for run in entry.runs]

    def run_scores(self, entry: Entry) -> list[float | None]:
        return [(run.val if self.split == "val" else run.test).get(self.metric) for run in entry.runs]

    def _difference(self, entry: Entry, reference: Entry, floor: float) -> Comparison:
        if set(entry.trial.runs) == set(reference.trial.runs):
            return Comparison(None, SAME_RUNS)
        return self.contrast({reference: -1, entry: 1}, floor)

    def _resampled(self, entry: Entry) -> tuple[Bootstrap, Sample, Profile] | None:
        if entry not in self._read:
            try:
                runs = self.predictions(entry)
            except (MissingKey, Damaged):
                runs = []
            self._read[entry] = self._resample(entry, runs) if runs else None
        return self._read[entry]

    def _resample(self, entry: Entry, runs: Sequence[Predictions]) -> tuple[Bootstrap, Sample, Profile]:
        folds, classes = entry.trial.folds, entry.hub.classes
        parts = runs[: folds if self.split == "val" else 1]
        patients = np.concatenate([part.patient for part in parts])
        # Hubs with the same photos may still differ in the patients that they know.
        key = self.photos(entry).encode() + patients.tobytes()
        if key not in self._bootstraps:
            self._bootstraps[key] = Bootstrap(patients, classes, self.metric)
        profile = Profile(
            photos=len(patients),
            without_patient=count_without_patient(parts),
            rarely_predicted=rarely_predicted(runs, classes),
            by_source=self._source_scores(entry, runs) if len(entry.hub.sources) > 1 else {},
        )
        return self._bootstraps[key], self._bootstraps[key].sample(runs, folds), profile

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


def count_without_patient(parts: Sequence[Predictions]) -> int:
    return sum(int((part.patient == part.photo).sum()) for part in parts)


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
    sign = direction(metric)
    # A test that cannot be made still counts, so that a lost file brings no other row a verdict.
    lost = [1.0 for comparison in comparisons if comparison.caveat == DAMAGED]
    corrected = holm([p for _, p in tested.values()] + lost)
    for (index, (value, _)), p in zip(tested.items(), corrected, strict=False):
        judged[index] = replace(judged[index], p=p, verdict=verdict(sign * value, p))
    return judged
