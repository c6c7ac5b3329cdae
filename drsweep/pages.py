"""What the audit's, the report's and `explain`'s HTML pages share."""

import base64
import io

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from drsweep.text import printable


def page_environment(package: str) -> jinja2.Environment:
    """Return Jinja for a package's templates, set up so that users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        finalize=lambda value: type(value)(printable(value)) if isinstance(value, str) else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "base64": _base64}
    return environment


def jpeg_url(pixels: NDArray[np.uint8], quality: int) -> str:
    """Return an RGB image as a data URL, which a page shows without a network."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return f"data:image/jpeg;base64,{_base64(file.getvalue())}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
