"""What the report's figures share: their look, and how they get into the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

from drsweep.text import one_line

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED = COLOURS[:2]
GREY = "#9aa3ad"
WIDTH = 10.0


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str
    """A data URI."""


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # not the user's matplotlibrc
        matplotlib.rc("text", parse_math=False)  # a label with $ in it stays text
        matplotlib.rc("svg", fonttype="none", hashsalt="drsweep")
        matplotlib.rc("font", size=10, family="sans-serif")
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("legend", frameon=False, fontsize=9)
        warnings.filterwarnings(
            "ignore", "Glyph .* missing"
        )  # the browser draws the text, with its own fonts
        yield


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def picture(figure: Figure, title: str, caption: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Picture(
        title, caption, f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    )


def short(label: str, width: int = 56) -> str:
    """The tables hold the whole label."""
    label = one_line(label)
    return label if len(label) <= width else label[: width - 1] + "…"
