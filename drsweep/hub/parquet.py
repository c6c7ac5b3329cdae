"""Parquet files as bytes, which is how the store takes them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from drsweep.options import Json
from drsweep.store import Damaged


def encode(rows: Sequence[Json]) -> bytes:
    file = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(rows),
        file,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    return bytes(file.getvalue())


def decode(content: bytes) -> pa.Table:
    try:
        # An Arrow thread that still holds `content` when Python exits aborts the process.
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True, pre_buffer=False)
        return file.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise Damaged("A Parquet file is damaged.") from error
