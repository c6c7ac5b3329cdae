"""Figures of the winner as a clinician would judge it: referral, calibration, grades and subgroups."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, roc_curve

from drsweep.metrics import OperatingPoint, confusion_matrix, referral_scores
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.report.drawing import BLUE, COLOURS, GREY, Picture, half_figure, short
from drsweep.results.report.graders import Graded, graded_sets, operating_points
from drsweep.results.tables.winner import Winner
from drsweep.results.tables.wording import referable_text
from drsweep.store.predictions import Predictions

_CURVES_DRAWN = 10
_PHOTOS_IN_A_BIN, _MOST_BINS = 20, 10
_CLASSES_IN_A_LEGEND = 8


def clinical_figures(board: Leaderboard, winner: Winner) -> Iterator[Picture]:
    if winner.row.damaged:
        return
    found = graded_sets(board, winner.row)
    validation, shown = found[0], found[len(board.splits) - 1 :]
    yield from _referable_roc(shown, operating_points(board))
    yield _reliability(shown)
    yield _recall(shown)
    yield _confusion(shown[0])
    yield from _class_rocs(validation, shown[0])


def _referable_roc(sets: Sequence[Graded], points: Sequence[OperatingPoint]) -> Iterator[Picture]:
    classes = sets[0].classes
    if classes.referable_from is None:
        return
    drawn = [(g, colour) for g, colour in zip(sets, cycle(COLOURS)) if np.isfinite(g.mean("referable_auc"))]
    if not drawn:
        return
    figure, axes = half_figure()
    _unit_square(axes, "1 − specificity", "sensitivity")
    markers = dict(zip(points, cycle("^sDv")))
    for graded, colour in drawn:
        for index, answers in enumerate(graded.graders[:_CURVES_DRAWN]):
            gradable = answers.label < classes.graded
            scores = referral_scores(answers.probabilities[gradable], classes)
            false, true, _ = roc_curve(answers.label[gradable] >= classes.referable_from, scores)
            label = f"{short(graded.place, 20)}, AUC {graded.mean('referable_auc'):.3f}"
            alpha = 1 if len(graded.graders) == 1 else 0.55
            axes.plot(false, true, color=colour, lw=1.2, alpha=alpha, label=None if index else label)
        rates = {"o": [(graded.mean("referable_sensitivity"), graded.mean("referable_specificity"))]}
        for point, marker in markers.items():
            fixed, other = graded.mean(point.own_metric), graded.mean(point.metric)
            rates.setdefault(marker, []).append(
                (fixed, other) if point.rate == "sensitivity" else (other, fixed)
            )
        for marker, pairs in rates.items():
            sensitivity, specificity = np.transpose(pairs)
            axes.plot(1 - specificity, sensitivity, marker, color=colour, mec="white", ms=9, zorder=3)
    names = [
        ("o", "by the predicted grade"),
        *((m, f"set for {p.percent}% {p.rate}") for p, m in markers.items()),
    ]
    keys = [Line2D([], [], marker=marker, ls="", color="#55606d", label=name) for marker, name in names]
    axes.legend(handles=[*axes.get_legend_handles_labels()[0], *keys], loc="lower right")
    caption = (
        f"Finding {referable_text(classes)}. The thresholds were set on validation and then held fixed."
        + " Each line is one run, and the points are means." * (len(sets[0].graders) > 1)
    )
    yield Picture(figure, "Referable ROC curve", caption)


def _reliability(sets: Sequence[Graded]) -> Picture:
    figure, axes = half_figure()
    _unit_square(axes, "probability of the likeliest class", "share that is of that class")

    def draw(graded: Graded, metric: str, name: str, colour: str) -> None:
        parts = [each.calibrated if metric == "ece" else each.probabilities for each in graded.graders]
        probabilities = np.concatenate([part for part in parts if part is not None])
        is_right = probabilities.argmax(1) == np.concatenate([each.label for each in graded.graders])
        bins = int(np.clip(len(graded.first.label) // _PHOTOS_IN_A_BIN, 2, _MOST_BINS))
        confidence = probabilities.max(1).clip(0, 1)
        right, stated = calibration_curve(
            is_right, confidence, pos_label=True, n_bins=bins, strategy="quantile"
        )
        axes.plot(
            stated, right, "o-", color=colour, ms=4, lw=1.3, label=f"{name}, ECE {graded.mean(metric):.3f}"
        )

    draw(sets[0], "ece_uncalibrated", f"{sets[0].place}, uncalibrated", GREY)
    for graded, colour in zip(sets, cycle(COLOURS)):
        draw(graded, "ece", short(graded.place, 20), colour)
    axes.legend(loc="best")
    caption = (
        "Points below the diagonal are overconfident. Each stands for an equal number of answers. The "
        "probabilities are calibrated by a temperature that was fitted on validation."
    )
    return Picture(figure, "Reliability diagram", caption)


def _recall(sets: Sequence[Graded]) -> Picture:
    figure, axes = half_figure()
    names, height = sets[0].classes.names, 0.8 / len(sets)
    for index, (graded, colour) in enumerate(zip(sets, cycle(COLOURS))):
        recalls = np.array([graded.scores(f"recall_{label}") for label in range(len(names))])
        levels = np.arange(len(names)) - 0.4 + height * (index + 0.5)
        means = np.ma.masked_invalid(recalls).mean(1).filled(np.nan)
        axes.barh(
            levels,
            np.nan_to_num(means),
            0.9 * height,
            color=colour,
            alpha=0.75,
            label=short(graded.place, 20),
        )
        if len(graded.graders) > 1:
            axes.plot(recalls, levels, "|", color="black", ms=5)
        counts = np.bincount(graded.first.label, minlength=len(names))
        for level, mean, count in zip(levels, means, counts, strict=True):
            text = f"{mean:.0%} of {count:,}" if count and np.isfinite(mean) else "no photos"
            axes.text(1.03, level, text, va="center", fontsize=8)
    axes.set_yticks(range(len(names)), [short(name, 16) for name in names])
    axes.set(xlabel="recall", xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=min(len(sets), 3))
    caption = "The share of each grade's photos that were given that grade."
    return Picture(
        figure, "Recall by grade", caption + " Ticks are single runs." * (len(sets[0].graders) > 1)
    )


def _confusion(graded: Graded) -> Picture:
    figure, axes = half_figure()
    names = [short(name, 16) for name in graded.classes.names]
    counts = confusion_matrix(graded.first.label, graded.first.predicted, len(names))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (truth, answer), count in np.ndenumerate(counts):
        colour = "white" if shares[truth, answer] > 0.55 else "black"
        size = min(10, 70 / len(names))
        axes.text(answer, truth, f"{count:,}", ha="center", va="center", color=colour, fontsize=size)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(edges[-1], edges[0]))
    return Picture(figure, "Confusion matrix", f"{_subject(graded)} The shade is the share of the row.")


def _class_rocs(validation: Graded, graded: Graded) -> Iterator[Picture]:
    shown, names = graded.first, graded.classes.names
    drawn = [label for label in range(len(names)) if _has_both(shown, label)]
    if not drawn or (len(names) == 2 and graded.classes.referable_from):  # the referable curve is the same
        return
    figure, axes = half_figure()
    _unit_square(axes, "1 − specificity", "sensitivity")
    for label, colour in zip(drawn, cycle(COLOURS)):
        false, true, _ = roc_curve(shown.label == label, shown.probabilities[:, label])
        legend = f"{short(names[label], 16)}, AUC {auc(false, true):.3f}"
        if point := youden_point(validation.first, shown, label):
            threshold, sensitivity, specificity = point
            axes.plot(1 - specificity, sensitivity, "o", color=colour, mec="white", ms=8, zorder=3)
            legend += f", point at {threshold:.2f}"
        axes.plot(
            false, true, color=colour if len(drawn) <= _CLASSES_IN_A_LEGEND else BLUE, lw=1.2, label=legend
        )
    if len(drawn) <= _CLASSES_IN_A_LEGEND:
        axes.legend(loc="lower right", fontsize=8)
    caption = (
        f"{_subject(graded)} Each grade against the rest. A point is at Youden's threshold, where "
        "sensitivity plus specificity is highest on validation."
    )
    yield Picture(figure, "ROC curves by grade", caption)


def youden_point(
    validation: Predictions, shown: Predictions, label: int
) -> tuple[float, float, float] | None:
    """Return the threshold that is best on validation, and its sensitivity and specificity on `shown`."""
    if not _has_both(validation, label):
        return None
    false, true, thresholds = roc_curve(validation.label == label, validation.probabilities[:, label])
    threshold = thresholds[1 + np.argmax((true - false)[1:])]  # the first is infinite
    predicted, positive = shown.probabilities[:, label] >= threshold, shown.label == label
    return float(threshold), float(predicted[positive].mean()), float(1 - predicted[~positive].mean())


def _has_both(predictions: Predictions, label: int) -> bool:
    return bool(0 < (predictions.label == label).sum() < len(predictions.label))


def _subject(graded: Graded) -> str:
    return f"The answers of {graded.first_name} on {len(graded.first.label):,} {graded.place} photos."


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.03))
