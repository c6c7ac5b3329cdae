"""Figures of differences: the forest plot and the ladder's path."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from drsweep.results.leaderboard.board import Leaderboard, Table, ladder_steps
from drsweep.results.report.drawing import BLUE, GREY, RED, Picture, new_figure, picture, short
from drsweep.results.report.findings import differences
from drsweep.results.tables.wording import SPLIT_NAMES, interval_text, metric_name

_LINE_INCHES = 0.21


def forest(board: Leaderboard, tables: Sequence[Table]) -> Iterator[Picture]:
    found = differences(board, tables)
    if not found:
        return
    blocks = [(heading, list(block)) for heading, block in groupby(found, key=lambda each: each.heading)]
    figure = new_figure(0.9 + _LINE_INCHES * (len(found) + len(blocks)))
    axes = figure.subplots()
    lines: list[tuple[str, str]] = []
    for heading, block in blocks:
        lines.append((short(heading), ""))
        for each in block:
            estimate, colour = each.estimate, BLUE if each.clear else GREY
            axes.plot([estimate.low, estimate.high], [len(lines)] * 2, color=colour)
            axes.plot(estimate.value, len(lines), "o", color=colour, mfc=colour if each.clear else "white")
            name = f"{short(each.label, 36)} vs {short(each.reference, 24)}"
            lines.append((name, interval_text(estimate)))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(lines)), [name for name, _ in lines])
    for tick, (_, interval) in zip(axes.get_yticklabels(), lines, strict=True):
        tick.set_fontweight("normal" if interval else "bold")
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(range(len(lines)), [interval for _, interval in lines])
    for side in (axes, numbers):
        side.tick_params(axis="y", length=0, labelsize=9)
        side.spines[["left", "right"]].set_visible(False)
    measured = f"{SPLIT_NAMES[board.split]} {metric_name(board.metric)}"
    axes.set(ylim=(len(lines) - 0.3, -0.7), xlabel=f"difference in {measured}")
    if board.split == "test":
        reading = "Filled points are better or worse, after Holm's correction over all the tables."
    else:
        reading = "Exploratory. Filled points have several seeds, and pass Holm's correction over all tables."
    yield picture(figure, "Effects", f"Each difference with its 95% interval. {reading}")


def ladder_path(board: Leaderboard, tables: Sequence[Table]) -> Iterator[Picture]:
    steps = ladder_steps(tables)
    if not steps:
        return
    path = [(short(f"{table.title} → {row.label}"), row.entry) for table, row in steps]
    start = steps[0][0].reference
    if start and start.rank:
        path.insert(0, ("start", start))
    figure = new_figure(1.2 + 0.3 * len(path))
    axes = figure.subplots()
    others = [
        (score, level)
        for level, (table, pick) in enumerate(steps, start=len(path) - len(steps))
        for row in table.rows
        if row is not pick and (score := row.entry.mean("val", board.objective)) is not None
    ]
    axes.plot(
        [score for score, _ in others],
        [level for _, level in others],
        "o",
        color=GREY,
        ms=4,
        label="not picked",
    )
    for split, colour in zip(board.splits, (BLUE, RED), strict=False):
        scored = [
            (level, entry, mean)
            for level, (_, entry) in enumerate(path)
            if (mean := entry.mean(split, board.objective)) is not None
        ]
        axes.errorbar(
            [mean for *_, mean in scored],
            [level + 0.12 * (split == "test") for level, *_ in scored],
            xerr=[entry.spread(split, board.objective) or 0 for _, entry, _ in scored],
            fmt="o-",
            color=colour,
            elinewidth=0.8,
            label=f"pick, on {SPLIT_NAMES[split]}",
        )
    axes.set_yticks(range(len(path)), [label for label, _ in path])
    axes.set(ylim=(len(path) - 0.5, -0.5), xlabel=metric_name(board.objective))
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        "Each study's pick, ± the standard deviation, as in the tables. Grey points are validation scores."
    )
    yield picture(figure, "The ladder's path", caption)
