"""A hub as arrays. Each node keeps one checked copy of each size, which all its runs share."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from drsweep.cache import Content, array_chunks, cached_arrays, entry_path, make_room, open_entry
from drsweep.digest import digest
from drsweep.hub import parquet
from drsweep.hub.imaging.pixels import resized
from drsweep.hub.photos import SPLITS
from drsweep.progress import Progress
from drsweep.store import Damaged, MissingKey, Store
from drsweep.store.hubs import HubRecord, Shard, SplitName, damaged_files, mark_damaged, validation_parts
from drsweep.store.keys import damage_mark_key

_FETCHED_AT_ONCE = 8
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


def require_shards(store: Store, record: HubRecord, progress: Progress) -> None:
    """Restore the store's damaged shards from this node's cache, or stop before any run fails on them."""
    damaged = set(damaged_files(store, record))
    for shard in record.shards:
        if shard.key in damaged:
            content = _cached_shard(shard) or _stored_shard(store, shard)
            store.write(shard.key, content)
            store.delete(damage_mark_key(shard.key))
            progress.note(f"hub {record.summary.name}: restored {store}/{shard.key}.")


def load_hub(store: Store, record: HubRecord, image_size: int) -> dict[SplitName, HubArrays]:
    """Return each split at that size, from this node's cache.

    Args:
        store: The store that holds the hub.
        record: What `build_hub` returned.
        image_size: The side of the images, in pixels.

    Example:
        images = load_hub(store, hub, 64)["train"].images
    """
    path = entry_path("hubs", f"{record.summary.fingerprint}-{images_digest(record)}-{image_size}px")
    rows = sum(shard.rows for shard in record.shards)
    chunks = _array_chunks(store, record, image_size)
    content = Content(chunks, array_bytes(rows, image_size), f"loading photos at {image_size} px", rows)
    arrays = iter(cached_arrays(path, content))
    return {split: HubArrays(*(next(arrays) for _ in _COLUMNS)) for split in SPLITS}


def load_images(
    store: Store, record: HubRecord, image_size: int, split: SplitName, fold: int | None, rows: Sequence[int]
) -> NDArray[np.uint8]:
    """Return a few rows of a split, or of a fold's part of it, from only the shards that hold them."""
    of_fold = None if fold is None else _rows_of_fold(fold, record, split)
    stored = np.array(rows, np.intp) if of_fold is None else of_fold[list(rows)]
    shards = [shard for shard in record.shards if shard.split == split]
    starts = np.cumsum([0, *(shard.rows for shard in shards)])
    shard_of_row = np.searchsorted(starts, stored, side="right") - 1
    needed = np.unique(shard_of_row)
    contents = _fetched_ahead(partial(_shard_content, store, False), [shards[number] for number in needed])
    images = np.empty((len(rows), image_size, image_size, 3), np.uint8)
    for number, content in zip(needed, contents, strict=True):
        column = parquet.decode(content)["image"]
        for place in np.flatnonzero(shard_of_row == number):
            images[place] = _image(column[int(stored[place] - starts[number])].as_py(), record, image_size)
    return images


def _image(stored: bytes, record: HubRecord, size: int) -> NDArray[np.uint8]:
    side = record.summary.size
    return resized(np.frombuffer(stored, np.uint8).reshape(side, side, 3), size, size)


def images_digest(record: HubRecord) -> str:
    """Return a short digest of the hub's very pixels, which another build of it might round differently."""
    return digest([_CACHE_VERSION, [shard.sha256 for shard in record.shards]])[:8]


def array_bytes(rows: int, image_size: int) -> int:
    """The space that a node's cache needs to train on that many rows at one size."""
    return rows * 3 * image_size**2


def shard_bytes(record: HubRecord, shards: Iterable[Shard] | None = None) -> int:
    """The size of those shards, or of all. Version 0.1.0 recorded none, so theirs is an upper bound."""
    chosen = record.shards if shards is None else shards
    return sum(shard.size or array_bytes(shard.rows, record.summary.size) for shard in chosen)


