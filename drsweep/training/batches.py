"""From rows of a split to the inputs of the layers that train."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from drsweep.training.augment import Augment
from drsweep.training.data import Rows

Feed = Callable[[Rows], Tensor]
Table = NDArray[np.float32]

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

    def tabulate() -> Table | None:
        shape = features(np.arange(1)).shape[1:]
        if 4 * count * shape.numel() > MOST_FEATURE_BYTES:
            return None
        table = np.empty((count, *shape), np.float32)
        for rows in np.split(np.arange(count), range(pass_size, count, pass_size)):
            table[rows] = features(rows).cpu().numpy()
        return table

    table = _shared(file, tabulate) if file else tabulate()
    return features if table is None else rows_of(table, device)


def _shared(file: Path, tabulate: Callable[[], Table | None]) -> Table | None:
    checksum = file.with_suffix(".crc")
    with FileLock(file.with_suffix(".lock")):
        with suppress(OSError, ValueError, EOFError):  # absent or damaged: compute it again
            stored: Table = np.load(file, mmap_mode="r")
            if zlib.crc32(stored.data) == int(checksum.read_text()):
                return stored
        if (table := tabulate()) is not None:
            with suppress(OSError):  # on a full disk, each run computes its own
                file.unlink(missing_ok=True)  # other runs may have it mapped
                np.save(file, table)
                checksum.write_text(str(zlib.crc32(table.data)))
        return table
