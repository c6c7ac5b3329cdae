"""RetinaMNIST. Its licence, CC BY 4.0, lets drsweep download it when it is absent."""

import hashlib
import io
import os
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException

import numpy as np
from PIL import Image

from drsweep.errors import InputError
from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.photos import SPLITS
from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.places import Layout, NotFound
from drsweep.options import register

URL = "https://zenodo.org/records/10519652/files/retinamnist.npz"
MD5 = "bd4c0672f1bba3e3a89f0e4e876791e4"
_FILE = "retinamnist.npz"
_SIZES = {_FILE: 28, **{f"retinamnist_{size}.npz": size for size in (64, 128, 224)}}
_MAX_DOWNLOAD = 16 * 2**20


@dataclass(frozen=True, eq=False)
class ArrayRow:
    pixels: Pixels

    @property
    def stamp(self) -> str:
        return hashlib.sha256(self.pixels.tobytes()).hexdigest()

    def read(self) -> bytes:
        file = io.BytesIO()
        Image.fromarray(self.pixels).save(file, "BMP")  # uncompressed, so the same in every version
        return file.getvalue()


@register("retinamnist")
@dataclass(frozen=True)
class RetinaMnist(Dataset):
    public = True
    where_to_get = f"Get it at {URL}"

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        try:
            place, content = self._nearest_in_size(setting)
        except NotFound as absence:
            if self.path or not setting.may_download:
                raise
            place, content = _FILE, _download(setting, absence)
        try:
            arrays = np.load(io.BytesIO(content))
            for split in filter(self.wants, SPLITS):
                rows = zip(arrays[f"{split}_images"], arrays[f"{split}_labels"].ravel(), strict=True)
                for number, (pixels, grade) in enumerate(rows):
                    name = f"{split}/{number:04}"
                    listing.add(name, str(grade), ArrayRow(pixels), f"{place}, {name}", split=split)
        except (zipfile.BadZipFile, zlib.error, KeyError, IndexError, ValueError, EOFError):
            raise InputError(f"{place}: is damaged, or is not RetinaMNIST. {self.where_to_get}") from None

    def _nearest_in_size(self, setting: Setting) -> tuple[str, bytes]:
        """Return the smallest file that needs no enlarging, or else the largest."""
        tree = setting.places.tree(self.path)
        present = [name for name in _SIZES if any(folder.has(name) for folder in tree)] or [_FILE]
        name = next((name for name in present if _SIZES[name] >= setting.size), present[-1])
        folder = setting.places.search(Layout("retinamnist", name, lambda at: at.has(name)), self.path)
        return str(folder / name), folder.read(name)


def _download(setting: Setting, absence: NotFound) -> bytes:
    url = os.environ.get("DRSWEEP_RETINAMNIST_URL", URL)
    setting.progress.note(f"Downloading RetinaMNIST (3 MB, CC BY 4.0, Yang et al., MedMNIST v2) from {url}")
    try:
        with urllib.request.urlopen(url, timeout=15) as response:
            content: bytes = response.read(_MAX_DOWNLOAD)
    except (OSError, HTTPException, ValueError) as error:
        raise NotFound(f"{absence}, and the download failed ({getattr(error, 'reason', error)})") from None
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != MD5:
        raise NotFound(f"{absence}, and the download does not have the MD5 {MD5}")
    return content