def _array_chunks(store: Store, record: HubRecord, size: int) -> Iterator[bytes]:
    absent = [shard for shard in record.shards if not _shard_path(shard).exists()]
    # Copies of the shards only spare a download for the next size, so a tight cache does without.
    keeps_copies = make_room(shard_bytes(record, absent))
    fetch = partial(_shard_content, store, keeps_copies)

    def images(shards: list[Shard], columns: dict[str, list[object]]) -> Iterator[NDArray[np.uint8]]:
        for content in _fetched_ahead(fetch, shards):
            table = parquet.decode(content).to_pydict()
            yield from (_image(image, record, size) for image in table.pop("image"))
            for name, values in table.items():
                columns["labels" if name == "label" else name] += values

    for split in SPLITS:
        shards = [shard for shard in record.shards if shard.split == split]
        columns: dict[str, list[object]] = defaultdict(list)
        shape = (sum(shard.rows for shard in shards), size, size, 3)
        yield from array_chunks(shape, np.uint8, images(shards, columns))
        for name in _COLUMNS[1:]:
            column = np.array(columns[name], np.int64 if name == "labels" else np.str_)
            yield from array_chunks(column.shape, column.dtype, [column])


def _fetched_ahead(fetch: Callable[[Shard], bytes], shards: Sequence[Shard]) -> Iterator[bytes]:
    """Each shard's content in order. `Executor.map` would let all of them pile up in memory."""
    pending: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
        for shard in shards:
            pending.append(pool.submit(fetch, shard))
            if len(pending) == _FETCHED_AT_ONCE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _shard_path(shard: Shard) -> Path:
    return entry_path("shards", f"{shard.sha256}.parquet")


def _shard_content(store: Store, keeps_copy: bool, shard: Shard) -> bytes:
    def download() -> Iterator[bytes]:
        yield _stored_shard(store, shard)

    if not keeps_copy:
        return _cached_shard(shard) or _stored_shard(store, shard)
    with open_entry(_shard_path(shard), Content(download()), has_room=True) as file:
        return file.read()


def _cached_shard(shard: Shard) -> bytes | None:
    try:
        content = _shard_path(shard).read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == shard.sha256 else None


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


def splits_of_fold(
    fold: int, record: HubRecord, splits: Mapping[SplitName, HubArrays]
) -> dict[SplitName, HubArrays]:
    """Return the fold's validation and test rows, and the training rows that `training_rows` chooses from.

    A cross-validated hub stores a photo at most once in each split, with `val` and `test` sorted by fold. A
    fold is a choice among those rows, so the folds share one copy of the hub.
    """
    parts = {split: (splits[split], _rows_of_fold(fold, record, split)) for split in SPLITS}
    return {split: arrays if rows is None else _only(arrays, rows) for split, (arrays, rows) in parts.items()}


def _rows_of_fold(fold: int, record: HubRecord, split: SplitName) -> NDArray[np.intp] | None:
    """Return which of the split's stored rows are the fold's, or None if it has them all."""
    folds, rotation = record.folds, record.summary.rotation
    if split == "val":
        sizes, parts = [each.val_rows for each in folds], validation_parts(fold, len(folds), rotation)
    elif split == "test" and rotation:
        sizes, parts = [each.test_rows or 0 for each in folds], [fold]
    else:
        return None
    return np.flatnonzero(np.isin(np.repeat(np.arange(len(sizes)), sizes), parts))


def _only(arrays: HubArrays, rows: NDArray[np.intp]) -> HubArrays:
    is_one_stretch = rows[-1] - rows[0] + 1 == len(rows)  # which a memory map gives without a copy
    chosen = slice(rows[0], rows[-1] + 1) if is_one_stretch else rows
    return HubArrays(*(getattr(arrays, each.name)[chosen] for each in fields(HubArrays)))


def training_rows(fold: int, record: HubRecord) -> NDArray[np.int64]:
    is_used = np.array(list(record.folds[fold].trains_on)) == "1"
    rows_a_photo = sum(record.summary.counts["train"]) // len(is_used)
    return np.flatnonzero(np.repeat(is_used, rows_a_photo))
