"""Where the winner goes wrong: its confusion matrix, and each class's ROC curve."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import auc, roc_curve

from drsweep.metrics import confusion_matrix
from drsweep.results.leaderboard.board import Leaderboard, Row
from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.results.report.drawing import COLOURS, GREY, Picture, new_figure, picture, short
from drsweep.results.tables.wording import SPLIT_NAMES
from drsweep.store.predictions import Predictions
from drsweep.store.runs import run_name


def errors(board: Leaderboard, row: Row) -> Iterator[Picture]:
    if row.damaged:
        return
    winner, split, method = row.entry, board.split, board.options.method
    names = [short(name, 20) for name in winner.hub.classes.names]
    validation, shown = (first_answers(board, winner, each) for each in ("val", split))
    photos = f"{len(shown.label):,} {SPLIT_NAMES[split]} photos"
    run = [] if method.ensemble else [run_name(winner.runs[0].seed, winner.runs[0].fold)]
    subject = ", ".join([f"Trial {winner.trial.number}", *run, *method.names, f"on {photos}."])

    figure = new_figure(min(9, 1.4 + 0.55 * len(names)))
    _draw_confusion(figure.subplots(), shown, names)
    yield picture(figure, "Confusion matrix", f"{subject} The shade is the share of the row.")

    figure = new_figure(4.6)
    if _draw_roc(figure.subplots(), validation, shown, names):
        caption = (
            f"{subject} Each class against the rest. A point is at Youden's threshold, where sensitivity "
            "plus specificity is highest on validation."
        )
        yield picture(figure, "ROC curves", caption)


def first_answers(board: Leaderboard, entry: Entry, split: Split) -> Predictions:
    """Return the answers of the trial's ensemble, or else of its first run: its best would flatter it."""
    answers = board.comparers[split].source.answers(entry)
    return (answers.ensemble or answers.runs)[0]


def youden_point(
    validation: Predictions, shown: Predictions, label: int
) -> tuple[float, float, float] | None:
    """The threshold that is best on validation, and its sensitivity and specificity on `shown`."""
    if not _has_both(validation, label):
        return None
    false, true, thresholds = roc_curve(validation.label == label, validation.probabilities[:, label])
    threshold = thresholds[1 + np.argmax((true - false)[1:])]  # the first is infinite
    called, positive = shown.probabilities[:, label] >= threshold, shown.label == label
    return float(threshold), float(called[positive].mean()), float(1 - called[~positive].mean())


def _has_both(predictions: Predictions, label: int) -> bool:
    return bool(0 < (predictions.label == label).sum() < len(predictions.label))


def _draw_confusion(axes: Axes, shown: Predictions, names: list[str]) -> None:
    counts = confusion_matrix(shown.label, shown.predicted, len(names))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (truth, answer), count in np.ndenumerate(counts):
        colour = "white" if shares[truth, answer] > 0.55 else "black"
        axes.text(answer, truth, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", aspect=0.8, ylim=(edges[-1], edges[0]))


def _draw_roc(axes: Axes, validation: Predictions, shown: Predictions, names: list[str]) -> bool:
    drawn = [label for label in range(len(names)) if _has_both(shown, label)]
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    for label, colour in zip(drawn, cycle(COLOURS)):
        false, true, _ = roc_curve(shown.label == label, shown.probabilities[:, label])
        legend = f" {names[label]}: AUC {auc(false, true):.3f}"  # a leading _ would hide the entry
        if point := youden_point(validation, shown, label):
            threshold, sensitivity, specificity = point
            axes.plot(1 - specificity, sensitivity, "o", color=colour, mec="white", ms=8, zorder=3)
            legend += (
                f"\n at {threshold:.3f}, sensitivity {sensitivity:.2f} and specificity {specificity:.2f}"
            )
        axes.plot(false, true, color=colour, lw=1.4, label=legend)
    axes.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")
    if drawn:
        axes.legend(loc="center left", bbox_to_anchor=(1.03, 0.5), labelspacing=1)
    return bool(drawn)
