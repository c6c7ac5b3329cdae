"""Figures of intervals: the forest plot, the ladder's path and the winner's subgroups."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from drsweep.results.leaderboard.board import Leaderboard, Measure, Table, ladder_steps
from drsweep.results.report.drawing import BLUE, GREY, RED, Picture, short, wide_figure
from drsweep.results.report.findings import differences
from drsweep.results.tables.names import TrialNames
from drsweep.results.tables.winner import Winner
from drsweep.results.tables.wording import SPLIT_NAMES, interval_text, metric_name

_LINE_INCHES = 0.21
_PANELS = 4


def forest(board: Leaderboard, tables: Sequence[Table]) -> Iterator[Picture]:
    found = differences(board, tables)
    if not found:
        return
    blocks = [(heading, list(block)) for heading, block in groupby(found, key=lambda each: each.heading)]
    figure = wide_figure(0.9 + _LINE_INCHES * (len(found) + len(blocks)))
    axes = figure.subplots()
    lines: list[tuple[str, str]] = []
    for heading, block in blocks:
        references = {each.reference for each in block}
        versus = f", vs {short(block[0].reference, 28)}" * (len(references) == 1)
        lines.append((short(heading, 36) + versus, ""))
        for each in block:
            estimate, colour = each.estimate, BLUE if each.clear else GREY
            axes.plot([estimate.low, estimate.high], [len(lines)] * 2, color=colour)
            axes.plot(estimate.value, len(lines), "o", color=colour, mfc=colour if each.clear else "white")
            versus = "" if len(references) == 1 else f" vs {short(each.reference, 24)}"
            lines.append((short(each.label, 40) + versus, interval_text(estimate)))
    axes.locator_params(axis="x", nbins=6)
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
    yield Picture(figure, "Effects", f"Each difference with its 95% interval. {reading}")


def ladder_path(board: Leaderboard, tables: Sequence[Table]) -> Iterator[Picture]:
    steps = ladder_steps(tables)
    if not steps:
        return
    names = TrialNames(board)
    path = [(short(f"{table.title} → {names.in_table(table, row)}"), row.entry) for table, row in steps]
    start = steps[0][0].reference
    if start and start.rank:
        path.insert(0, ("start", start))
    figure = wide_figure(1.2 + 0.3 * len(path))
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
    yield Picture(figure, "The ladder's path", caption)


def subgroups(board: Leaderboard, winner: Winner) -> Iterator[Picture]:
    """Draw the subgroups of `--by`, or else the sources, whose scores have no intervals without it."""
    scorings = winner.scorings[len(board.splits) - 1 :]
    lines = [
        (
            f"{short(place, 16)}: " * (len(scorings) > 1) + f"{short(name, 28)} ({photos:,})",
            measures,
            name == "all",
        )
        for place, each in scorings
        if each.profile and len(each.subgroups) > 1
        for name, photos, measures in [
            ("all", each.profile.photos, each.measures),
            *((group.name, group.photos, group.measures) for group in each.subgroups),
        ]
    ]
    metrics, caption = (
        board.measured[:_PANELS],
        "Scores with 95% intervals. The numbers of photos are in brackets.",
    )
    if not board.options.by:
        by_source = winner.row.by_source(board.split)
        lines = [
            (short(name, 28), {board.metric: Measure(score)}, False) for name, score in by_source.items()
        ]
        metrics, caption = (
            (board.metric,),
            f"Scores on {scorings[0][0]}. With --by source they have intervals.",
        )
    if len(lines) < 2:
        return
    figure = wide_figure(0.9 + 1.2 * _LINE_INCHES * len(lines))
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        for level, (_, measures, is_whole) in enumerate(lines):
            measure, colour = measures.get(metric, Measure(None)), "black" if is_whole else BLUE
            if measure.estimate:
                axes.plot([measure.estimate.low, measure.estimate.high], [level] * 2, color=colour)
            if measure.value is not None:
                axes.plot(measure.value, level, "D" if is_whole else "o", color=colour, ms=5)
        axes.set(xlabel=metric_name(metric), ylim=(len(lines) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", color="#eef2f6")
    panels[0].set_yticks(range(len(lines)), [name for name, _, _ in lines])
    yield Picture(figure, f"Subgroups by {short(board.options.by or 'source', 40)}", caption)
