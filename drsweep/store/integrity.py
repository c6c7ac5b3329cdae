"""Telling whether a stored file has been cut short, without reading all of it."""

import json

from drsweep.options import Json
from drsweep.store.base import Store

_PARQUET_END = b"PAR1"
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header


def is_whole(store: Store, key: str) -> bool:
    """Whether a Parquet or safetensors file is there, and as long as its own format says."""
    size = store.size(key) or 0
    if size <= _LENGTH_BYTES:
        return False
    if key.endswith(".parquet"):
        return store.read_range(key, size - len(_PARQUET_END), len(_PARQUET_END)) == _PARQUET_END
    try:
        start, tensors = safetensors_header(store, key)
    except ValueError:
        return False
    return bool(size == start + max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0))


def safetensors_header(store: Store, key: str) -> tuple[int, Json]:
    """Where the tensors start, and the description of each by its name. Raises ValueError if damaged."""
    length = int.from_bytes(store.read_range(key, 0, _LENGTH_BYTES), "little")
    if not 0 < length < 100_000_000:  # the format's own limit
        raise ValueError("not a safetensors file")
    header = json.loads(store.read_range(key, _LENGTH_BYTES, length))
    return _LENGTH_BYTES + length, {name: each for name, each in header.items() if name != "__metadata__"}
