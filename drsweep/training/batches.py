"""From rows of a split to the inputs of the layers that train."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.cache import CacheError, Content, array_chunks, cached_arrays
from drsweep.training.augment import Augment
from drsweep.training.data import Rows

Feed = Callable[[Rows], Tensor]

MOST_FEATURE_BYTES = 4 << 30
"""Of one split. Larger features are computed again each epoch."""


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Without making the host wait for a GPU."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def rows_of(array: NDArray[Any], device: torch.device) -> Feed:
    """An array that takes under a quarter of a GPU's free memory moves there. Any other is read in place."""
    array = np.asarray(array)  # a plain view: np.memmap's own indexing is slower
    if device.type != "cuda" or not 0 < array.nbytes < torch.cuda.mem_get_info(device)[0] / 4:
        return lambda rows: to_device(array[rows], device)
    resident = torch.empty(array.shape, dtype=torch.from_numpy(array[:0].copy()).dtype, device=device)
    for rows in np.array_split(np.arange(len(array)), 1 + array.nbytes // (64 << 20)):
        resident[to_device(rows, device)] = to_device(array[rows], device)
    return lambda rows: resident[to_device(rows, device)]


def as_input(images_NHWC: Tensor) -> Tensor:
    """What networks take: N×3×H×W in 0 to 1. It stays channels-last, where convolutions are faster."""
    return images_NHWC.permute(0, 3, 1, 2).float().div_(255)


def photo_feed(images: NDArray[np.uint8], augment: Augment, device: torch.device) -> Feed:
    read = rows_of(images, device)
    if augment.active:
        return lambda rows: augment.apply(as_input(read(rows)))
    return lambda rows: as_input(read(rows))


def computed_once(
    features: Feed, count: int, pass_size: int, device: torch.device, file: Path | None
) -> Feed:
    """The same feed, from a table of all its rows. A file shares that table among the node's runs."""
    shape = (count, *features(np.arange(1)).shape[1:])
    if (size := 4 * math.prod(shape)) > MOST_FEATURE_BYTES:
        return features
    passes = np.split(np.arange(count), range(pass_size, count, pass_size))
    if file:
        chunks = array_chunks(shape, np.float32, (features(rows).cpu().numpy() for rows in passes))
        content = Content(chunks, size, "computing frozen features", count)
        with suppress(CacheError):  # on a full disk, each run computes its own
            return rows_of(cached_arrays(file, content)[0], device)
    table = np.empty(shape, np.float32)
    for rows in passes:
        table[rows] = features(rows).cpu().numpy()
    return rows_of(table, device)
