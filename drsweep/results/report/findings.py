"""The top of the report: the winner, and what mattered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drsweep.dotted import flatten, value_text, varying
from drsweep.metrics import signed
from drsweep.results.leaderboard.board import (
    Leaderboard,
    Measure,
    Row,
    Table,
    featured,
    ladder_steps,
    row_of,
)
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.stats.bootstrap import Estimate
from drsweep.results.stats.comparisons import Comparison, judge
from drsweep.results.tables.notes import weakness_sentences
from drsweep.results.tables.summary import is_whole
from drsweep.results.tables.wording import (
    SPLIT_NAMES,
    bounds_text,
    interval_text,
    metric_name,
    p_text,
    score_text,
)
from drsweep.text import counted

_FINDINGS_SHOWN = 8


@dataclass(frozen=True)
class Difference:
    """One line of the forest plot."""

    heading: str
    label: str
    reference: str
    estimate: Estimate
    comparison: Comparison
    """With its p-value and verdict corrected over all the report's comparisons."""
    clear: bool
    """Whether it is better or worse after that correction. On validation, this is only exploratory."""


@dataclass(frozen=True)
class Answer:
    headline: str
    scores: list[tuple[str, str, str]]
    """What was measured, its value, and what to hold it against."""
    choices: list[tuple[str, str]]
    findings: list[str]
    weaknesses: list[str]


class _Named(NamedTuple):
    heading: str
    label: str
    reference: str
    comparison: Comparison


def differences(board: Leaderboard, tables: Sequence[Table]) -> list[Difference]:
    """Return the comparisons of some of the board's tables, or of shortened copies of them."""
    corrected = _corrected_over_all_tables(board)
    found = []
    for heading, label, reference, comparison in _named(board, tables):
        if estimate := comparison.estimate:
            judged = corrected.get(id(comparison), comparison)
            shown = judged if board.split == "test" else comparison
            found.append(
                Difference(heading, label, reference, estimate, shown, judged.verdict in ("better", "worse"))
            )
    return found


def _named(board: Leaderboard, tables: Sequence[Table]) -> list[_Named]:
    named = []
    for table in tables:
        for effect in table.effects:
            switch = effect.switch
            on, off = (f"{switch.axis} {value_text(value)}" for value in (switch.on, switch.off))
            named.append(_Named("Main effects", on, off, effect.comparisons[board.split]))
        if table.effects or (table.rows[0].entry.superseded and named):
            continue  # the effects, or the finalists, say it better
        reference = next((_name(row) for row in table.rows if row.entry is table.reference), "")
        for row in table.rows:
            if comparison := row.comparisons.get(board.split):
                named.append(_Named(table.title, _name(row), reference, comparison))
    return named


def _corrected_over_all_tables(board: Leaderboard) -> dict[int, Comparison]:
    """Judge all tables' comparisons as one family, and return them by the id of the table's own."""
    parts: dict[str, list[Table]] = {}
    for table in board.tables:
        parts.setdefault(table.hubs[0].summary.val_digest, []).append(table)
    own = [each.comparison for tables in parts.values() for each in _named(board, tables)]
    margin = next((each.margin for each in own if each.margin), None)
    # A table's own correction may be the stricter one, as it also counts the rows that are not shown.
    return {
        id(in_table): in_table if in_table.verdict == "not distinguishable" else in_all
        for in_table, in_all in zip(own, judge(own, board.metric, margin), strict=True)
    }


def answer(
    board: Leaderboard, group: Sequence[Entry], tables: Sequence[Table], axes: Sequence[str]
) -> Answer:
    """`axes` are those that mattered most to a search, if it can tell."""
    best = featured(group, tables)
    row, finished = row_of(best, tables), is_whole(board.sweeps[0]) and not board.losses[0].trials
    name = f"Trial {best.trial.number}{f' ({row.label})' if row.label else ''}"
    if ladder_steps(tables):
        headline = f"The ladder {'ends' if finished else 'stands so far'} at trial {best.trial.number}"
    elif best.hub.rotation:
        headline = f"{name} is the reference. Every photo is tested, so no trial is ranked"
    else:
        headline = f"{name} leads on validation{'' if finished else ' so far'}"
    flat = flatten(best.config)
    choices = [(key, value_text(flat[key])) for key in varying(e.config for e in group) if key in flat]
    findings = []
    if axes:
        findings.append(f"Optuna's importances point to {', '.join(axes)}.")
    findings += [*_whole_ladder(board, tables), *_mattered(board, differences(board, tables))]
    if rest := sum(e.rank is not None for table in tables if not table.effects for e in table.hidden):
        findings.append(f"These comparisons leave out {counted(rest, 'trial')} of lower rank.")
    weaknesses = [
        sentence
        for split in board.splits
        for sentence in weakness_sentences(
            "this trial",
            SPLIT_NAMES[split],
            row.below_majority(split, board.objective),
            row.rarely_predicted(split),
        )
    ]
    return Answer(headline, list(_scores(board, row)), choices, findings, weaknesses)


