"""The steps that recipes are made of."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

from drsweep.hub.imaging.pixels import Pixels, Surround, retina_box, retina_mask, shrunk, with_bars
from drsweep.options import Component, option, register


@dataclass(frozen=True)
class Frame:
    """A photo on its way through a recipe.

    Example:
        inverted = frame.showing(255 - frame.pixels)
    """

    pixels: Pixels
    scale: float
    """Its size as a fraction of the file's. Steps scale their windows by it, to act as on the full photo."""
    final_size: int

    def showing(self, pixels: Any) -> Self:
        return replace(self, pixels=pixels)

    def odd_window(self, full_size: int, at_least: int) -> int:
        return max(at_least, 2 * int(full_size * self.scale / 2) + 1)


class Step(Component, kind="step"):
    """One step of a recipe, which changes a photo before it is stored and before it is graded.

    Example:
        @register("invert")
        @dataclass(frozen=True)
        class Invert(Step):
            def apply(self, frame):
                return frame.showing(255 - frame.pixels)
    """

    def apply(self, frame: Frame) -> Frame:
        """Return `frame.showing(pixels)`, with H × W × 3 bytes of RGB that depend on the frame alone."""
        raise NotImplementedError


@dataclass(frozen=True)
class RetinaStep(Step):
    """A step that has to find the retina."""

    surround: Surround = option("any", "`black` takes a grey or white surround for part of the retina.")


@register("crop")
@dataclass(frozen=True)
class Crop(RetinaStep):
    """Cut away what lies around the retina."""

    def apply(self, frame: Frame) -> Frame:
        return frame.showing(retina_box(frame.pixels, self.surround).cut(frame.pixels))


@register("shrink")
@dataclass(frozen=True)
class Shrink(Step):
    """Do the later steps on a smaller photo, though never one below the hub's size."""

    longest: int = option(512, "Pixels along the longer side.", ge=16, le=8192)

    def apply(self, frame: Frame) -> Frame:
        pixels = shrunk(frame.pixels, max(self.longest, frame.final_size))
        scale = frame.scale * max(pixels.shape[:2]) / max(frame.pixels.shape[:2])
        return replace(frame, pixels=pixels, scale=scale)


@register("opening")
@dataclass(frozen=True)
class Opening(Step):
    """Morphological opening, which removes small bright specks."""

    kernel: int = option(10, "The square's side, in pixels of the full photo.", ge=1, le=200)

    def apply(self, frame: Frame) -> Frame:
        # On a shrunk photo the side is seldom whole, and 1.5 rounded down would do nothing.
        side, fraction = divmod(max(1.0, self.kernel * frame.scale), 1)
        smaller, larger = (_opened(frame.pixels, int(side) + more) for more in (0, 1))
        return frame.showing(cv2.addWeighted(smaller, 1 - fraction, larger, fraction, 0))


@register("denoise")
@dataclass(frozen=True)
class Denoise(Step):
    """Non-local means."""

    strength: float = option(3.0, "OpenCV's h, for brightness and colour, on the full photo.", gt=0, le=100)
    template: int = option(7, "The patch's side, in pixels of the full photo.", ge=3, le=51)
    search: int = option(21, "The search window's side, in pixels of the full photo.", ge=3, le=101)

    def apply(self, frame: Frame) -> Frame:
        template, search = frame.odd_window(self.template, 3), frame.odd_window(self.search, 3)
        strength = self.strength * frame.scale**0.5  # shrinking has averaged some of the noise away
        bgr = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR)
        smooth = cv2.fastNlMeansDenoisingColored(bgr, None, strength, strength, template, search)
        return frame.showing(cv2.cvtColor(smooth, cv2.COLOR_BGR2RGB))


