"""Figures of training and searching: curves, losses, the search's history, importances, the Pareto front."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from drsweep.metrics import COSTS, Floats, direction
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.ranking import pareto_front
from drsweep.results.report.drawing import BLUE, COLOURS, GREY, RED, Picture, half_figure, short
from drsweep.results.tables.names import TrialNames
from drsweep.results.tables.wording import metric_name
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import EpochRecord, History, RunRecord
from drsweep.text import counted

_GREY_CURVES = 150
_NAMED_POINTS = 6
_BARS = 20
# Sizes closer than this, such as those of one network with two heads, make no trade-off worth drawing.
_DIFFERENT_SIZES = 1.25


def learning_curves(
    board: Leaderboard, group: Sequence[Entry], leaders: Sequence[Entry]
) -> Iterator[Picture]:
    leaders = [entry for entry in leaders if not entry.damaged]
    others = [entry for entry in group if entry.trial.curve and entry not in leaders]
    if all(len(entry.trial.curve) < 2 for entry in (*leaders, *others)):
        return
    figure, axes = half_figure()
    for entry in others[:: 1 + len(others) // _GREY_CURVES]:
        curve = np.array(entry.trial.curve, dtype=float)
        axes.plot(np.arange(len(curve)) + 1, curve, ".-", color=GREY, lw=0.6, ms=3, alpha=0.6, markevery=[-1])
    lost = 0
    for entry, name, colour in zip(leaders, TrialNames(board).distinct(leaders), COLOURS, strict=False):
        histories = _histories(entry)
        lost += len(entry.runs) - len(histories)
        for index, (run, epochs) in enumerate(histories):
            scores = [epoch.val.get(board.objective) for epoch in epochs]
            _draw_curve(axes, run, scores, colour, None if index else short(name, 50))
    axes.set(xlabel="epoch", ylabel=f"validation {metric_name(board.objective)}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    captions = ["Grey lines are the first runs of the other trials."] * bool(others)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper left")
        captions.insert(0, "A line for each run, with a point at the epoch that was kept.")
    if lost:
        captions.append(f"The history of {counted(lost, 'run')} is missing or damaged. {MENDED_BY_LAUNCH}")
    yield Picture(figure, "Learning curves", " ".join(captions))


def losses(entry: Entry) -> Iterator[Picture]:
    histories = [(run, epochs) for run, epochs in _histories(entry) if len(epochs) > 1]
    if not histories:
        return
    figure, axes = half_figure()
    validated = [(run, epochs) for run, epochs in histories if any(e.val_loss is not None for e in epochs)]
    for index, (run, epochs) in enumerate(histories):
        _draw_curve(axes, run, [epoch.loss for epoch in epochs], BLUE, None if index else "training")
    for index, (run, epochs) in enumerate(validated):
        _draw_curve(axes, run, [epoch.val_loss for epoch in epochs], RED, None if index else "validation")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    caption = "A line for each run, with a point at the epoch that was kept. "
    if validated:
        caption += "A validation loss that rises while the training loss falls is a sign of overfitting."
    else:
        caption += "These runs recorded no validation loss, as in version 0.1.0."
    yield Picture(figure, "Training and validation loss" if validated else "Training loss", caption)


def _histories(entry: Entry) -> list[tuple[RunRecord, Sequence[EpochRecord]]]:
    found = History.find_many(entry.revision.store, [run.file("history.json") for run in entry.runs])
    return [(run, each.epochs) for run, each in zip(entry.runs, found, strict=True) if each]


def _draw_curve(
    axes: Axes, run: RunRecord, values: Sequence[float | None], colour: str, label: str | None
) -> None:
    numbers = np.arange(len(values)) + 1
    kept = (numbers == run.best_epoch).tolist()
    axes.plot(
        numbers, np.array(values, dtype=float), "o-", color=colour, lw=1.2, ms=5, markevery=kept, label=label
    )


def history(board: Leaderboard, group: Sequence[Entry]) -> Iterator[Picture]:
    searched = [entry for entry in group if entry.trial.confirms is None]
    ranked = [entry for entry in searched if entry.rank]
    # In any other sweep, the order of the trials is that of its file, and no score has steered it.
    if board.sweeps[0].revision.record.strategy != "optuna" or len(searched) < 3:
        return
    best = np.fmax if direction(board.objective) > 0 else np.fmin
    figure, axes = half_figure()
    numbers, scores = _numbers(ranked), _values(ranked, board.objective)
    axes.plot(numbers, scores, "o", color=BLUE, ms=4, label="completed")
    if ranked:
        reached = best.accumulate(scores)
        ends = [*numbers, searched[-1].trial.number]
        axes.step(ends, [*reached, reached[-1]], where="post", color=BLUE, lw=1, label="best so far")
    if pruned := [entry for entry in searched if entry.trial.status == "pruned" and entry.trial.curve]:
        peaks = [best.reduce(np.array(entry.trial.curve, dtype=float)) for entry in pruned]
        axes.plot(_numbers(pruned), peaks, "x", color=GREY, ms=5, label="pruned")
    if finalists := [entry for entry in group if entry.trial.confirms is not None and entry.rank]:
        origins = [entry.trial.confirms or 0 for entry in finalists]
        axes.plot(origins, _values(finalists, board.objective), "D", color=RED, ms=5, label="on fresh seeds")
    axes.set(xlabel="trial", ylabel=f"validation {metric_name(board.objective)}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper left", ncols=2)
    yield Picture(figure, "Search history", "Trials in the order in which they were proposed.")


def importance(shares: Mapping[str, float]) -> Iterator[Picture]:
    if not shares:
        return
    shares = dict(list(shares.items())[:_BARS])
    figure, axes = half_figure()
    bars = axes.barh(range(len(shares)), list(shares.values()), color=BLUE, height=0.6)
    axes.set_yticks(range(len(shares)), [short(axis, 24) for axis in shares])
    axes.bar_label(bars, fmt="{:.0%}", padding=3, fontsize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(ylim=(max(len(shares), 6) - 0.4, -0.6), xlabel="share of importance", xmargin=0.15)
    caption = (
        "Optuna's PED-ANOVA: how far the best trials' values differ from those of all trials. It describes "
        "this search and is no test. With fewer than about 50 trials it is rough."
    )
    yield Picture(figure, "Importance of the axes", caption)


def pareto(board: Leaderboard, group: Sequence[Entry]) -> Iterator[Picture]:
    """Draw the first objective against each other one, or else against the size."""
    ranked = [entry for entry in group if entry.shown_rank and entry.trial.confirms is None]
    for other in board.objectives[1:] or ("parameters",):
        entries = [entry for entry in ranked if entry.objective(other) is not None]
        across, up = _values(entries, other), _values(entries, board.objective)
        if len(set(across)) < 2 or (
            other not in board.objectives and across.max() < _DIFFERENT_SIZES * across.min()
        ):
            continue
        signs = [-direction(name) for name in (other, board.objective)]
        front = np.flatnonzero(pareto_front(np.stack([across, up], axis=1) * signs))
        front = front[np.argsort(across[front] * signs[0])]
        figure, axes = half_figure()
        axes.plot(across, up, "o", color=GREY, ms=4)
        axes.step(across[front], up[front], ".-", where="post", color="black", lw=0.8)
        named = front[::-1][:: 1 + (len(front) - 1) // _NAMED_POINTS]
        names = TrialNames(board).distinct([entries[index] for index in named])
        for index, name, colour in zip(named, names, COLOURS, strict=False):
            axes.plot(across[index], up[index], "o", color=colour, ms=7, label=short(name, 50))
        figure.legend(loc="outside upper left")
        if other in COSTS:
            axes.xaxis.set_major_formatter(EngFormatter())
        xlabel = metric_name(other) if other in COSTS else f"validation {metric_name(other)}"
        axes.set(xlabel=xlabel, ylabel=f"validation {metric_name(board.objective)}", ymargin=0.1)
        caption = "No trial beats one on the line in both measures."
        yield Picture(
            figure, f"Pareto front: {metric_name(board.objective)} and {metric_name(other)}", caption
        )


def _numbers(entries: Sequence[Entry]) -> list[int]:
    return [entry.trial.number for entry in entries]


def _values(entries: Sequence[Entry], objective: str) -> Floats:
    return np.array([entry.objective(objective) for entry in entries], dtype=np.float64)
