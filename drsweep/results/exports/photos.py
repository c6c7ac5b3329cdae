"""Each grader's answer for each photo. It is the one export that holds photo and patient ids."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from drsweep.answering import DEFAULT_OPERATING_POINT
from drsweep.classes import Classes
from drsweep.metrics import operating_point_of, referral_scores
from drsweep.results.exports.data import csv_lines
from drsweep.results.leaderboard.answerer import Answerer, Members, ensembles_of
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.reader import PhotoSet, PredictionReader
from drsweep.store import Damaged, MissingKey
from drsweep.store.evaluations import Evaluation
from drsweep.store.predictions import Predictions

if TYPE_CHECKING:
    from drsweep.hub.ledger import Line

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float32()
_OF_THE_RUN = {"sweep": _TEXT, "trial": _WHOLE, "seed": _WHOLE, "fold": _WHOLE, "run": _TEXT, "split": _TEXT}
_OF_THE_PHOTO = {"photo": _TEXT, "patient": _TEXT, "source": _TEXT, "label": _WHOLE, "predicted": _WHOLE}
_MATRICES = {"probability": "probabilities", "calibrated": "calibrated", "output": "outputs"}
_OF_THE_LEDGER = ("own_id", "own_patient", "eye")


def write_predictions(board: Leaderboard, format: str, file: BinaryIO) -> None:
    """Write run by run, as all of a sweep's predictions may not fit in memory."""
    predictions = PredictionTables(board)
    if format == "csv":
        file.write(csv_lines([predictions.schema.names]))
        for table in predictions:
            file.write(csv_lines(zip(*table.to_pydict().values(), strict=True)))
    else:
        with pq.ParquetWriter(file, predictions.schema, compression="zstd") as writer:
            for table in predictions:
                writer.write_table(table)


class PredictionTables:
    """A table for each run or ensemble of a board, on each of its splits and other datasets."""

    def __init__(self, board: Leaderboard) -> None:
        self._method = board.options.method
        self._reader = PredictionReader(board.sweeps[0].revision.store, self._method.tta)
        metrics = ["ece", DEFAULT_OPERATING_POINT.metric, *board.measured]
        self._answerer = Answerer(self._reader, self._method, metrics)
        self._wanted: dict[Entry, list[PhotoSet]] = {
            row.entry: [*board.splits, *(each.evaluation for each in row.external.values() if each.profile)]
            for table in board.tables
            for row in table.rows
            if row.entry.completed and not row.damaged
        }
        ledgers = [self._ledger(entry, photos) for entry, each in self._wanted.items() for photos in each]
        lines = (line for ledger in {id(each): each for each in ledgers}.values() for line in ledger.values())
        self._attributes = list(dict.fromkeys(name for line in lines for name in line.attributes))
        classes = max((len(entry.hub.classes) for entry in self._wanted), default=0)
        self.schema = pa.schema(
            _OF_THE_RUN
            | _OF_THE_PHOTO
            | {f"{name}_{label}": _REAL for name in _MATRICES for label in range(classes)}
            | {"referral_score": _REAL}
            | {f"referred_at_{point}": pa.bool_() for point in map(operating_point_of, metrics) if point}
            | dict.fromkeys(
                ["dataset", *_OF_THE_LEDGER, *(f"attribute.{n}" for n in self._attributes)], _TEXT
            )
        )

    def __iter__(self) -> Iterator[pa.Table]:
        for entry in self._reader.prefetching(self._wanted):
            for photos in self._wanted[entry]:
                answers = self._answerer.answers(entry, photos)
                graders = ensembles_of(entry, photos) if answers.ensemble else [[run] for run in entry.runs]
                for members, part in zip(graders, answers.ensemble or answers.runs, strict=True):
                    count = len(part.label)
                    columns = {key: [value] * count for key, value in _about(entry, members, photos).items()}
                    columns |= _answers(part, entry.hub.classes) | self._details(entry, photos, part)
                    arrays = [columns.get(name, [None] * count) for name in self.schema.names]
                    yield pa.table(arrays, schema=self.schema)

    def _ledger(self, entry: Entry, photos: PhotoSet) -> Mapping[str, "Line"]:
        with suppress(MissingKey, Damaged):  # the predictions are of use without the ledger's columns
            return self._reader.ledger(entry, photos)
        return {}

    def _details(self, entry: Entry, photos: PhotoSet, part: Predictions) -> dict[str, Any]:
        lines = [*map(self._ledger(entry, photos).get, part.photo.tolist())]
        return {name: [getattr(line, name, None) or None for line in lines] for name in _OF_THE_LEDGER} | {
            f"attribute.{name}": [line and line.attributes.get(name) for line in lines]
            for name in self._attributes
        }


def _about(entry: Entry, members: Members, photos: PhotoSet) -> dict[str, object]:
    def shared(name: str) -> object:
        values = {getattr(run, name) for run in members}
        return values.pop() if len(values) == 1 else None

    split, dataset = ("external", photos.name) if isinstance(photos, Evaluation) else (photos, entry.hub.name)
    return {"sweep": str(entry.revision), "trial": entry.trial.number, "split": split, "dataset": dataset} | {
        "seed": shared("seed"),
        "fold": shared("fold"),
        "run": shared("id") or "ensemble",
    }


def _answers(part: Predictions, classes: Classes) -> dict[str, Any]:
    columns = {name: getattr(part, name) for name in _OF_THE_PHOTO}
    for name, field in _MATRICES.items():
        if (matrix := getattr(part, field)) is not None:
            columns |= {f"{name}_{label}": column for label, column in enumerate(matrix.T)}
    if classes.referable_from is not None:
        columns["referral_score"] = referral_scores(part.probabilities, classes).astype("float32")
    if (referred := part.referred) is not None:
        columns |= {f"referred_at_{point}": referred[point] for point in referred.dtype.names or ()}
    return columns
