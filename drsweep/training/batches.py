"""From rows of a split to the inputs of the layers that train."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.training.augment import Augment
from drsweep.training.data import Rows

Feed = Callable[[Rows], Tensor]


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
