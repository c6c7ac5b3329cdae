"""From rows of a split to the inputs of the layers that train."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.cache import CacheError, Content, array_chunks, cached_arrays
from drsweep.progress import announce
from drsweep.training.augment import Augment
from drsweep.training.data import Rows

Feed = Callable[[Rows], Tensor]

COMPUTING_FEATURES = "computing frozen features"
MOST_FEATURE_BYTES = 4 << 30
"""Of one split, in all its orientations. Larger features are computed again each epoch."""


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Without making the host wait for a GPU."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def rows_of(array: NDArray[Any], device: torch.device, share: float = 1.0) -> Feed:
    """An array moves to a GPU if it takes under a quarter of the run's `share` of the free memory."""
    array = np.asarray(array)  # a plain view: np.memmap's own indexing is slower
    if device.type != "cuda" or not 0 < array.nbytes < share * torch.cuda.mem_get_info(device)[0] / 4:
        return lambda rows: to_device(array[rows], device)
    resident = torch.empty(array.shape, dtype=torch.from_numpy(array[:0].copy()).dtype, device=device)
    for rows in np.array_split(np.arange(len(array)), 1 + array.nbytes // (64 << 20)):
        resident[to_device(rows, device)] = to_device(array[rows], device)
    return lambda rows: resident[to_device(rows, device)]


def as_input(images_NHWC: Tensor) -> Tensor:
    """What networks take: N×3×H×W in 0 to 1. It stays channels-last, where convolutions are faster."""
    return images_NHWC.permute(0, 3, 1, 2).float().div_(255)


def photo_feed(images: NDArray[np.uint8], augment: Augment, device: torch.device, share: float = 1.0) -> Feed:
    read = rows_of(images, device, share)
    if augment.active:
        return lambda rows: augment.apply(as_input(read(rows)))
    return lambda rows: as_input(read(rows))


def computed_once(
    features: Feed, shape: tuple[int, ...], pass_size: int, file: Path | None
) -> NDArray[np.float32]:
    """A table of all the feed's rows. A file shares it among the node's runs."""
    count = shape[0]
    passes = np.split(np.arange(count), range(pass_size, count, pass_size))
    if file:
        chunks = array_chunks(shape, np.float32, (features(rows).cpu().numpy() for rows in passes))
        content = Content(chunks, 4 * math.prod(shape), COMPUTING_FEATURES, count)
        with suppress(CacheError):  # on a full disk, each run computes its own
            return cached_arrays(file, content)[0]
    table = np.empty(shape, np.float32)
    for rows in passes:
        announce(COMPUTING_FEATURES, int(rows[0]), count)
        table[rows] = features(rows).cpu().numpy()
    announce(COMPUTING_FEATURES, count, count)
    return table


def fit_in_tables(shape: tuple[int, ...], tables: int) -> bool:
    return 4 * tables * math.prod(shape) <= MOST_FEATURE_BYTES


def in_drawn_orientations(tables: Mapping[int, Feed], augment: Augment, device: torch.device) -> Feed:
    """Reads each row from the table of the orientation that `Augment.apply` would have given its photo."""

    def feed(rows: Rows) -> Tensor:
        drawn = augment.draw_orientations(len(rows)).numpy()
        grouped = torch.cat([tables[each](rows[drawn == each]) for each in np.unique(drawn).tolist()])
        return grouped[to_device(drawn.argsort(kind="stable").argsort(), device)]

    return feed
