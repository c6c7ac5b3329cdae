"""What mattered in a sweep: the differences that hold up after correction over all its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drsweep.metrics import signed
from drsweep.results.leaderboard.board import (
    Leaderboard,
    Table,
    ladder_steps,
)
from drsweep.results.stats.bootstrap import Estimate
from drsweep.results.stats.comparisons import Comparison, judge
from drsweep.results.tables.names import TrialNames, setting_text
from drsweep.results.tables.wording import (
    SPLIT_NAMES,
    interval_text,
    metric_name,
    p_text,
)
from drsweep.text import counted

_FINDINGS_SHOWN = 5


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
    named, names = [], TrialNames(board)
    for table in tables:
        for effect in table.effects:
            switch = effect.switch
            on, off = (f"{switch.axis} {setting_text(value)}" for value in (switch.on, switch.off))
            named.append(_Named("Main effects", on, off, effect.comparisons[board.split]))
        if table.effects or (table.rows[0].entry.superseded and named):
            continue  # the effects, or the finalists, say it better
        called = {row.entry: names.in_table(table, row) for row in table.rows}
        reference = called.get(table.reference, "") if table.reference else ""
        for row in table.rows:
            if comparison := row.comparisons.get(board.split):
                name = called[row.entry]
                name += f" (trial {row.entry.trial.number})" * (name == reference)
                named.append(_Named(table.title, name, reference, comparison))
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


def what_mattered(board: Leaderboard, tables: Sequence[Table], axes: Sequence[str]) -> list[str]:
    """Return the findings of some of the board's tables. `axes` are those that mattered most to a search."""
    findings = [f"The search's best trials differ from the rest mostly in {', '.join(axes)}."] if axes else []
    findings += [*_whole_ladder(board, tables), *_mattered(board, differences(board, tables))]
    if rest := sum(e.rank is not None for table in tables if not table.effects for e in table.hidden):
        findings.append(f"These comparisons leave out {counted(rest, 'trial')} of lower rank.")
    return findings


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
    yield from (_equivalence(board, each) for each in equivalent[:_FINDINGS_SHOWN])
    if more := equivalent[_FINDINGS_SHOWN:]:
        yield f"The tables hold {counted(len(more), 'more difference')} within the margin."
    unrepeated = [each for each in found if each.comparison.caveat]
    if unclear := len(found) - len(clear) - len(equivalent) - len(unrepeated):
        share = f"In {unclear} of {len(found):,} comparisons, the difference could be noise."
        yield share if unclear < len(found) else "No difference between the rows stands out from the noise."
    if len({each.heading for each in found}) > 1 and len(found) > len(unrepeated):
        yield "These findings are Holm-corrected over all tables at once, and so stricter than one table's."
    if unrepeated:
        close = sum(each.estimate.low <= 0 <= each.estimate.high for each in unrepeated)
        yield (
            f"With one seed there is no verdict. In {close} of {counted(len(unrepeated), 'comparison')}, "
            "the choice of photos alone could explain the difference."
        )


def _context(board: Leaderboard, difference: Difference) -> str:
    """A ladder's rows are named by a bare value, which says nothing without its study."""
    return f"{difference.heading}: " if board.tables[0].kind == "ladder" else ""


def _equivalence(board: Leaderboard, difference: Difference) -> str:
    return (
        f"{_context(board, difference)}“{difference.label}” is equivalent to “{difference.reference}”, "
        f"within ±{difference.comparison.margin:g}: {interval_text(difference.estimate)}."
    )


def _reading(board: Leaderboard, difference: Difference) -> str:
    estimate, p = difference.estimate, difference.comparison.p
    way = "better" if signed(board.metric, estimate.value) > 0 else "worse"
    verb, significance = ("looks", "") if p is None else ("is", f", p {p_text(p)}")
    claim = f"{_context(board, difference)}“{difference.label}” {verb} {way} than “{difference.reference}”"
    return f"{claim}: {metric_name(board.metric)} {interval_text(estimate)}{significance}."
