"""Reading a fundus photo, its patient and its eye from a DICOM file."""

import io
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from drsweep.hub.photos import BadPhoto, Side, StoredFile

PREFIX_BYTES = 132
_USUAL_HEADER_BYTES = 2**16
_SIDES: dict[str, Side] = {"L": "left", "R": "right"}
_PLACEHOLDER = re.compile(r"anon(ym[a-z]*)?|unknown|none|removed|de-?identified|n/?a|0*", re.IGNORECASE)


class DicomFile(StoredFile):
    """A file whose header is read for the patient and the eye."""

    __slots__ = ()


class DicomHeader(NamedTuple):
    patient: str = ""
    eye: Side | None = None


def is_dicom(content: bytes) -> bool:
    return content[128:PREFIX_BYTES] == b"DICM"


def read_headers(files: Sequence[DicomFile]) -> list[DicomHeader]:
    """Read the header at the start of each file. A damaged file gives an empty one."""
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(16) as pool:  # on S3 each is a request
        return list(pool.map(_read_header, files))


def _read_header(file: DicomFile) -> DicomHeader:
    count = _USUAL_HEADER_BYTES
    while True:
        start = io.BytesIO(file.store.read_range(file.entry.key, 0, count) if file.entry.size else b"")
        header = _parse_header(start) if is_dicom(start.getvalue()) else DicomHeader()
        if count >= min(file.entry.size, 2**26) or (header is not None and start.tell() < count - 16):
            return header or DicomHeader()
        count *= 32  # some cameras put large private tags before the pixels


def _parse_header(start: io.BytesIO) -> DicomHeader | None:
    from pydicom import dcmread  # slow to import, and seldom needed

    try:
        tags = dcmread(start, stop_before_pixels=True)
        patient = str(tags.get("PatientID") or "").strip()
        side = str(tags.get("ImageLaterality") or tags.get("Laterality") or "").strip().upper()
    except Exception:  # pydicom lets a dozen kinds of error through from a damaged file
        return None
    return DicomHeader("" if _PLACEHOLDER.fullmatch(patient) else patient, _SIDES.get(side))


def open_image(content: bytes, max_megapixels: int) -> Image.Image:
    """Return the file's one frame as 8-bit RGB or grey. Its size is checked before any pixel is decoded."""
    from pydicom import dcmread
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.processing import apply_color_lut

    try:
        with warnings.catch_warnings(action="ignore"):
            tags = dcmread(io.BytesIO(content))
            if int(tags.get("NumberOfFrames") or 1) > 1:
                raise BadPhoto("a DICOM file of several frames, such as an OCT scan")
            if tags.Rows * tags.Columns > max_megapixels * 10**6:
                raise Image.DecompressionBombError
            syntax = tags.file_meta.TransferSyntaxUID
            if not get_decoder(syntax).is_available:
                raise BadPhoto(f"compressed as {syntax.name}: install python-gdcm to read it")
            pixels, bits = tags.pixel_array, tags.BitsStored  # pydicom turns YBR into RGB
            if tags.PhotometricInterpretation == "PALETTE COLOR":
                pixels = apply_color_lut(pixels, tags)
                bits = 8 * pixels.itemsize
            pixels = (pixels.clip(0) >> max(bits - 8, 0)).astype(np.uint8)
            return Image.fromarray(~pixels if tags.PhotometricInterpretation == "MONOCHROME1" else pixels)
    except (BadPhoto, Image.DecompressionBombError, MemoryError):
        raise
    except Exception:  # as above
        raise BadPhoto("truncated or damaged") from None
