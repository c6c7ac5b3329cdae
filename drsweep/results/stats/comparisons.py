"""Intervals, differences between trials, and all else that is read from their predictions."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from drsweep.classes import Classes
from drsweep.metrics import Floats, direction, weighted_scores
from drsweep.results.leaderboard.entries import Entry, Split, read_runs
from drsweep.results.leaderboard.weaknesses import rarely_predicted
from drsweep.results.stats.answers import AnswerSource, StoredAnswers, TrialAnswers, joined
from drsweep.results.stats.bootstrap import ALPHA, Bootstrap, Estimate, contrast
from drsweep.results.stats.noise import Floor, Sample, table_floor, typical_seed_variance
from drsweep.results.stats.rates import at_least_wilsons, patients_counted
from drsweep.results.stats.verdicts import Remedy, Verdict, equivalence_p, holm, remedy, verdict
from drsweep.store import Damaged, MissingKey
from drsweep.store.predictions import Predictions

ONE_SEED = "one seed"
SAME_RUNS = "same runs"
OTHER_PHOTOS = "other photos"
TOO_FEW_PHOTOS = "too few photos"
DAMAGED = "damaged"

# The top of a large sweep must not wait for all its runs' records, and still less for their predictions.
MAX_TRIALS_FOR_FLOOR = 200
MAX_TRIALS_FOR_TRAINING_NOISE = 30

T = TypeVar("T")


@dataclass(frozen=True)
class Comparison:
    estimate: Estimate | None
    caveat: str | None = None
    """Why there can be no verdict."""
    p: float | None = None
    """Holm-corrected within its table. Only differences on the test split have one, and a verdict."""
    verdict: Verdict | None = None
    margin: float | None = None
    p_equivalent: float | None = None
    """For lying within the margin, if one was given, and corrected likewise."""
    remedy: Remedy | None = None
    """What would decide it, if it is not distinguishable."""


@dataclass(frozen=True)
class Profile:
    """What a trial's predictions on one split show, besides its scores."""

    photos: int
    without_patient: int
    """How many of the photos are resampled alone, as their patient is unknown."""
    rarely_predicted: list[str]
    by_source: dict[str, float | None]
    """The mean over the seeds on each source's photos. Empty for a hub of one source."""


@dataclass(frozen=True)
class _Resampled:
    bootstrap: Bootstrap
    samples: dict[str, Sample]
    profile: Profile
    patients_counted: dict[str, int] = field(default_factory=dict)


