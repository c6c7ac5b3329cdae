"""The flow of a hub's photos, from those that its sources list to those that were tested."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes

from drsweep.hub.ledger import count_left_out, find_ledger
from drsweep.redact import reason_without_paths
from drsweep.results.report.drawing import GREY, Picture, short, wide_figure
from drsweep.store import Store
from drsweep.store.hubs import HubSummary, SplitName
from drsweep.text import counted, listed

_LINE_INCHES = 0.2
_REASONS_DRAWN = 20


class FlowPart(NamedTuple):
    name: str
    photos: int
    patients: int | None
    """None unless the patient of every photo is known."""
    rows: int
    """With the stored variants."""


@dataclass(frozen=True)
class PhotoFlow:
    left_out: dict[str, int]
    """By reason, commonest first."""
    kept: int
    without_patient: int
    parts: list[FlowPart]

    @property
    def listed(self) -> int:
        return self.kept + sum(self.left_out.values())


def photo_flow(store: Store, hub: HubSummary) -> PhotoFlow | None:
    """Count the lines of the hub's ledger, or return None if the store has lost it."""
    if (lines := find_ledger(store, hub.fingerprint)) is None:
        return None
    left_out: Counter[str] = Counter()
    for reason, count in count_left_out(lines).items():
        left_out[reason_without_paths(reason)] += count  # a plug-in's source words its own
    names: dict[str, set[SplitName]] = {"training": {"train"}, "validation": {"val"}, "test": {"test"}}
    if hub.rotation:
        turns = f"by one of {hub.folds} folds" if hub.rotation == "each" else "by the fold without its source"
        names = {f"each tested once, {turns}": {"test"}}
    elif hub.folds:
        names = {f"training and validation, in {hub.folds} folds": {"train", "val"}, "test": {"test"}}
    parts = []
    for name, splits in names.items():
        patients = [line.patient for line in lines if splits.intersection(line.splits)]
        rows = len(patients) if hub.folds else sum(sum(hub.counts[split]) for split in splits)
        parts.append(FlowPart(name, len(patients), len(set(patients)) if all(patients) else None, rows))
    kept = [line for line in lines if line.splits]
    return PhotoFlow(dict(left_out), len(kept), sum(not line.patient for line in kept), parts)


def flow_figure(hub: HubSummary, flow: PhotoFlow) -> Picture:
    reasons = [f"{count:,}  {short(reason, 56)}" for reason, count in flow.left_out.items()]
    if rest := list(flow.left_out.values())[_REASONS_DRAWN:]:
        reasons[_REASONS_DRAWN:] = [f"{sum(rest):,}  for {counted(len(rest), 'other reason')}"]
    excluded = (
        [f"{counted(flow.listed - flow.kept, 'photo')} left out", *reasons] if reasons else ["None left out"]
    )
    # Heights are in lines of text, from the top.
    middle, kept_at = 3 + len(excluded) / 2, 5.2 + len(excluded)
    height = kept_at + 7.4
    figure = wide_figure(height * _LINE_INCHES)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(height, -0.4))
    axes.set_axis_off()
    centre = 0.42
    _box(
        axes,
        centre,
        1,
        [f"{counted(flow.listed, 'photo')} listed", f"by {short(listed(hub.sources, 5), 70)}"],
    )
    _arrow(axes, (centre, 2.3), (centre, kept_at - 0.9))
    _arrow(axes, (centre, middle + 0.2), (centre + 0.07, middle + 0.2))
    _box(axes, centre + 0.08, middle + 0.2, excluded, "left")
    _box(axes, centre, kept_at, [f"{counted(flow.kept, 'photo')} in hub {short(hub.name, 40)}"])
    for index, part in enumerate(flow.parts):
        across = centre + (index - (len(flow.parts) - 1) / 2) * 0.56 / max(len(flow.parts) - 1, 1.6)
        lines = [part.name.capitalize(), counted(part.photos, "photo")]
        lines[-1] += f" of {counted(part.patients, 'patient')}" if part.patients else ""
        lines += [f"{part.rows:,} with variants"] * (part.rows > part.photos)
        _arrow(axes, (centre, kept_at + 0.9), (across, kept_at + 3.2))
        _box(axes, across, kept_at + 3.6 + len(lines) / 2, lines)
    caption = "Every photo that the sources list is counted once, where it ended up."
    if hub.leaky:
        caption = (
            "The hub was split after augmenting, so a photo counts in each split that has a variant of it."
        )
    return Picture(figure, "Flow of photos", caption)


def _box(axes: Axes, across: float, down: float, lines: list[str], align: str = "center") -> None:
    frame = {"boxstyle": "round,pad=0.5", "fc": "white", "ec": GREY}
    axes.text(across, down, "\n".join(lines), ha=align, va="center", bbox=frame, linespacing=1.35)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "#55606d", "shrinkA": 0})
