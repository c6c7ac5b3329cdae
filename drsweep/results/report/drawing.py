"""What the report's figures share: their look, and how they get into the page or a file."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drsweep.text import one_line

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED = COLOURS[:2]
GREY = "#9aa3ad"

_WIDTH, _HALF_HEIGHT = 10.0, 4.4
# No date and no version, so that the same records give the same file.
_LEFT_OUT = {"svg": ["Creator", "Date", "Format", "Type"], "pdf": ["Creator", "CreationDate", "Producer"]}

FigureFormat = Literal["svg", "pdf"]
FIGURE_FORMATS: tuple[FigureFormat, ...] = ("pdf", "svg")


@dataclass(frozen=True)
class Picture:
    figure: Figure
    title: str
    caption: str

    @property
    def is_wide(self) -> bool:
        return self.figure.get_figwidth() == _WIDTH

    def encoded(self, format: FigureFormat) -> bytes:
        buffer = io.BytesIO()
        with style():
            self.figure.savefig(buffer, format=format, metadata=dict.fromkeys(_LEFT_OUT[format]))
        return buffer.getvalue()


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # not the user's matplotlibrc
        matplotlib.rc("text", parse_math=False)  # a label with $ in it stays text
        matplotlib.rc("svg", fonttype="none", hashsalt="drsweep")
        matplotlib.rc("pdf", fonttype=42)  # publishers refuse the default, Type 3
        matplotlib.rc("font", size=10, family="sans-serif")
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("legend", frameon=False, fontsize=9)
        # A browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def wide_figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def half_figure() -> tuple[Figure, Axes]:
    """Return a figure of which two fit side by side, or one in a paper's column."""
    figure = Figure(figsize=(_WIDTH / 2, _HALF_HEIGHT), layout="constrained")
    return figure, figure.subplots()


def short(label: str, width: int = 56) -> str:
    """Return a label cut to fit a figure. The tables hold the whole of it."""
    label = one_line(label)
    label = label if len(label) <= width else label[: width - 1] + "…"
    return f" {label}" if label.startswith("_") else label  # which a legend would hide
