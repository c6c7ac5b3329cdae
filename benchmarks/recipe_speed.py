"""The `cctnet` recipe against the same steps done literally at full size, on one core.

    python benchmarks/recipe_speed.py FOLDER_OF_FULL_SIZE_PHOTOS

Both start from the file's bytes and end at 224 px. For the PSNR, the literal recipe is given drsweep's crop.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from drsweep.hub.pixels import Box, decode, retina_box, squared
from drsweep.hub.recipes import RECIPES, preprocess

SIZE = 224


def literal(content: bytes, box: Box) -> np.ndarray:
    photo = box.cut(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    photo = cv2.morphologyEx(photo, cv2.MORPH_OPEN, np.ones((10, 10), np.uint8))
    photo = cv2.fastNlMeansDenoisingColored(photo, None, 3, 3, 7, 21)
    yuv = cv2.cvtColor(photo, cv2.COLOR_BGR2YUV)
    yuv[..., 0] = cv2.createCLAHE(0.5, (8, 8)).apply(yuv[..., 0])
    return squared(cv2.cvtColor(yuv, cv2.COLOR_YUV2RGB), SIZE)


def full_size_box(content: bytes) -> Box:
    pixels, scale = decode(content, at_least=512)
    return Box(*(round(edge / scale) for edge in retina_box(pixels)))


def main(folder: Path) -> None:
    cv2.setNumThreads(1)
    slow_times, fast_times, psnrs, controls = [], [], [], []
    for path in sorted(folder.glob("*.jpg")):
        content = path.read_bytes()
        box = full_size_box(content)
        start = time.perf_counter()
        reference = literal(content, box)
        middle = time.perf_counter()
        image = preprocess(content, RECIPES["cctnet"], SIZE)
        slow_times.append(middle - start)
        fast_times.append(time.perf_counter() - middle)
        lit = reference.any(axis=(1, 2))  # the black bars above and below would agree for free
        psnrs.append(cv2.PSNR(reference[lit], image[lit]))
        controls.append(cv2.PSNR(reference[lit], preprocess(content, RECIPES["crop"], SIZE)[lit]))
        print(
            f"{path.name}: literal {slow_times[-1]:.1f} s, drsweep {fast_times[-1]:.3f} s, {psnrs[-1]:.1f} dB"
        )
    ratios = np.divide(slow_times, fast_times)
    print(
        f"{sum(slow_times) / sum(fast_times):.0f}× as fast ({min(ratios):.0f} to {max(ratios):.0f} by photo)"
    )
    print(f"PSNR {min(psnrs):.1f} to {max(psnrs):.1f} dB, mean {np.mean(psnrs):.1f}")
    print(f"Control, the crop with no other step: {min(controls):.1f} to {max(controls):.1f} dB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
