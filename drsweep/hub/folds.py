"""One fold of a cross-validated hub.

Such a hub stores a photo at most once in each split, with `val` and `test` sorted by fold. A fold is a choice
among those rows, so the folds share one copy of the hub.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from drsweep.hub.load import HubArrays
from drsweep.store.hubs import HubRecord, SplitName, validation_parts


def splits_of_fold(
    fold: int, record: HubRecord, splits: Mapping[SplitName, HubArrays]
) -> dict[SplitName, HubArrays]:
    """Return the fold's validation and test rows, and the training rows that `training_rows` chooses from."""
    folds, rotation = record.folds, record.summary.rotation
    val = _parts_of(
        splits["val"], [each.val_rows for each in folds], validation_parts(fold, len(folds), rotation)
    )
    test = (
        _parts_of(splits["test"], [each.test_rows or 0 for each in folds], [fold])
        if rotation
        else splits["test"]
    )
    return {"train": splits["train"], "val": val, "test": test}


def _parts_of(arrays: HubArrays, sizes: Sequence[int], parts: Sequence[int]) -> HubArrays:
    rows = np.flatnonzero(np.isin(np.repeat(np.arange(len(sizes)), sizes), parts))
    is_one_stretch = rows[-1] - rows[0] + 1 == len(rows)  # which a memory map gives without a copy
    chosen = slice(rows[0], rows[-1] + 1) if is_one_stretch else rows
    return HubArrays(*(getattr(arrays, each.name)[chosen] for each in fields(HubArrays)))


def training_rows(fold: int, record: HubRecord) -> NDArray[np.int64]:
    is_used = np.array(list(record.folds[fold].trains_on)) == "1"
    rows_a_photo = sum(record.summary.counts["train"]) // len(is_used)
    return np.flatnonzero(np.repeat(is_used, rows_a_photo))
