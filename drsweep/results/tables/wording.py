"""Numbers and names as tables for reading show them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from drsweep.classes import Classes
from drsweep.metrics import operating_point_of
from drsweep.results.leaderboard.board import Table
from drsweep.results.leaderboard.entries import Split
from drsweep.store.hubs import HubSummary
from drsweep.text import with_and

if TYPE_CHECKING:
    from drsweep.results.stats.bootstrap import Estimate

MISSING = "n/a"
SPLIT_NAMES: dict[Split, str] = {"val": "validation", "test": "test"}

_ACRONYMS = {"qwk", "auc", "f1", "fpr", "fnr", "fdr", "npv", "mcc", "ece"}


def metric_name(metric: str) -> str:
    if metric == "multiply_adds":
        return "multiply-adds"
    if point := operating_point_of(metric):
        rate = f"{point.rate} reached" if metric == point.own_metric else metric.split("_")[1]
        return f"{rate} at {point.percent}% {point.rate}"
    metric = metric.replace("brier", "Brier")
    return " ".join(word.upper() if word in _ACRONYMS else word for word in metric.split("_"))


def classes_text(names: Sequence[str]) -> str:
    """Quote the names of classes, as one such as `none` would read as a word of the sentence."""
    return with_and([f"“{name}”" for name in names])


def referable_text(classes: Classes) -> str:
    """Return such as `referable disease (“moderate” or worse)`."""
    mildest = classes.referable_from or 0
    return f"referable disease (“{classes.names[mildest]}”{' or worse' * (mildest < classes.graded - 1)})"


def score_text(mean: float | None, spread: float | None = None) -> str:
    if mean is None:
        return MISSING
    return f"{mean:z.3f}" if spread is None else f"{mean:z.3f} ± {spread:.3f}"


def interval_text(estimate: Estimate) -> str:
    return f"{estimate.value:+z.3f} [{estimate.low:+z.3f}, {estimate.high:+z.3f}]"


def bounds_text(estimate: Estimate | None) -> str:
    return f"[{estimate.low:z.3f}, {estimate.high:z.3f}]" if estimate else ""


def score_with_interval(score: float | None, estimate: Estimate | None) -> str:
    return f"{score_text(score)} {bounds_text(estimate)}".rstrip()


def p_text(p: float) -> str:
    # Rounding must not carry a p-value up to the level that it is below.
    return "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def magnitude_text(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:,.2f} {unit}"
    return str(count)


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def hub_text(hub: HubSummary) -> str:
    remarks = [hub.fingerprint[:8]]
    if hub.synthetic:
        remarks.append("synthetic photos")
    if hub.leaky:
        remarks.append("leaky: protocol: paper")
    return f"{hub.name} ({', '.join(remarks)})"


def origin(table: Table) -> str:
    return f"{', '.join(table.sweeps)} on hub {', '.join(hub_text(hub.summary) for hub in table.hubs)}"
