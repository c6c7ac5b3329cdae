"""A run's prediction for each validation and test photo, as Parquet."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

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
    return PredictionsFile(content, place).split(split)


class PredictionsFile:
    """A decoded file, from which each split can be taken. Raises Damaged, with `place` in its message."""

    def __init__(self, content: bytes, place: str) -> None:
        try:
            # One of Arrow's threads that lets go of a Python buffer while Python exits would abort it.
            table = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise Damaged(f"{place} is damaged. Delete it, and repeat the command that made it.") from error
        names = [name for name in ("split", *_FLAT, *_MATRICES) if name in table.column_names]
        self._columns = {name: _as_array(table[name].combine_chunks()) for name in names}
        self._split_of_row = self._columns.pop("split")

    def split(self, split: SplitName) -> Predictions:
        rows = self._split_of_row == split
        return Predictions(**{name: column[rows] for name, column in self._columns.items()})


def _as_array(column: pa.Array) -> NDArray[Any]:
    """Arrow's own `to_numpy` imports pandas, which would add a third to the leaderboard's start."""
    if pa.types.is_fixed_size_list(column.type):
        return np.from_dlpack(column.values).reshape(-1, column.type.list_size)
    if pa.types.is_integer(column.type):
        return np.from_dlpack(column)
    buffers = [None if each is None else each.to_pybytes() for each in column.buffers()]
    return _texts(column.type, len(column), column.offset, *buffers)


@lru_cache(maxsize=16)
def _texts(kind: pa.DataType, length: int, offset: int, *buffers: bytes | None) -> NDArray[np.str_]:
    """Convert a column of text by its bytes, which are the same in all the runs on a hub."""
    copies = [None if each is None else pa.py_buffer(each) for each in buffers]
    return np.array(pa.Array.from_buffers(kind, length, copies, offset=offset).to_pylist(), dtype=np.str_)
