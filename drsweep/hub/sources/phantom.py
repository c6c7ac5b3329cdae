"""Synthetic fundus-like photos, for trying drsweep without a download. They say nothing about real eyes."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.photos import Photo, Side
from drsweep.hub.sources.base import Listing, Setting, Source
from drsweep.options import option, register

_SUBPIXEL_BITS = 4
_SIDES: tuple[Side, Side] = ("left", "right")


@register("phantom")
@dataclass(frozen=True)
class Phantom(Source):
    patients: int = option(600, "Each has two eyes.", ge=1, le=500_000)
    seed: int = option(0, "Another seed gives other patients.", ge=0)
    photo_size: int = option(96, "The height of the drawn photos.", ge=48, le=2048)
    even: bool = option(False, "As many photos of each class. Default: milder grades are commoner.")

    synthetic = True
    public = True

    @property
    def cohort_name(self) -> str:
        return super().cohort_name + (f"-{self.seed}" if self.seed and not self.cohort else "")

    def read(self, setting: Setting) -> Listing:
        classes = setting.classes
        listing = self.listing(setting)
        for patient, labels in enumerate(self._labels(len(classes), classes.graded)):
            for side, label in zip(_SIDES, labels, strict=True):
                is_graded = label < classes.graded
                severity = label / (classes.graded - 1) if is_graded else 0.0
                haze = 0.0 if is_graded else (label - classes.graded + 1) / (len(classes) - classes.graded)
                eye = Eye(self.seed, patient, side == "right", severity, haze, self.photo_size)
                name, person = f"{patient:06}_{side}", f"{patient:06}"
                known = f"{self.cohort_name}/{person}"
                listing.photos.append(
                    Photo(
                        f"{self.title}/{name}", label, eye, known, eye=side, own_id=name, own_patient=person
                    )
                )
        return listing

    def _labels(self, count: int, graded: int) -> list[tuple[int, int]]:
        if self.even:
            return [(patient % count,) * 2 for patient in range(self.patients)]
        weights = 1 / (2 + np.arange(count))
        draws = np.random.default_rng(self.seed).random((self.patients, 2))
        left = np.searchsorted(np.cumsum(weights / weights.sum())[:-1], draws[:, 0])
        step = (draws[:, 1] > 0.88).astype(int) - (draws[:, 1] < 0.12)  # fellow eyes mostly agree
        right = np.where(left < graded, np.clip(left + step, 0, max(graded - 1, 0)), left)
        return list(zip(left.tolist(), right.tolist(), strict=True))


@dataclass(frozen=True, slots=True)
class Eye:
    seed: int
    patient: int
    right: bool
    severity: float
    """From 0 to 1. Lesions grow in number and size with it."""
    haze: float
    """From 0 to 1. It tells apart the classes that are not grades."""
    size: int

    @property
    def stamp(self) -> str:
        return f"{self!r} {Phantom.version}"

    def read(self) -> bytes:
        return cv2.imencode(".jpg", self.draw()[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()

    def draw(self) -> Pixels:
        pigment = np.random.default_rng([self.seed, self.patient]).uniform([150, 70, 25], [205, 105, 55])
        random = np.random.default_rng([self.seed, self.patient, 1 + self.right])
        canvas = _Canvas(self.size, pigment)
        disc = complex(0.5 if self.right else -0.5, 0) + complex(*random.normal(0, 0.06, 2))
        canvas.spot(disc * -0.2, 0.13, pigment * 0.82)
        canvas.spot(disc, random.uniform(0.11, 0.15), (245, 195, 135))
        _draw_vessels(canvas, disc, pigment * (0.68, 0.5, 0.6), random)
        _draw_lesions(canvas, self.severity, pigment, random)
        return _photograph(canvas.pixels, self.haze, random)


class _Canvas:
    """Points are complex numbers, and the retina is the unit circle."""

    def __init__(self, size: int, colour: Any) -> None:
        self.pixels = np.full((size, size, 3), colour, np.uint8)
        self._radius = size / 2

    def spot(self, centre: complex, radius: float, colour: Any) -> None:
        fixed_radius = round(radius * self._radius * 2**_SUBPIXEL_BITS)
        centre_xy = self._fixed(np.array([centre]))[0].tolist()
        cv2.circle(self.pixels, centre_xy, fixed_radius, tuple(colour), -1, cv2.LINE_AA, _SUBPIXEL_BITS)

    def line(self, points: Any, width: float, colour: Any) -> None:
        thickness = max(1, round(width * self._radius))
        path = [self._fixed(points)]
        cv2.polylines(self.pixels, path, False, tuple(colour), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _fixed(self, points: Any) -> Any:
        xy = np.stack([points.real, points.imag], axis=1)
        return ((xy + 1) * self._radius * 2**_SUBPIXEL_BITS).astype(np.int32)


def _draw_vessels(canvas: _Canvas, disc: complex, colour: Any, random: np.random.Generator) -> None:
    def walk(start: complex, heading: float, steps: int) -> Any:
        headings = heading + np.cumsum(random.normal(random.normal(0, 0.08), 0.22, steps))
        return start + np.concatenate([[0], np.cumsum(0.1 * np.exp(1j * headings))])

    for heading in np.linspace(0, 2 * np.pi, 6, endpoint=False) + random.uniform(0, 1, 6):
        trunk = walk(disc, heading, 14)
        canvas.line(trunk, 0.025, colour)
        canvas.line(walk(trunk[random.integers(3, 9)], heading + random.normal(0, 1), 6), 0.012, colour)


def _draw_lesions(canvas: _Canvas, severity: float, pigment: Any, random: np.random.Generator) -> None:
    burden = max(0.0, severity + random.normal(0, 0.07))  # so that neighbouring grades overlap
    for mean_count, colour in (
        (16 * burden, pigment * (0.5, 0.25, 0.4)),
        (14 * burden**1.5, (250, 230, 120)),
    ):
        for _ in range(random.poisson(0.3 + mean_count)):
            centre = 0.85 * np.sqrt(random.random()) * np.exp(2j * np.pi * random.random())
            canvas.spot(centre, random.uniform(0.025, 0.05 + 0.06 * burden), colour)


def _photograph(retina: Pixels, haze: float, random: np.random.Generator) -> Pixels:
    """As a camera would show it: unevenly lit, noisy, and in a black frame that is wider than high."""
    size = len(retina)
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    x, y = axis[None, :], axis[:, None]
    tilt_x, tilt_y = random.normal(0, 0.1, 2).tolist()
    light = random.uniform(0.8, 1.1) * (1 - 0.3 * (x * x + y * y) + tilt_x * x + tilt_y * y)
    sharp = cv2.GaussianBlur(retina, (0, 0), size * (0.005 + 0.008 * haze)).astype(np.float32)
    veiled = sharp * (1 - 0.6 * haze) + 0.6 * haze * 170
    lit = veiled * light[..., None] + 2 * random.standard_normal((size, size, 1), np.float32)
    photo = np.clip(lit * (x * x + y * y <= 1)[..., None], 0, 255).astype(np.uint8)
    return np.pad(photo, ((0, 0), (size // 8, size // 8), (0, 0)))
