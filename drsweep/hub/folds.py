"""One fold of a cross-validated hub.

Such a hub stores each photo outside the test split once in `val`, sorted by fold, and with its variants
once in `train`. A fold is a stretch of the first and a choice among the second, so nothing is copied.
"""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from drsweep.hub.load import HubArrays
from drsweep.store.hubs import HubRecord, SplitName


def with_validation_of(
    fold: int, record: HubRecord, splits: Mapping[SplitName, HubArrays]
) -> dict[SplitName, HubArrays]:
    start = sum(earlier.val_rows for earlier in record.folds[:fold])
    rows = slice(start, start + record.folds[fold].val_rows)
    return {
        **splits,
        "val": HubArrays(*(getattr(splits["val"], each.name)[rows] for each in fields(HubArrays))),
    }


def training_rows(fold: int, record: HubRecord) -> NDArray[np.int64]:
    is_used = np.array(list(record.folds[fold].trains_on)) == "1"
    rows_a_photo = sum(record.summary.counts["train"]) // len(is_used)
    return np.flatnonzero(np.repeat(is_used, rows_a_photo))
