"""The `cctnet` recipe against the same steps done literally at full size, on one core.

    python -m benchmarks.recipe_speed FOLDER_OF_FULL_SIZE_PHOTOS

Both start from the file's bytes and end at 224 px. The literal recipe is given the crop of `cctnet`.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from drsweep.hub.imaging.pixels import Box, decode, retina_box, squared
from drsweep.hub.recipes import RECIPES, preprocess

SIZE = 224
CROP, SHRINK, OPENING, *REST = RECIPES["cctnet"]
COMPARED = {
    "cctnet": RECIPES["cctnet"],
    "opening before shrink": (CROP, OPENING, SHRINK, *REST),
    "control: the crop alone": RECIPES["crop"],
}


def literal(content: bytes, box: Box) -> np.ndarray:
    photo: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    photo = cv2.morphologyEx(box.cut(photo), cv2.MORPH_OPEN, np.ones((10, 10), np.uint8))
    photo = cv2.fastNlMeansDenoisingColored(photo, None, 3, 3, 7, 21)
    yuv: Any = cv2.cvtColor(photo, cv2.COLOR_BGR2YUV)
    yuv[..., 0] = cv2.createCLAHE(0.5, (8, 8)).apply(yuv[..., 0])
    return squared(np.asarray(cv2.cvtColor(yuv, cv2.COLOR_YUV2RGB), np.uint8), SIZE)


def full_size_box(content: bytes) -> Box:
    pixels, scale = decode(content, at_least=512)
    return Box(*(round(edge / scale) for edge in retina_box(pixels)))


def main(folder: Path) -> None:
    cv2.setNumThreads(1)
    seconds, psnrs = defaultdict(list), defaultdict(list)
    for path in sorted(folder.glob("*.jpg")):
        content = path.read_bytes()
        box = full_size_box(content)
        start = time.perf_counter()
        reference = literal(content, box)
        seconds["literal"].append(time.perf_counter() - start)
        lit = reference.any(axis=(1, 2))  # the black bars above and below would agree for free
        for name, steps in COMPARED.items():
            start = time.perf_counter()
            image = preprocess(content, steps, SIZE)
            seconds[name].append(time.perf_counter() - start)
            psnrs[name].append(cv2.PSNR(reference[lit], image[lit]))
    print(f"literal: {np.mean(seconds['literal']):.1f} s a photo, over {len(seconds['literal'])} photos")
    for name, decibels in psnrs.items():
        ratios = np.divide(seconds["literal"], seconds[name])
        print(
            f"{name}: {np.mean(seconds[name]):.3f} s, {sum(seconds['literal']) / sum(seconds[name]):.0f}× "
            f"({min(ratios):.0f} to {max(ratios):.0f}); "
            f"{np.mean(decibels):.1f} dB ({min(decibels):.1f} to {max(decibels):.1f})"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
