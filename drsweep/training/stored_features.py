"""A frozen front's features, computed once for each image and orientation, and then read by row."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.digest import digest
from drsweep.pieces import FeatureTable, filled
from drsweep.training.augment import oriented
from drsweep.training.batches import Feed, as_input, rows_of, to_device
from drsweep.training.data import Rows
from drsweep.training.frozen import FixedFront
from drsweep.training.inference import Runtime
from drsweep.training.sections import Located, Section

OrientedFeed = Callable[[Rows, Rows | int], Tensor]
"""From rows, and one orientation for all or one for each, to their features."""

MOST_FEATURE_BYTES = 4 << 30
"""Of one split, in all its orientations. Larger features are computed again each time."""
_PIXELS_IN_A_PASS = 1 << 19
_FEWEST_PASSES_IN_A_PIECE = 4
_MOST_PIECES = 256
_ORIENTATIONS = 8


def stored_features(
    front: FixedFront, runtime: Runtime, located: Located, wanted: Rows, orientations: Sequence[int]
) -> OrientedFeed | None:
    """Return a reader of the `wanted` rows' features, or None if they are too large to keep."""
    if not 0 < 4 * len(orientations) * len(wanted) * math.prod(front.shape) <= MOST_FEATURE_BYTES:
        return None
    sections, section, place, folder, exchange = located
    tables = {
        key * _ORIENTATIONS + orientation: _table(
            front, runtime, key, sections[key], orientation, place[wanted][section[wanted] == key]
        )
        for key in np.unique(section[wanted]).tolist()
        for orientation in orientations
    }
    arrays = filled([*tables.values()], folder, exchange)
    feeds = {
        number: _feed(array, table.wanted, runtime)
        for (number, table), array in zip(tables.items(), arrays, strict=True)
    }
    if len(feeds) == 1:
        (only,) = feeds.values()
        return lambda rows, _: only(place[rows])

    def read(rows: Rows, orientation: Rows | int) -> Tensor:
        numbers = section[rows] * _ORIENTATIONS + orientation
        grouped = torch.cat(
            [feeds[each](place[rows[numbers == each]]) for each in np.unique(numbers).tolist()]
        )
        return grouped[to_device(numbers.argsort(kind="stable").argsort(), runtime.device)]

    return read


def _table(
    front: FixedFront, runtime: Runtime, key: int, section: Section, orientation: int, wanted: Rows
) -> FeatureTable:
    # Rounding may depend on which images share a pass, so that goes by the hub alone, and not by the run.
    count, side = len(section.rows), section.images.shape[1]
    pass_size = max(1, _PIXELS_IN_A_PASS // side**2)
    piece_rows = pass_size * max(_FEWEST_PASSES_IN_A_PIECE, math.ceil(count / pass_size / _MOST_PIECES))
    name = digest([front.key, key, count, side, orientation, pass_size, piece_rows])
    compute = partial(_features, front, runtime, section, orientation, pass_size)
    return FeatureTable(name, (count, *front.shape), piece_rows, compute, wanted)


def _features(
    front: FixedFront, runtime: Runtime, section: Section, orientation: int, pass_size: int, places: range
) -> Iterator[NDArray[np.float32]]:
    for start in places[::pass_size]:
        images = np.asarray(section.images)[section.rows[start : start + pass_size]]
        photos = oriented(as_input(to_device(images, runtime.device)), orientation)
        yield runtime.infer(front.front, photos.contiguous(memory_format=torch.channels_last)).cpu().numpy()


def _feed(array: NDArray[np.float32], wanted: Rows, runtime: Runtime) -> Feed:
    """A GPU gets only the stretch of the table that is wanted, such as one fold's."""
    first = int(wanted.min())
    read = rows_of(array[first : wanted.max() + 1], runtime.device, runtime.share)
    return lambda places: read(places - first)
