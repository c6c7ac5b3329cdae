"""Figures of many trials: learning curves, the search's history, importances and the Pareto front."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from drsweep.metrics import COSTS, Floats, direction
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.ranking import pareto_front
from drsweep.results.report.drawing import BLUE, COLOURS, GREY, RED, Picture, new_figure, picture, short
from drsweep.results.tables.wording import metric_name
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import History
from drsweep.text import counted

_GREY_CURVES = 150
_NAMED_POINTS = 12


def learning_curves(
    board: Leaderboard, group: Sequence[Entry], leaders: Sequence[Entry]
) -> Iterator[Picture]:
    leaders = [entry for entry in leaders if not entry.damaged]
    others = [entry for entry in group if entry.trial.curve and entry not in leaders]
    if not leaders and not others:
        return
    figure = new_figure(3.8)
    scores, *rest = figure.subplots(1, 2 if leaders else 1, squeeze=False)[0]
    for entry in others[:: 1 + len(others) // _GREY_CURVES]:
        curve = np.array(entry.trial.curve, dtype=float)
        scores.plot(
            np.arange(len(curve)) + 1, curve, ".-", color=GREY, lw=0.6, ms=3, alpha=0.6, markevery=[-1]
        )
    lost = 0
    for entry, colour in zip(leaders, COLOURS, strict=False):
        for run in entry.runs:
            history = History.find(entry.revision.store, run.file("history.json"))
            lost += history is None
            epochs = history.epochs if history else ()
            numbers = [epoch.number for epoch in epochs]
            label = f"trial {entry.trial.number}" if run is entry.runs[0] else None
            curve = np.array([epoch.val.get(board.objective) for epoch in epochs], dtype=float)
            losses = np.array([epoch.loss for epoch in epochs], dtype=float)
            kept = [number == run.best_epoch for number in numbers]
            scores.plot(numbers, curve, "o-", color=colour, lw=1.3, ms=5, markevery=kept, label=label)
            rest[0].plot(numbers, losses, "o-", color=colour, lw=1.3, ms=5, markevery=kept)
    for axes, name in zip(
        [scores, *rest], [f"validation {metric_name(board.objective)}", "training loss"], strict=False
    ):
        axes.set(xlabel="epoch", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = "Grey lines are the first runs of trials."
    if leaders:
        figure.legend(loc="outside upper right", ncols=len(leaders))
        caption = (
            "A line for each run, with a point at the epoch that was kept. Grey lines are the first runs "
            "of other trials. Losses of different kinds are not on one scale."
        )
    if lost:
        caption += f" The history of {counted(lost, 'run')} is missing or damaged. {MENDED_BY_LAUNCH}"
    yield picture(figure, "Learning curves", caption)


def history(board: Leaderboard, group: Sequence[Entry]) -> Iterator[Picture]:
    searched = [entry for entry in group if entry.trial.confirms is None]
    ranked = [entry for entry in searched if entry.rank]
    if group[0].hub.rotation or (len(ranked) < 2 and len(searched) < 3):
        return
    best = np.fmax if direction(board.objective) > 0 else np.fmin
    figure = new_figure(3.4)
    axes = figure.subplots()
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
    figure.legend(loc="outside upper right", ncols=4)
    yield picture(figure, "Search history", "Trials in the order in which they were proposed.")


def importance(shares: Mapping[str, float]) -> Iterator[Picture]:
    if not shares:
        return
    figure = new_figure(0.8 + 0.25 * len(shares))
    axes = figure.subplots()
    bars = axes.barh(range(len(shares)), list(shares.values()), color=BLUE, tick_label=[*map(short, shares)])
    axes.bar_label(bars, fmt="{:.0%}", padding=3, fontsize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(ylim=(len(shares) - 0.4, -0.6), xlabel="share of importance")
    caption = (
        "Optuna's PED-ANOVA: how far the best trials' values differ from those of all trials. It describes "
        "this search and is no test. With fewer than about 50 trials it is rough."
    )
    yield picture(figure, "Importance of the axes", caption)


def pareto(board: Leaderboard, group: Sequence[Entry]) -> Iterator[Picture]:
    """The first objective against each other one, or else against the size."""
    ranked = [entry for entry in group if entry.shown_rank and entry.trial.confirms is None]
    for other in board.objectives[1:] or ("parameters",):
        entries = [entry for entry in ranked if entry.objective(other) is not None]
        across, up = _values(entries, other), _values(entries, board.objective)
        if len(set(across)) < 2:
            continue
        signs = [-direction(name) for name in (other, board.objective)]
        front = np.flatnonzero(pareto_front(np.stack([across, up], axis=1) * signs))
        front = front[np.argsort(across[front] * signs[0])]
        figure = new_figure(3.8)
        axes = figure.subplots()
        axes.plot(across, up, "o", color=GREY, ms=4)
        axes.step(across[front], up[front], "o-", where="post", color=BLUE, lw=1)
        for index in front[:: 1 + len(front) // _NAMED_POINTS]:
            point, number = (across[index], up[index]), str(entries[index].trial.number)
            axes.annotate(number, point, xytext=(-4, 5), textcoords="offset points", ha="right", color=BLUE)
        if other in COSTS:
            axes.xaxis.set_major_formatter(EngFormatter())
        xlabel = metric_name(other) if other in COSTS else f"validation {metric_name(other)}"
        axes.set(xlabel=xlabel, ylabel=f"validation {metric_name(board.objective)}", ymargin=0.1)
        caption = "No trial shown here beats a blue one in both measures. The numbers name the trials."
        yield picture(
            figure, f"Pareto front: {metric_name(board.objective)} and {metric_name(other)}", caption
        )


def _numbers(entries: Sequence[Entry]) -> list[int]:
    return [entry.trial.number for entry in entries]


def _values(entries: Sequence[Entry], objective: str) -> Floats:
    return np.array([entry.objective(objective) for entry in entries], dtype=np.float64)