class BootstrapComparer:
    """Scores and compares trials on one set of photos. It reads each trial's predictions once.

    No number depends on which other trials it has been asked about, so `--top` cannot change one.

    Args:
        metric: What is scored, and what verdicts are about.
        split: On `test`, differences get p-values and verdicts.
        source: Where predictions come from. By default, those that the runs stored for the split.
        margin: The largest difference that counts as equivalent.
        also: The metrics that `on` will be asked for, so that one reading serves them all.
        judged: False gives intervals alone, even on `test`.
    """

    def __init__(
        self,
        metric: str,
        split: Split,
        source: AnswerSource | None = None,
        margin: float | None = None,
        also: Sequence[str] = (),
        judged: bool = True,
    ) -> None:
        self.metric, self.split, self.margin = metric, split, margin
        self.source = source or StoredAnswers(split)
        self.judged = judged and split == "test"
        self._metrics = tuple(dict.fromkeys([metric, *also]))
        self._bootstraps: dict[bytes, Bootstrap] = {}
        self._read: dict[Entry, _Resampled | None] = {}

    def on(self, metric: str) -> Self:
        """Return this comparer for another metric. It gives no verdicts, as more might then be false."""
        other = copy(self)
        other.metric, other.judged = metric, self.judged and metric == self.metric
        return other

    def noise_floor(self, entries: Sequence[Entry]) -> Floor:
        """Return what all of a table's trials, whether shown or not, say about the noise in each."""
        ranked = sorted((entry for entry in entries if entry.rank), key=lambda entry: entry.rank or 0)
        distinct = list({frozenset(entry.trial.runs): entry for entry in ranked}.values())
        repeated = _spread_out([e for e in distinct if len(e.trial.seeds) > 1], MAX_TRIALS_FOR_FLOOR)
        read_runs(repeated)
        return self._floor(typical_seed_variance([self._seed_scores(entry) for entry in repeated]), distinct)

    def value(self, entry: Entry) -> float | None:
        """Return the trial's score, or None if it is undefined or the predictions are lost."""
        sample = self._sample(entry)
        return None if sample is None or np.isnan(sample.value) else sample.value

    def spread(self, entry: Entry) -> float | None:
        """Return the standard deviation between the trial's seeds or, if it has folds, their means."""
        if (sample := self._sample(entry)) is None:
            return None
        scores = sample.folds.scores[:, 0] if sample.folds else sample.seeds
        return float(scores.std(ddof=1)) if len(scores) > 1 and not np.isnan(scores).any() else None

    def score(self, entry: Entry, floor: Floor) -> Estimate | None:
        """Return the trial's score, with an interval that ends where the metric's range does."""
        if (estimate := self.contrast({entry: 1}, floor).estimate) is None:
            return None
        if read := self._resampled(entry):
            estimate = at_least_wilsons(estimate, read.patients_counted[self.metric])
        lowest, highest = (
            -1.0 if self.metric in ("qwk", "mcc") else 0.0,
            1.0 + self.metric.startswith("brier"),
        )
        return replace(estimate, low=max(estimate.low, lowest), high=min(estimate.high, highest))

    def differences(
        self, shown: Sequence[Entry], hidden: Sequence[Entry], reference: Entry, floor: Floor
    ) -> dict[Entry, Comparison]:
        """Return a table's rows minus its reference. The hidden rows count in the correction of verdicts."""
        tested = []
        if self.judged and len(reference.trial.seeds) > 1:
            tested = [e for e in (*shown, *hidden) if e is not reference and len(e.trial.seeds) > 1]
            for entry in set(hidden).intersection(tested):
                self._resampled(entry, [self.metric])
        found = {
            entry: self._difference(entry, reference, floor)
            for entry in dict.fromkeys([*shown, *tested])
            if entry is not reference
        }
        return found | dict(zip(tested, self.judge([found[entry] for entry in tested]), strict=True))

    def judge(self, comparisons: Sequence[Comparison]) -> list[Comparison]:
        """Add p-values and verdicts to one table's comparisons, if this comparer gives any."""
        return judge(comparisons, self.metric, self.margin) if self.judged else list(comparisons)

    def contrast(self, weights: Mapping[Entry, float], floor: Floor | None = None) -> Comparison:
        """Return a weighted sum of trials' scores, all on the resamples of the first one's patients."""
        if len({self.source.photos(entry) for entry in weights}) > 1:
            return Comparison(None, OTHER_PHOTOS)
        read = list(filter(None, map(self._resampled, weights)))
        if len(read) < len(weights):
            return Comparison(None, DAMAGED)
        shared = read[0].bootstrap
        terms = [
            (weight, own.samples[self.metric])
            if own.bootstrap is shared
            else (weight, self._sample_on(shared, entry, self._answers(entry), self.metric))
            for (entry, weight), own in zip(weights.items(), read, strict=True)
        ]
        estimate = contrast(terms, shared.patients, floor or self._floor(0, list(weights)))
        if estimate is None:
            return Comparison(None, TOO_FEW_PHOTOS)
        return Comparison(estimate, ONE_SEED if estimate.p is None else None)

    def profile(self, entry: Entry) -> Profile | None:
        """Return None unless the trial is completed, and the predictions of all its runs can be read."""
        read = self._resampled(entry)
        return read.profile if read else None

    def _difference(self, entry: Entry, reference: Entry, floor: Floor) -> Comparison:
        if set(entry.trial.runs) == set(reference.trial.runs):
            return Comparison(None, SAME_RUNS)
        return self.contrast({reference: -1, entry: 1}, floor)

    def _seed_scores(self, entry: Entry) -> Floats:
        if (recorded := self.source.recorded_scores(entry, self.metric)) is not None:
            return np.asarray(np.array(recorded, dtype=np.float64).reshape(-1, entry.trial.folds).mean(1))
        sample = self._sample(entry)
        return sample.seeds if sample else np.empty(0)

    def _floor(self, seed_variance: float, entries: Sequence[Entry]) -> Floor:
        folded = _spread_out([e for e in entries if e.trial.folds > 1], MAX_TRIALS_FOR_TRAINING_NOISE)
        read = [(entry.trial.folds, each) for entry in folded if (each := self._resampled(entry))]
        alike = [
            each for folds, each in read if (folds, each.bootstrap) == (read[0][0], read[0][1].bootstrap)
        ]
        return table_floor(seed_variance, [each.samples[self.metric] for each in alike])

    def _sample(self, entry: Entry) -> Sample | None:
        read = self._resampled(entry)
        return read.samples[self.metric] if read else None

    def _answers(self, entry: Entry) -> TrialAnswers:
        return self.source.answers(entry).without_empty_folds()

    def _resampled(self, entry: Entry, metrics: Sequence[str] = ()) -> _Resampled | None:
        """Read the trial's predictions, unless it has been scored in this metric or they are lost."""
        read = self._read.get(entry)
        if entry in self._read and (read is None or self.metric in read.samples):
            return read
        try:
            answers = self._answers(entry)
        except (MissingKey, Damaged):
            answers = TrialAnswers([])
        if not any(len(run.label) for run in answers.runs):
            self._read[entry] = None
            return None
        read = self._read[entry] = read or self._describe(entry, answers)
        for metric in {self.metric, *(metrics or self._metrics)} - read.samples.keys():
            read.samples[metric] = self._sample_on(read.bootstrap, entry, answers, metric)
            read.patients_counted[metric] = patients_counted(metric, answers.by_seed[0], entry.hub.classes)
        return read

    def _is_pooled(self, entry: Entry, answers: TrialAnswers) -> bool:
        return self.split == "test" and entry.hub.rotation == "each" and not answers.folds_share_photos

    def _sample_on(self, bootstrap: Bootstrap, entry: Entry, answers: TrialAnswers, metric: str) -> Sample:
        return bootstrap.sample(answers, metric, self._is_pooled(entry, answers), entry.hub.training_overlap)

    def _describe(self, entry: Entry, answers: TrialAnswers) -> _Resampled:
        photo, patient = answers.runs[0].photo, answers.runs[0].patient
        if not answers.folds_share_photos:
            whole = joined(answers.by_seed[0])
            photo, rows = np.unique(whole.photo, return_index=True)
            patient = whole.patient[rows]
        # Hubs with the same photos may still differ in the patients that they know.
        key = self.source.photos(entry).encode() + patient.tobytes()
        if key not in self._bootstraps:
            self._bootstraps[key] = Bootstrap(photo, patient, entry.hub.classes)
        scored = answers.ensemble or answers.runs
        if self._is_pooled(entry, answers):
            scored = [joined(runs) for runs in ([answers.ensemble] if answers.ensemble else answers.by_seed)]
        has_sources = len(entry.hub.sources) > 1
        profile = Profile(
            photos=len(photo),
            without_patient=int((patient == photo).sum()),
            rarely_predicted=rarely_predicted(scored, entry.hub.classes),
            by_source=_source_scores(self._metrics[0], scored, entry.hub.classes) if has_sources else {},
        )
        return _Resampled(self._bootstraps[key], {}, profile)