@register("clahe")
@dataclass(frozen=True)
class Clahe(Step):
    """Contrast-limited adaptive histogram equalisation, on Y of YUV."""

    clip: float = option(2.0, "The contrast limit.", gt=0, le=100)
    tiles: int = option(8, "Tiles along each side.", ge=1, le=64)

    def apply(self, frame: Frame) -> Frame:
        yuv = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2YUV)
        # OpenCV clips and shares out whole counts, which shifts the brightness of small tiles. So a shrunk
        # photo's pixels are repeated until its tiles have nearly as many as the full photo's.
        height, width = yuv.shape[:2]
        repeats = min(4, round(1 / frame.scale))
        brightness = cv2.resize(yuv[..., 0], None, fx=repeats, fy=repeats, interpolation=cv2.INTER_NEAREST)
        equalised = cv2.createCLAHE(self.clip, (self.tiles, self.tiles)).apply(brightness)
        yuv[..., 0] = cv2.resize(equalised, (width, height), interpolation=cv2.INTER_AREA)
        return frame.showing(cv2.cvtColor(yuv, cv2.COLOR_YUV2RGB))


@register("green")
@dataclass(frozen=True)
class Green(Step):
    """The green channel, in all three."""

    def apply(self, frame: Frame) -> Frame:
        return frame.showing(cv2.cvtColor(frame.pixels[..., 1], cv2.COLOR_GRAY2RGB))


@register("even_light")
@dataclass(frozen=True)
class EvenLight(RetinaStep):
    """Correct the illumination: subtract the retina's local mean and add a fixed level."""

    sigma: float = option(0.05, "The blur's σ, as a fraction of the longer side.", gt=0, le=1)
    level: int = option(110, "The brightness that the retina gets.", ge=0, le=255)

    def apply(self, frame: Frame) -> Frame:
        pixels = frame.pixels.astype(np.float32)
        lit = np.dstack([retina_mask(frame.pixels, self.surround).astype(np.float32)] * 3)
        sigma = self.sigma * max(pixels.shape[:2])
        # A mean over lit pixels alone, or the surround would leave a ring inside the rim.
        mean = _wide_blur(pixels * lit, sigma) / np.maximum(_wide_blur(lit, sigma), 1e-3)
        return frame.showing(_as_bytes((pixels - mean + self.level) * lit))


@register("median")
@dataclass(frozen=True)
class Median(Step):
    """A median filter."""

    radius: int = option(1, "Pixels on each side of the centre, at the photo's current size.", ge=1, le=25)

    def apply(self, frame: Frame) -> Frame:
        return frame.showing(cv2.medianBlur(frame.pixels, 2 * self.radius + 1))


@register("graham")
@dataclass(frozen=True)
class Graham(Step):
    """gain × (photo − blur) + 128, and grey outside a circle. It expects a cropped photo."""

    gain: float = option(4.0, "How much the local contrast is raised.", gt=0, le=100)
    sigma: float = option(1 / 30, "The blur's σ, as a fraction of the retina's radius.", gt=0, le=1)
    keep: float = option(0.9, "The circle's radius, as a fraction of the retina's.", gt=0, le=2)

    def apply(self, frame: Frame) -> Frame:
        pixels = frame.pixels.astype(np.float32)
        side = max(pixels.shape[:2])
        contrast = self.gain * (pixels - cv2.GaussianBlur(pixels, (0, 0), self.sigma * side / 2))
        # Made square only now, or a retina that the camera cut off would get a bright band along the cut.
        contrast = with_bars(contrast)
        offsets = np.arange(side) - (side - 1) / 2
        inside = np.hypot(offsets[:, None], offsets) <= self.keep * side / 2
        return frame.showing(_as_bytes(contrast * inside[..., None] + 128))


def _opened(pixels: Pixels, side: int) -> Any:
    square = np.ones((side, side), np.uint8)
    # Mirrored anchors, or an even kernel would move the image by a pixel.
    eroded = cv2.erode(pixels, square, anchor=(side // 2,) * 2)
    return cv2.dilate(eroded, square, anchor=((side - 1) // 2,) * 2)


def _wide_blur(values: Any, sigma: float) -> Any:
    """Apply a Gaussian blur on a smaller copy, as its cost grows with σ."""
    height, width = values.shape[:2]
    step = max(1.0, sigma / 4)
    small_size = (max(1, round(width / step)), max(1, round(height / step)))
    small = cv2.resize(values, small_size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / step), (width, height))


def _as_bytes(values: Any) -> Pixels:
    return np.asarray(np.clip(np.rint(values), 0, 255), np.uint8)