def _name(row: Row) -> str:
    return row.label or f"trial {row.entry.trial.number}"


def _scores(board: Leaderboard, row: Row) -> Iterator[tuple[str, str, str]]:
    best = row.entry
    hub = best.revision.record.hubs[best.trial.hub]
    shown = [(split, board.objective) for split in board.splits]
    for split, metric in dict.fromkeys([*shown, *((board.split, m) for m in ("accuracy", *board.measured))]):
        measure = row.measure(split, metric)
        majority = (hub.majority_val if split == "val" else hub.majority_test).get(metric)
        against = [_bounds(measure), "" if majority is None else f"majority baseline {score_text(majority)}"]
        name = f"{SPLIT_NAMES[split]} {metric_name(metric)}"
        yield name, score_text(measure.value, measure.spread), ", ".join(filter(None, against))
    for dataset, external in row.external.items():
        for metric, measure in external.measures.items():
            against = [_bounds(measure), counted(external.evaluation.photos, "photo")]
            yield (
                f"{dataset} {metric_name(metric)}",
                score_text(measure.value, measure.spread),
                ", ".join(filter(None, against)),
            )
    for run in best.runs[:1]:
        yield "parameters", f"{run.cost.parameters:,}", f"{run.cost.multiply_adds:,} multiply-adds"


def _bounds(measure: Measure) -> str:
    return f"95% interval {bounds_text(measure.estimate)}" if measure.estimate else ""


def _whole_ladder(board: Leaderboard, tables: Sequence[Table]) -> Iterator[str]:
    steps = ladder_steps(tables)
    if not steps:
        return
    start, end = steps[0][0].incumbent, steps[-1][1].entry
    if start and start.rank:
        comparer = board.comparers[board.split]
        floor = comparer.noise_floor([e for t in tables for e in (*(row.entry for row in t.rows), *t.hidden)])
        gain = comparer.contrast({start: -1, end: 1}, floor).estimate if end is not start else None
        measured = f"{SPLIT_NAMES[board.split]} {metric_name(board.metric)}"
        if gain:
            yield f"From the ladder's start, {measured} changed by {interval_text(gain)}."
    if all(table.incumbent for table, _ in steps):
        changed = sum(row.entry is not table.incumbent for table, row in steps)
        yield f"The pick changed the config in {changed} of {len(steps)} decided studies."


def _mattered(board: Leaderboard, found: Sequence[Difference]) -> Iterator[str]:
    clear = sorted((each for each in found if each.clear), key=lambda each: -abs(each.estimate.value))
    yield from (_reading(board, each) for each in clear[:_FINDINGS_SHOWN])
    if more := clear[_FINDINGS_SHOWN:]:
        yield f"The tables hold {counted(len(more), 'smaller difference')} beyond the noise."
    equivalent = [each for each in found if each.comparison.verdict == "equivalent"]
    yield from map(_equivalence, equivalent[:_FINDINGS_SHOWN])
    if more := equivalent[_FINDINGS_SHOWN:]:
        yield f"The tables hold {counted(len(more), 'more difference')} within the margin."
    unrepeated = [each for each in found if each.comparison.caveat]
    if unclear := len(found) - len(clear) - len(equivalent) - len(unrepeated):
        yield f"In {unclear} of {counted(len(found), 'comparison')}, the difference could be noise."
    if len(board.tables) > 1 and len(found) > len(unrepeated):
        yield (
            "These findings are Holm-corrected over the comparisons of all tables together, so a table may "
            "give a verdict that is not among them."
        )
    if unrepeated:
        close = sum(each.estimate.low <= 0 <= each.estimate.high for each in unrepeated)
        yield (
            f"With one seed there is no verdict. In {close} of {counted(len(unrepeated), 'comparison')}, "
            "the choice of photos alone could explain the difference."
        )
    if found and board.split == "val":
        yield "All this is exploratory, as validation chose the epochs and picks. Conclude with --test."


def _equivalence(difference: Difference) -> str:
    return (
        f"{difference.heading}: {difference.label} is equivalent to {difference.reference}, within "
        f"±{difference.comparison.margin:g} ({interval_text(difference.estimate)})."
    )


def _reading(board: Leaderboard, difference: Difference) -> str:
    estimate, p = difference.estimate, difference.comparison.p
    way = "better" if signed(board.metric, estimate.value) > 0 else "worse"
    verb, significance = ("looks", "") if p is None else ("is", f", p {p_text(p)}")
    claim = f"{difference.label} {verb} {way} than {difference.reference}"
    return f"{difference.heading}: {claim} ({interval_text(estimate)}{significance})."
