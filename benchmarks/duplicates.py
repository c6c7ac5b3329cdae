"""How well copies are found on IDRiD, and how the search's time grows.

python -m benchmarks.duplicates DATA_FOLDER
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from drsweep.hub.matching import Marks, find_matches
from drsweep.hub.pixels import Pixels, decode, resized, retina_box, scaled, squared
from drsweep.hub.signatures import DECODE_AT_LEAST, SIGNATURE, correlation, signature

EDITS: dict[str, tuple[Callable[[Pixels], Pixels], int]] = {
    "JPEG quality 50": (lambda photo: photo, 50),
    "half size": (lambda photo: scaled(photo, 536), 85),
    "turned 90°": (lambda photo: np.rot90(photo), 85),
    "cropped, 224 px": (lambda photo: squared(retina_box(photo).cut(photo), 224), 90),
    "squeezed to 224×224": (lambda photo: resized(photo, 224, 224), 75),
    "128 px": (lambda photo: scaled(photo, 128), 75),
}


def signed(content: bytes) -> bytes:
    return signature(decode(content, DECODE_AT_LEAST)[0])


def found_copies(originals: dict[str, Marks], copies: dict[str, Marks]) -> tuple[int, int]:
    """How many copies are found as copies, and how many at least as look-alikes."""
    matches = find_matches(originals | {f"{name}+": marks for name, marks in copies.items()})
    same, alike = ({name for ids in groups for name in ids if f"{name}+" in ids} for groups in matches)
    return len(same), len(same | alike)


def strangers(real: np.ndarray, count: int) -> dict[str, Marks]:
    """Signatures that share anatomy as real ones do: a real pattern, plus twice as much of its own."""
    random = np.random.default_rng(0)
    spread = real["pattern"].std(axis=0)
    rows = real[random.integers(len(real), size=count)]
    for block in np.array_split(rows, count // 5000):
        own = random.standard_normal(block["pattern"].shape, np.float32) * spread
        block["pattern"] = np.clip(block["pattern"] * 0.58 + own * 0.82, -127, 127)
    return {f"stranger {number}": Marks(str(number), row.tobytes()) for number, row in enumerate(rows)}


def main(data: Path) -> None:
    paths = sorted(data.glob("**/1. Original Images/*Set/*.jpg"))
    originals = {str(path): Marks(str(path), signed(path.read_bytes())) for path in paths}
    real = np.frombuffer(b"".join(marks.signature for marks in originals.values()), SIGNATURE)
    patterns = real["pattern"]
    scores = np.concatenate([correlation(patterns[gap:], patterns[:-gap]) for gap in range(1, len(real))])
    print(f"Highest correlations among {len(scores):,} pairs:", np.sort(scores)[::-1][:9].round(2))
    edited: dict[str, dict[str, Marks]] = {name: {} for name in EDITS}
    for path in paths:
        photo = decode(path.read_bytes())[0]
        for name, (edit, quality) in EDITS.items():
            copy = cv2.imencode(".jpg", edit(photo)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            edited[name][str(path)] = Marks(f"copy of {path}", signed(copy.tobytes()))
    for name, copies in edited.items():
        print("{}: {} copies, {} with look-alikes".format(name, *found_copies(originals, copies)))
    for count in (10_000, 100_000, 300_000):
        crowd = originals | strangers(real, count)
        start = time.perf_counter()
        found, _ = found_copies(crowd, edited["squeezed to 224×224"])
        print(f"Among {count:,} others: {time.perf_counter() - start:.1f} s, {found} squeezed copies found")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
