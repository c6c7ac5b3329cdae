"""From a file's bytes to RGB pixels, and the geometry that recipes and signatures share."""

import io
import warnings
from typing import Literal, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from drsweep.allocator import reuse_freed_memory
from drsweep.hub.imaging import dicom
from drsweep.hub.imaging.surround import (
    Mask,
    brightness,
    has_dark_corners,
    mask_inside_surrounds,
    mask_on_black,
)
from drsweep.hub.photos import BadPhoto

Pixels = NDArray[np.uint8]
Surround = Literal["any", "black"]
Number = TypeVar("Number", bound=np.generic)

MAX_MEGAPIXELS = 120
_MIN_SIDE = 8
_BLACK = 10  # JPEG noise and sensor glow stay below this
_MASK_SIDE = 256


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


def decode(content: bytes, at_least: int | None = None) -> tuple[Pixels, float]:
    """Return upright 8-bit RGB, and its size as a fraction of the file's own.

    A JPEG is decoded at a half, a quarter or an eighth if both its sides then keep `at_least` pixels.
    """
    if not content:
        raise BadPhoto("empty file")
    reuse_freed_memory()  # or a fifth of the work on each photo is page faults
    too_large = BadPhoto(f"too large: above the limit of {MAX_MEGAPIXELS} megapixels")
    try:
        # Pillow and not OpenCV, which fills a truncated JPEG with grey and reports success.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            if dicom.is_dicom(content):
                image = dicom.open_image(content, MAX_MEGAPIXELS)
            else:
                image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF", "BMP"))
        full_side = max(image.size)
        if image.width * image.height > MAX_MEGAPIXELS * 10**6:
            raise too_large
        if min(image.size) < _MIN_SIDE:
            raise BadPhoto(f"too small: {image.width}×{image.height} pixels")
        if at_least is not None:
            image.draft("RGB", (at_least, at_least))
        _turn_upright(image)
        pixels = _as_rgb(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadPhoto("not a JPEG, PNG, TIFF, BMP or DICOM image") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError):
        raise BadPhoto("truncated or damaged") from None
    return pixels, max(pixels.shape[:2]) / full_side


def _turn_upright(image: Image.Image) -> None:
    # Pillow writes the other tags back, and fails on one that a camera gave the wrong type.
    exif = image.getexif()
    for tag in set(exif) - {ExifTags.Base.Orientation}:
        del exif[tag]
    ImageOps.exif_transpose(image, in_place=True)


def _as_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def check_not_black(pixels: Pixels) -> None:
    if np.mean(brightness(pixels[::8, ::8]) > 4 * _BLACK) > 0.25:  # which spares most photos the scaling
        return
    # Some cameras burn a date or a name into a corner of an otherwise black frame.
    if np.mean(brightness(shrunk(pixels, _MASK_SIDE)) > _BLACK) < 0.02:
        raise BadPhoto("all black")


def retina_box(pixels: Pixels, surround: Surround = "any") -> Box:
    height, width = pixels.shape[:2]
    mask = _small_mask(pixels, surround)
    x, y, w, h = cv2.boundingRect(mask)
    across, down = width / mask.shape[1], height / mask.shape[0]
    return Box(round(x * across), round(y * down), round((x + w) * across), round((y + h) * down))


def retina_mask(pixels: Pixels, surround: Surround = "any") -> Mask:
    return resized(_small_mask(pixels, surround), pixels.shape[1], pixels.shape[0])


def _small_mask(pixels: Pixels, surround: Surround) -> Mask:
    small = shrunk(pixels, 2 * _MASK_SIDE)
    mask = None if surround == "black" or has_dark_corners(small) else mask_inside_surrounds(small)
    return mask_on_black(small) if mask is None else mask


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width * height < pixels.shape[0] * pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def scaled(pixels: Pixels, longest: int) -> Pixels:
    height, width = pixels.shape[:2]
    factor = longest / max(height, width)
    return resized(pixels, max(1, round(width * factor)), max(1, round(height * factor)))


def shrunk(pixels: Pixels, longest: int) -> Pixels:
    return scaled(pixels, min(longest, max(pixels.shape[:2])))


def squared(pixels: Pixels, side: int) -> Pixels:
    """Scale to fit a square, keeping the aspect ratio, with black on either side."""
    # The bars go on before the last scaling, or rounding the shorter side would stretch a small image.
    return resized(with_bars(shrunk(pixels, 4 * side)), side, side)


def with_bars(values: NDArray[Number]) -> NDArray[Number]:
    """Pad with zeros to a square."""
    side = max(values.shape[:2])
    margins = [((side - length) // 2, (side - length + 1) // 2) for length in values.shape[:2]]
    return np.pad(values, [*margins, (0, 0)])
