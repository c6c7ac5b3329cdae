"""A run's prediction for each validation and test photo, as Parquet."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from drsweep.store.base import Damaged, Store
from drsweep.store.hubs import SplitName
from drsweep.store.runs import RunRecord, read_run_file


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
    outputs: NDArray[np.float32] | None = None
    """The network's own: photos × logits, or a regression's one number. drsweep 0.1 did not store them."""
    calibrated: NDArray[np.float32] | None = None
    """The probabilities at the temperature that validation fixed. Like `referred`, it is never stored."""
    referred: NDArray[np.void] | None = None
    """A boolean field for each operating point that validation fixed."""


_MATRICES = ("probabilities", "outputs")
_FLAT = ("photo", "patient", "source", "label", "predicted")


def encode_predictions(splits: Mapping[SplitName, Predictions]) -> bytes:
    tables = [
        pa.table(
            {
                "split": pa.repeat(split, len(part.label)),
                **{name: getattr(part, name) for name in _FLAT},
                **{
                    name: pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
                    for name in _MATRICES
                    if (matrix := getattr(part, name)) is not None
                },
            }
        )
        for split, part in splits.items()
    ]
    buffer = io.BytesIO()
    pq.write_table(pa.concat_tables(tables), buffer, compression="zstd")
    return buffer.getvalue()


def read_predictions(store: Store, run: RunRecord, split: SplitName) -> Predictions:
    name: Final = "predictions.parquet"
    return decode_predictions(read_run_file(store, run, name), split, f"{store}/{run.file(name)}")


def decode_predictions(content: bytes, split: SplitName, place: str) -> Predictions:
    try:
        # One of Arrow's threads that lets go of a Python buffer while Python exits would abort the process.
        table = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise Damaged(f"{place} is damaged. Delete it, and repeat the command that made it.") from error
    # Arrow's own filter and to_numpy import pandas, which would add a third to the leaderboard's start.
    rows = np.array(table["split"].to_pylist(), dtype=np.str_) == split
    lists = {name: table[name].combine_chunks() for name in _MATRICES if name in table.column_names}
    return Predictions(
        photo=np.array(table["photo"].to_pylist(), dtype=np.str_)[rows],
        patient=np.array(table["patient"].to_pylist(), dtype=np.str_)[rows],
        source=np.array(table["source"].to_pylist(), dtype=np.str_)[rows],
        label=np.from_dlpack(table["label"].combine_chunks())[rows],
        predicted=np.from_dlpack(table["predicted"].combine_chunks())[rows],
        **{
            name: np.from_dlpack(column.values).reshape(-1, column.type.list_size)[rows]
            for name, column in lists.items()
        },
    )
