"""The looks in which people have fundus photos, and the edits that make copies of them."""

from collections.abc import Callable

import cv2
import numpy as np

from drsweep.hub.imaging.pixels import Pixels, scaled


def graham(photo: Pixels) -> Pixels:
    """As in the filtered repacks of APTOS: at 224 px, with a blur of 10 px and no mask."""
    small = scaled(photo, 224)
    return np.asarray(cv2.addWeighted(small, 4, cv2.GaussianBlur(small, (0, 0), 10), -4, 128), np.uint8)


def white_surround(photo: Pixels) -> Pixels:
    dark = np.maximum(np.maximum(photo[..., 0], photo[..., 1]), photo[..., 2]) < 12
    return np.where(dark[..., None], np.uint8(255), photo)


def white_margin(photo: Pixels) -> Pixels:
    margin = len(photo) // 8
    return np.pad(photo, ((margin, margin), (margin, margin), (0, 0)), constant_values=255)


LOOKS: dict[str, Callable[[Pixels], Pixels]] = {
    "plain": lambda photo: photo,
    "Graham's filter": graham,
    "white surround": white_surround,
    "white margin": white_margin,
}


def turned(photo: Pixels, degrees: float, zoom: float = 1.0) -> Pixels:
    """About the centre and in the same frame, with black where the photo does not reach."""
    height, width = photo.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    return np.asarray(cv2.warpAffine(photo, matrix, (width, height)), np.uint8)


def recoloured(photo: Pixels, random: np.random.Generator) -> Pixels:
    """With a gamma of 0.8 to 1.25, and a gain of 0.8 to 1.2 for each channel."""
    curves = np.linspace(0, 1, 256)[:, None] ** random.uniform(0.8, 1.25) * random.uniform(0.8, 1.2, 3)
    table = np.clip(255 * curves, 0, 255).astype(np.uint8)[None]
    return np.asarray(cv2.LUT(np.ascontiguousarray(photo), table), np.uint8)


def saved(photo: Pixels, quality: int = 85) -> bytes:
    return cv2.imencode(".jpg", photo[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
