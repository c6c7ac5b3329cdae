"""A hub as arrays. Each node keeps one checked copy of each size, which all its trials share."""

import hashlib
import io
import json
import os
import zlib
from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from drsweep.digest import digest
from drsweep.errors import DrsweepError
from drsweep.files import expanded, replacing
from drsweep.hub import parquet
from drsweep.hub.imaging.pixels import resized
from drsweep.hub.photos import SPLITS
from drsweep.progress import Progress
from drsweep.store import Damaged, MissingKey, Store
from drsweep.store.hubs import HubRecord, Shard, SplitName, damaged_files, mark_damaged
from drsweep.store.keys import damage_mark_key

_CHECKSUMS = "checksums.json"
_CACHE_VERSION = 1
"""Raise it when the same shards would give other arrays."""


@dataclass(frozen=True)
class HubArrays:
    """The rows of one split, as read-only memory maps."""

    images: NDArray[np.uint8]
    """N × H × W × 3, RGB."""
    labels: NDArray[np.int64]
    photo: NDArray[np.str_]
    """Unique across sources, and shared by a photo's variants."""
    patient: NDArray[np.str_]
    """The photo's own id where the patient is unknown."""
    source: NDArray[np.str_]
    variant: NDArray[np.str_]


_COLUMNS = [field.name for field in fields(HubArrays)]
_checked: dict[Path, tuple[int, ...]] = {}  # files that this process has found whole, and their state then


def cache_folder() -> Path:
    return expanded(os.environ.get("DRSWEEP_CACHE") or "~/.cache/drsweep")


def _hub_cache(record: HubRecord) -> Path:
    content = digest([_CACHE_VERSION, [shard.sha256 for shard in record.shards]])
    return cache_folder() / "hubs" / f"{record.summary.fingerprint}-{content[:8]}"


def require_shards(store: Store, record: HubRecord, progress: Progress) -> None:
    """Restore the store's damaged shards from this node's cache, or stop before any run fails on them."""
    damaged = set(damaged_files(store, record))
    for shard in record.shards:
        if shard.key in damaged:
            content = _cached_shard(shard, _hub_cache(record)) or _stored_shard(store, shard)
            store.write(shard.key, content)
            store.delete(damage_mark_key(shard.key))
            progress.note(f"hub {record.summary.name}: restored {store}/{shard.key}.")


def load_hub(store: Store, record: HubRecord, image_size: int) -> dict[SplitName, HubArrays]:
    hub_cache = _hub_cache(record)
    folder = hub_cache / f"{image_size}px"
    try:
        if not _is_whole(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(hub_cache / "lock"):
                if not _is_whole(folder):  # or another trial has made it meanwhile
                    _derive(store, record, image_size, folder)
        return {
            split: HubArrays(*(np.load(folder / f"{split}-{name}.npy", mmap_mode="r") for name in _COLUMNS))
            for split in SPLITS
        }
    except OSError as error:
        needed = sum(shard.rows for shard in record.shards) * 3 * (image_size**2 + record.summary.size**2)
        raise DrsweepError(
            f"The cache at {cache_folder()} cannot be written: {error.strerror}. The hub needs up to "
            f"{needed / 1e9:.2f} GB there. Free some space, or set DRSWEEP_CACHE to another folder."
        ) from None


def _is_whole(folder: Path) -> bool:
    try:
        checksums = json.loads((folder / _CHECKSUMS).read_bytes())
        for name in (f"{split}-{column}.npy" for split in SPLITS for column in _COLUMNS):
            state = _state(folder / name)
            if _checked.get(folder / name) != state and _crc(folder / name) != checksums[name]:
                return False
            _checked[folder / name] = state
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False
    return True


def _state(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _derive(store: Store, record: HubRecord, size: int, folder: Path) -> None:
    stored_size = record.summary.size
    checksums: dict[str, int] = {}
    for split in SPLITS:
        shards = [shard for shard in record.shards if shard.split == split]
        columns: dict[str, list[object]] = defaultdict(list)
        # Plain writes and not a memory map, which answers a full disk by killing the process.
        with replacing(folder / f"{split}-images.npy") as file:
            shape = (sum(shard.rows for shard in shards), size, size, 3)
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(
                header, {"descr": "|u1", "fortran_order": False, "shape": shape}
            )
            file.write(header.getvalue())
            checksum = zlib.crc32(header.getvalue())
            for shard in shards:
                table = parquet.decode(_shard_content(store, shard, folder.parent)).to_pydict()
                for image in table.pop("image"):
                    pixels = np.frombuffer(image, np.uint8).reshape(stored_size, stored_size, 3)
                    row = resized(pixels, size, size).tobytes()
                    file.write(row)
                    checksum = zlib.crc32(row, checksum)
                for name, values in table.items():
                    columns["labels" if name == "label" else name] += values
        checksums[f"{split}-images.npy"] = checksum
        for name, values in columns.items():
            array = io.BytesIO()
            np.save(array, np.array(values))
            _write(folder / f"{split}-{name}.npy", array.getvalue())
            checksums[f"{split}-{name}.npy"] = zlib.crc32(array.getvalue())
    _write(folder / _CHECKSUMS, json.dumps(checksums).encode())
    _checked.update({folder / name: _state(folder / name) for name in checksums})


def _shard_content(store: Store, shard: Shard, hub_cache: Path) -> bytes:
    if not (content := _cached_shard(shard, hub_cache)):
        content = _stored_shard(store, shard)
        _write(hub_cache / f"{shard.sha256}.parquet", content)
    return content


def _cached_shard(shard: Shard, hub_cache: Path) -> bytes | None:
    copy = hub_cache / f"{shard.sha256}.parquet"
    is_whole = copy.exists() and hashlib.sha256(content := copy.read_bytes()).hexdigest() == shard.sha256
    return content if is_whole else None


def _stored_shard(store: Store, shard: Shard) -> bytes:
    remedy = "Launch, or prepare the hub again, where its photos are at hand. Finished runs stay valid."
    try:
        content = store.read(shard.key)
    except MissingKey as error:
        raise MissingKey(f"{error} {remedy}") from None
    if hashlib.sha256(content).hexdigest() != shard.sha256:
        mark_damaged(store, shard.key)
        raise Damaged(f"{store}/{shard.key} is damaged: its checksum is wrong. {remedy}")
    return content


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
