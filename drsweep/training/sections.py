"""Which of a hub's rows hold the same image, so that its frozen features are computed only once.

Under cross-validation a photo has a row in two or three splits. A section is the images that lie in the same
splits, so each split is made of whole sections, and no section holds an image twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from drsweep.pieces import Exchange


class Images(Protocol):
    """Rows of a hub. A photo and a variant together name an image."""

    @property
    def images(self) -> NDArray[np.uint8]: ...
    @property
    def photo(self) -> NDArray[np.str_]: ...
    @property
    def variant(self) -> NDArray[np.str_] | None: ...


class Section(NamedTuple):
    images: NDArray[np.uint8]
    rows: NDArray[np.int64]
    """Those of `images` that belong to it."""


class Located(NamedTuple):
    """Where the features of some rows belong. Without a folder, they stay in this process."""

    sections: dict[int, Section]
    section: NDArray[np.int64]
    """The key of each row's section."""
    place: NDArray[np.int64]
    """Each row's number within its section."""
    folder: Path | None = None
    exchange: Exchange | None = None

    @classmethod
    def alone(cls, images: NDArray[np.uint8]) -> "Located":
        rows = np.arange(len(images))
        return cls({0: Section(images, rows)}, np.zeros_like(rows), rows)


@dataclass(frozen=True)
class FeatureCache:
    """Where runs share the frozen features of one hub's images."""

    folder: Path
    """It belongs to these images alone."""
    splits: Sequence[Images]
    """The whole hub, whatever the fold."""
    exchange: Exchange | None = None
    """The way to other nodes, if there are any."""

    def locate(self, rows: Images) -> Located:
        sections, places = self._layout
        section, place = np.array([places[name] for name in _names(rows)], np.int64).reshape(-1, 2).T
        return Located(sections, section, place, self.folder, self.exchange)

    @cached_property
    def _layout(self) -> tuple[dict[int, Section], dict[tuple[str, str], tuple[int, int]]]:
        """The sections, whose keys have a bit for each of their splits, and each image's key and place."""
        keys: dict[tuple[str, str], int] = defaultdict(int)
        for number, split in enumerate(self.splits):
            for name in _names(split):
                keys[name] |= 1 << number
        sections: dict[int, Section] = {}
        places = {}
        for split in self.splits:
            rows: dict[int, list[int]] = defaultdict(list)
            for row, name in enumerate(_names(split)):
                if name not in places:
                    places[name] = keys[name], len(rows[keys[name]])
                    rows[keys[name]].append(row)
            sections |= {key: Section(split.images, np.array(own)) for key, own in rows.items()}
        return sections, places


def _names(rows: Images) -> Iterator[tuple[str, str]]:
    return zip(
        rows.photo.tolist(), repeat("") if rows.variant is None else rows.variant.tolist(), strict=False
    )
