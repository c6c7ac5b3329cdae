"""A picture of a few photos before and after each step of the recipe, and in each variant."""

from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np

from drsweep.hub.build.shards import read_unchanged
from drsweep.hub.imaging.augment import ORIGINAL, variants_of
from drsweep.hub.imaging.pixels import Pixels, squared
from drsweep.hub.photos import Photo
from drsweep.hub.recipes import stages
from drsweep.hub.selection import Member
from drsweep.hub.spec import HubSpec
from drsweep.store import Store
from drsweep.store.keys import contact_sheet_key

_SAMPLES = 5
_TILE = 160
_CAPTION = 20
_TILES_ACROSS = 7
_PAPER = 40


def samples_of(members: Sequence[Member]) -> list[Photo]:
    """Training photos of as many sources and classes as will fit."""
    kinds: dict[tuple[str, int], Photo] = {}
    for photo, rows, *_ in members:
        if any(split == "train" for _, split in rows):
            kinds.setdefault((photo.source, photo.label), photo)
    chosen: list[Photo] = []
    while kinds and len(chosen) < _SAMPLES:
        kind = min(kinds, key=lambda k: sum((p.source == k[0]) + (p.label == k[1]) for p in chosen))
        chosen.append(kinds.pop(kind))
    return chosen


def write_contact_sheet(
    store: Store, fingerprint: str, spec: HubSpec, samples: Sequence[tuple[Photo, str]]
) -> None:
    sheet = np.vstack([_panel(spec, photo, sha256) for photo, sha256 in samples])
    store.write(contact_sheet_key(fingerprint), cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def _panel(spec: HubSpec, photo: Photo, sha256: str) -> Pixels:
    steps = list(stages(read_unchanged(photo, sha256), spec.steps, spec.size))
    stored = variants_of(steps[-1], (ORIGINAL, *spec.variants), spec.size, seed=sha256)
    captions = ["photo", *(step.name for step in spec.steps), f"stored, {spec.size} px", *spec.variants]
    tiles = [_tile(pixels, caption) for pixels, caption in zip([*steps, *stored], captions, strict=True)]
    across = min(_TILES_ACROSS, len(tiles))
    lines = zip_longest(*[iter(tiles)] * across, fillvalue=np.full_like(tiles[0], _PAPER))
    grid = np.vstack([np.hstack(line) for line in lines])
    synthetic = any(source.synthetic and source.title == photo.source for source in spec.sources)
    title = f"{photo.id}: {spec.classes.names[photo.label]}{' (synthetic)' * synthetic}"
    return np.vstack([_caption(title, grid.shape[1], paper=90), grid])


def _tile(pixels: Pixels, caption: str) -> Pixels:
    framed = np.pad(squared(pixels, _TILE), ((2, 0), (2, 2), (0, 0)), constant_values=_PAPER)
    return np.vstack([framed, _caption(caption, framed.shape[1], _PAPER)])


def _caption(text: str, width: int, paper: int) -> Pixels:
    strip = np.full((_CAPTION, width, 3), paper, np.uint8)
    cv2.putText(strip, text, (4, _CAPTION - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA)
    return strip
