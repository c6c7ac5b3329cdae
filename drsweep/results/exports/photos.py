"""Each run's prediction for each photo. It is the one export that holds photo and patient ids."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from drsweep.results.exports.data import csv_lines
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.store.predictions import read_predictions

_TEXT, _WHOLE = pa.string(), pa.int64()
_OF_THE_RUN = {"sweep": _TEXT, "trial": _WHOLE, "seed": _WHOLE, "fold": _WHOLE, "run": _TEXT, "split": _TEXT}
_OF_THE_PHOTO = {"photo": _TEXT, "patient": _TEXT, "source": _TEXT, "label": _WHOLE, "predicted": _WHOLE}


def write_predictions(board: Leaderboard, format: str, file: BinaryIO) -> None:
    """Run by run, as all of a sweep's predictions may not fit in memory."""
    classes = max((len(entry.hub.classes) for entry in board.entries), default=0)
    chances = {f"probability_{label}": pa.float32() for label in range(classes)}
    schema = pa.schema(_OF_THE_RUN | _OF_THE_PHOTO | chances)
    if format == "csv":
        file.write(csv_lines([schema.names]))
        for table in _tables(board, schema):
            file.write(csv_lines(zip(*table.to_pydict().values(), strict=True)))
    else:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for table in _tables(board, schema):
                writer.write_table(table)


def _tables(board: Leaderboard, schema: pa.Schema) -> Iterator[pa.Table]:
    for entry in dict.fromkeys(row.entry for table in board.tables for row in table.rows if not row.damaged):
        for run in entry.runs:
            for split in board.splits:
                part = read_predictions(entry.revision.store, run, split)
                constants = (str(entry.revision), entry.trial.number, run.seed, run.fold, run.id, split)
                columns: list[object] = [[value] * len(part.label) for value in constants]
                columns += chain((getattr(part, name) for name in _OF_THE_PHOTO), part.probabilities.T)
                columns += [[None] * len(part.label)] * (
                    len(schema) - len(columns)
                )  # a hub with fewer classes
                yield pa.table(columns, schema=schema)
