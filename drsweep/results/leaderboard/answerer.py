"""A trial's final answers: its stored predictions, combined and then calibrated on validation alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drsweep.answering import (
    Calibration,
    Method,
    Probabilities,
    averaged,
    decide,
    fellow_probabilities,
    fit_calibration,
    grades_of,
)
from drsweep.metrics import operating_point_of
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.reader import PhotoSet, PredictionReader
from drsweep.results.stats.answers import TrialAnswers
from drsweep.store.evaluations import Evaluation
from drsweep.store.predictions import Predictions
from drsweep.store.runs import RunRecord

Members = Sequence[RunRecord]
"""The runs whose probabilities are averaged into one answer."""


@dataclass
class Answerer:
    reader: PredictionReader
    method: Method
    metrics: Sequence[str]
    """Those that will be scored. Only what they need is fitted."""
    _calibrations: dict[tuple[str, ...], Calibration] = field(default_factory=dict)
    _last: tuple[Entry, PhotoSet, TrialAnswers] | None = None

    def __post_init__(self) -> None:
        self._points = list(dict.fromkeys(filter(None, map(operating_point_of, self.metrics))))
        self._with_temperature = not {"ece", "brier"}.isdisjoint(self.metrics)

    def answers(self, entry: Entry, photos: PhotoSet) -> TrialAnswers:
        """Return each run's answers, and those of their ensemble. Raises MissingKey or Damaged."""
        if self._last and self._last[0] is entry and self._last[1] == photos:
            return self._last[2]  # each subgroup asks for the same ones
        runs = self._alike([self.answer(entry, [run], photos) for run in entry.runs])
        ensemble = []
        if self.method.ensemble and len(entry.runs) > 1:
            groups = ensembles_of(entry, photos)
            # Where one fold's validation photos are another's test photos, each fold fits its own.
            fitted_on = None if entry.hub.rotation and len(groups) > 1 else entry.runs
            ensemble = self._alike([self.answer(entry, members, photos, fitted_on) for members in groups])
        self._last = entry, photos, TrialAnswers(runs, entry.trial.folds, ensemble)
        return self._last[2]

    def answer(
        self, entry: Entry, members: Members, photos: PhotoSet, fitted_on: Members | None = None
    ) -> Predictions:
        """Return the answers of runs that have all predicted these photos, as one grader."""
        combined, fellows = self._combined(entry, members, photos)
        if fellows is None and not self._points and not self._with_temperature:
            return combined
        calibration = self.calibration(entry, fitted_on or members)
        decisions = decide(combined.probabilities, fellows, calibration, entry.hub.classes)
        if fellows is not None:
            combined = _regraded(combined, decisions.probabilities, entry)
        return replace(
            combined,
            calibrated=decisions.calibrated if self._with_temperature else None,
            referred=decisions.referred if calibration.referral_thresholds else None,
        )

    def calibration(self, entry: Entry, members: Members) -> Calibration:
        """Fit a grader on validation. Each photo is answered only by the runs that did not train on it."""
        key = tuple(run.id for run in members)
        if key not in self._calibrations:
            parts, fellows = zip(
                *(self._combined(entry, runs, "val") for runs in by_fold(members)), strict=True
            )
            self._calibrations[key] = fit_calibration(
                np.concatenate([part.label for part in parts]),
                np.concatenate([part.probabilities for part in parts]),
                np.concatenate(fellows) if self.method.both_eyes else None,
                entry.hub.classes,
                self._points,
                self._with_temperature,
            )
        return self._calibrations[key]

    def _combined(
        self, entry: Entry, members: Members, photos: PhotoSet
    ) -> tuple[Predictions, Probabilities | None]:
        """Return the members' mean predictions, and for both eyes those of each photo's fellows."""
        combined, *others = (self.reader.read(run, photos) for run in members)
        if others:
            mean = averaged([each.probabilities for each in (combined, *others)])
            combined = replace(_regraded(combined, mean, entry), outputs=None)
        if not self.method.both_eyes:
            return combined, None
        # The predictions' own `patient` also joins strangers whose photos look alike.
        ledger = self.reader.ledger(entry, photos)
        pairs = zip(combined.photo.tolist(), combined.patient.tolist(), strict=True)
        patient = np.array(
            [(ledger[photo].patient or photo) if photo in ledger else own for photo, own in pairs]
        )
        return combined, fellow_probabilities(combined.probabilities, combined.photo, patient)

    @staticmethod
    def _alike(graders: list[Predictions]) -> list[Predictions]:
        """Keep the operating points that all could fix, as a mean over some is not the trial's score."""
        names = [() if each.referred is None else each.referred.dtype.names or () for each in graders]
        shared = [name for name in names[0] if all(name in each for each in names)] if names else []
        return [
            replace(each, referred=each.referred[shared].astype([(name, "?") for name in shared]))
            if shared and each.referred is not None
            else replace(each, referred=None)
            for each in graders
        ]


def _regraded(predictions: Predictions, probabilities: Probabilities, entry: Entry) -> Predictions:
    predicted = grades_of(probabilities, entry.trial.config["loss"]["name"])
    return replace(predictions, predicted=predicted, probabilities=probabilities)


def by_fold(runs: Members) -> list[Members]:
    return [[run for run in runs if run.fold == fold] for fold in dict.fromkeys(run.fold for run in runs)]


def ensembles_of(entry: Entry, photos: PhotoSet) -> list[Members]:
    """Return all a trial's runs as one ensemble, or one for each fold where other folds met the photos."""
    is_shared = isinstance(photos, Evaluation) or (photos == "test" and not entry.hub.rotation)
    return [entry.runs] if is_shared else by_fold(entry.runs)