def _spread_out(items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: 1 + max(len(items) - 1, 0) // most]


def _source_scores(metric: str, runs: Sequence[Predictions], classes: Classes) -> dict[str, float | None]:
    """Return the mean score on each source's photos, over the runs that were scored on some."""
    scores: dict[str, list[float]] = {}
    for run in runs:
        sources = np.unique(run.source)
        values = weighted_scores(metric, run, np.float32(1) * (sources[:, None] == run.source), classes)
        for source, value in zip(sources.tolist(), values.tolist(), strict=True):
            scores.setdefault(source, []).append(value)
    means = {source: float(np.mean(scores[source])) for source in sorted(scores)}
    return {source: None if np.isnan(mean) else mean for source, mean in means.items()}


def judge(comparisons: Sequence[Comparison], metric: str, margin: float | None = None) -> list[Comparison]:
    """Return a family of comparisons with p-values that are corrected over it, and their verdicts."""
    tested = {
        index: (estimate, estimate.p)
        for index, comparison in enumerate(comparisons)
        if (estimate := comparison.estimate) and estimate.p is not None
    }
    # A test that cannot be made still counts, so that a lost file brings no other row a verdict.
    lost = [1.0 for comparison in comparisons if comparison.caveat == DAMAGED]
    different = holm([p for _, p in tested.values()] + lost)
    equivalent: Sequence[float | None] = [None] * len(different)
    if margin:
        equivalent = holm([equivalence_p(estimate, margin) for estimate, _ in tested.values()] + lost)
    level = ALPHA / max(sum(p >= ALPHA for p in different), 1)  # what Holm holds the next smallest p to
    judged = list(comparisons)
    for (index, (estimate, _)), p, p_equivalent in zip(tested.items(), different, equivalent, strict=False):
        found = verdict(direction(metric) * estimate.value, p, p_equivalent)
        needed = remedy(estimate, level, margin) if found == "not distinguishable" else None
        judged[index] = replace(
            judged[index], p=p, verdict=found, margin=margin, p_equivalent=p_equivalent, remedy=needed
        )
    return judged
