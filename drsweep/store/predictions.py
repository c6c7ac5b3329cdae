"""A run's prediction for each validation and test photo, as Parquet."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from drsweep.store.base import Store, StoreError
from drsweep.store.hubs import SplitName
from drsweep.store.runs import RunRecord


@dataclass(frozen=True)
class Predictions:
    """One split, in the hub's order, which is the same in all hubs whose digest of that split is."""

    photo: NDArray[np.str_]
    patient: NDArray[np.str_]
    """The unit that intervals resample. A photo whose patient is unknown is its own."""
    source: NDArray[np.str_]
    label: NDArray[np.int64]
    predicted: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    """Photos × classes."""


_FLAT = [field.name for field in fields(Predictions) if field.name != "probabilities"]


def encode_predictions(splits: Mapping[SplitName, Predictions]) -> bytes:
    tables = [
        pa.table(
            {
                "split": pa.repeat(split, len(part.label)),
                **{name: getattr(part, name) for name in _FLAT},
                "probabilities": pa.FixedSizeListArray.from_arrays(
                    part.probabilities.ravel(), part.probabilities.shape[1]
                ),
            }
        )
        for split, part in splits.items()
    ]
    buffer = io.BytesIO()
    pq.write_table(pa.concat_tables(tables), buffer, compression="zstd")
    return buffer.getvalue()


def read_predictions(store: Store, run: RunRecord, split: SplitName) -> Predictions:
    return predictions_at(store, run.file("predictions.parquet"), split)


def predictions_at(store: Store, key: str, split: SplitName) -> Predictions:
    try:
        table = pq.ParquetFile(pa.BufferReader(store.read(key))).read()
    except (pa.ArrowException, OSError) as error:
        raise StoreError(f"{store}/{key} is damaged. Restore it from a backup.") from error
    # Arrow's own filter and to_numpy import pandas, which would add a third to the leaderboard's start.
    rows = np.array(table["split"].to_pylist(), dtype=np.str_) == split
    probabilities = table["probabilities"].combine_chunks()
    return Predictions(
        photo=np.array(table["photo"].to_pylist(), dtype=np.str_)[rows],
        patient=np.array(table["patient"].to_pylist(), dtype=np.str_)[rows],
        source=np.array(table["source"].to_pylist(), dtype=np.str_)[rows],
        label=np.from_dlpack(table["label"].combine_chunks())[rows],
        predicted=np.from_dlpack(table["predicted"].combine_chunks())[rows],
        probabilities=np.from_dlpack(probabilities.values).reshape(-1, probabilities.type.list_size)[rows],
    )
