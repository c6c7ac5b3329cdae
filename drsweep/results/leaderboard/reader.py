"""Reading runs' stored predictions, many files at once, and what the hubs' ledgers say about the photos."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.store import Damaged, MissingKey, Store
from drsweep.store.evaluations import Evaluation, tta_key
from drsweep.store.hubs import recall_hub
from drsweep.store.predictions import Predictions, PredictionsFile
from drsweep.store.runs import RunRecord, read_run_file

if TYPE_CHECKING:
    from drsweep.hub.ledger import Line

PhotoSet = Split | Evaluation
"""The photos that a trial is scored on: a split of its own hub, or another dataset."""

_FILES_AT_ONCE = 64


@dataclass
class PredictionReader:
    store: Store
    tta: bool = False
    _files: dict[str, bytes] = field(default_factory=dict)
    _decoded: dict[str, PredictionsFile] = field(default_factory=dict)
    _ledgers: dict[str, dict[str, "Line"]] = field(default_factory=dict)

    def read(self, run: RunRecord, photos: PhotoSet) -> Predictions:
        """Return a run's predictions. Raises MissingKey or Damaged."""
        key = self._key(run, photos)
        file = self._decoded.get(key) or PredictionsFile(
            self._files.get(key) or self._fetch(run, key), f"{self.store}/{key}"
        )
        if key in self._files:
            self._decoded[key] = file
        if not isinstance(photos, Evaluation):
            return file.split(photos)
        # Runs may have been scored on different builds of the dataset's hub, each in its own order.
        predictions = file.split("test")
        return rows_of(predictions, predictions.photo.argsort())

    def prefetching(self, wanted: Mapping[Entry, Sequence[PhotoSet]]) -> Iterator[Entry]:
        """Yield each trial while its files are in memory. All of a sweep's files might not fit."""
        batches = list(self._batches(wanted))
        # The next batch is fetched while this one is scored, as a remote store makes one wait.
        with ThreadPoolExecutor(1) as pool:
            coming = (pool.submit(self._fetch_all, owners) for _, owners in batches)
            fetched = next(coming, None)
            for entries, _ in batches:
                assert fetched
                self._files, fetched = fetched.result(), next(coming, None)
                for entry in entries:
                    yield entry
                    self._decoded = {}
        self._files = {}

    def ledger(self, entry: Entry, photos: PhotoSet) -> Mapping[str, "Line"]:
        """Return the photos' lines by id. It is empty if another dataset's hub is no longer in the store."""
        if not isinstance(photos, Evaluation):
            return self._ledger(entry.trial.hub)
        name = evaluation_hub_name(photos.name, entry.trial.hub)
        key = photos.hub or name
        if key not in self._ledgers:
            self._ledgers[key] = {}
            # Version 0.1.0 did not record the hub, so it is found by the name that `evaluate` gave it.
            recalled = None if photos.hub else recall_hub(self.store, "names", name)
            with suppress(MissingKey, Damaged):
                if fingerprint := recalled.summary.fingerprint if recalled else photos.hub:
                    self._ledgers[key] = self._read_ledger(fingerprint)
        return self._ledgers[key]

    def _ledger(self, fingerprint: str) -> dict[str, "Line"]:
        if fingerprint not in self._ledgers:
            self._ledgers[fingerprint] = self._read_ledger(fingerprint)
        return self._ledgers[fingerprint]

    def _read_ledger(self, fingerprint: str) -> dict[str, "Line"]:
        from drsweep.hub.ledger import read_ledger  # it imports OpenCV, which most tables do not need

        return {line.id: line for line in read_ledger(self.store, fingerprint) if line.splits}

    def _batches(
        self, wanted: Mapping[Entry, Sequence[PhotoSet]]
    ) -> Iterator[tuple[list[Entry], dict[str, RunRecord]]]:
        """Yield a few trials at a time, with the keys of their files and the run that each is of."""
        batch: list[Entry] = []
        owners: dict[str, RunRecord] = {}
        for number, (entry, photo_sets) in enumerate(wanted.items(), start=1):
            batch.append(entry)
            owners |= {self._key(run, photos): run for run in entry.runs for photos in photo_sets}
            if len(owners) >= _FILES_AT_ONCE or number == len(wanted):
                yield batch, owners
                batch, owners = [], {}

    def _fetch_all(self, owners: Mapping[str, RunRecord]) -> dict[str, bytes]:
        def fetch(key: str) -> bytes:
            with suppress(MissingKey, Damaged):  # `read` tries again, and raises it
                return self._fetch(owners[key], key)
            return b""

        return dict(zip(owners, self.store.map(fetch, owners), strict=True))

    def _key(self, run: RunRecord, photos: PhotoSet) -> str:
        if isinstance(photos, Evaluation):
            return photos.predictions_key(run.id, self.tta)
        return tta_key(run.id) if self.tta else run.file("predictions.parquet")

    def _fetch(self, run: RunRecord, key: str) -> bytes:
        if key == run.file("predictions.parquet"):
            return read_run_file(self.store, run, "predictions.parquet")
        return self.store.read(key)


def rows_of(predictions: Predictions, rows: NDArray[np.bool_ | np.intp]) -> Predictions:
    columns = {name: column[rows] for name, column in vars(predictions).items() if column is not None}
    return replace(predictions, **columns)


def evaluation_hub_name(dataset: str, training_hub: str) -> str:
    """Return the name of another dataset's hub, once it is prepared like a hub that runs trained on."""
    return f"{dataset[:50]}-as-{training_hub[:8]}"


def evaluations_for(entry: Entry, evaluations: Iterable[Evaluation], tta: bool) -> list[Evaluation]:
    """Return those of its sweep's evaluations that have scored all the trial's runs."""
    runs = set(entry.trial.runs)
    return [each for each in evaluations if entry.completed and runs <= each.scores_by_run(tta).keys()]
