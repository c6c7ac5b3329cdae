"""Recovering what a damaged hub still holds, so that it is made again with the same rows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from drsweep.hub import parquet
from drsweep.hub.ledger import Line
from drsweep.hub.photos import SPLITS, Photo
from drsweep.hub.selection import UNDERSAMPLED, Selection
from drsweep.store import MissingKey, Store
from drsweep.store.hubs import HubRecord, Piece, Shard
from drsweep.store.keys import damage_mark_key


def sound_pieces(
    store: Store, record: HubRecord | None, keys: Sequence[str], sizes: Mapping[str, int]
) -> dict[int, Piece]:
    """Return the pieces whose shards are all whole, by number. `sizes` is a listing of the hub's folder."""
    numbers = [number for number, key in enumerate(keys) if key in sizes]
    written = dict(zip(numbers, Piece.find_many(store, [keys[number] for number in numbers]), strict=True))
    shards: dict[int, list[Shard]] = defaultdict(list)
    for shard in record.shards if record else ():
        shards[int(PurePosixPath(shard.key).name.partition("-")[0])].append(shard)
    known = {number: piece.shards for number, piece in written.items() if piece} | shards
    pieces = {}
    for number, each in known.items():
        if all(_is_whole(store, shard, sizes) for shard in each):
            pieces[number] = Piece(shards=tuple(s.model_copy(update={"size": sizes[s.key]}) for s in each))
            if pieces[number] != written.get(number):
                pieces[number].write(store, keys[number])
    return pieces


def _is_whole(store: Store, shard: Shard, sizes: Mapping[str, int]) -> bool:
    if shard.size is None or damage_mark_key(shard.key) in sizes:
        return _content(store, shard) is not None
    return sizes.get(shard.key) == shard.size


def _content(store: Store, shard: Shard) -> bytes | None:
    try:
        content = store.read(shard.key)
    except MissingKey:
        return None
    return content if hashlib.sha256(content).hexdigest() == shard.sha256 else None


def ledger_from_shards(
    store: Store, record: HubRecord, photos: Sequence[Photo], fresh: Selection
) -> list[Line] | None:
    """Return the split as the hub's rows show it, or None if they are damaged too or are of other photos.

    The rows do not say why a photo is absent, so those reasons come from a fresh selection.
    """
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    groups: dict[str, str] = {}
    in_folds: list[str] = []
    sorted_by_fold = "test" if record.summary.rotation else "val"
    for shard in record.shards:
        if (content := _content(store, shard)) is None:
            return None
        table = parquet.decode(content).select(["photo", "patient"]).to_pydict()
        groups.update(zip(table["photo"], table["patient"], strict=True))
        in_folds += table["photo"] if shard.split == sorted_by_fold else []
        for name in table["photo"]:
            rows[name][shard.split] += 1
    if not groups.keys() <= {photo.id for photo in photos}:
        return None
    in_order = (
        number for number, fold in enumerate(record.folds) for _ in range(fold.test_rows or fold.val_rows)
    )
    folds, sizes = dict(zip(in_folds, in_order, strict=False)), Counter(groups.values())
    reasons = {item.id: item.reason for item in fresh.rejected}
    otherwise = UNDERSAMPLED if record.spec["balance"] else "copy"
    lines = []
    for photo in photos:
        if (group := groups.get(photo.id)) is None:
            reason = reasons.get(photo.id, otherwise)
            lines.append(Line(photo.id, reason=reason, split_group=fresh.split_groups.get(photo.id)))
        else:
            is_alone = group == photo.id and sizes[group] == 1  # a row repeats its id for an unknown patient
            counts = tuple(rows[photo.id][split] for split in SPLITS)
            lines.append(
                Line(photo.id, rows=counts, fold=folds.get(photo.id), split_group=None if is_alone else group)
            )
    return lines
