"""The top of the report: the winner, and what mattered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drsweep.metrics import higher_is_better
from drsweep.results.axes import flatten, value_text, varying
from drsweep.results.board import Leaderboard, Row, Table
from drsweep.results.comparisons import Comparison, Evidence
from drsweep.results.entries import Entry
from drsweep.results.statistics import Estimate
from drsweep.results.winner import ladder_steps, winners
from drsweep.results.wording import SPLIT_NAMES, counted, interval_text, metric_name, p_text, score_text

_FINDINGS_SHOWN = 8


@dataclass(frozen=True)
class Difference:
    """One line of the forest plot."""

    heading: str
    label: str
    reference: str
    estimate: Estimate
    comparison: Comparison
    clear: bool
    """On test, it has a verdict of better or worse. On validation, its interval leaves out zero."""


@dataclass(frozen=True)
class Answer:
    headline: str
    scores: list[tuple[str, str, str]]
    """What was measured, its value, and what to hold it against."""
    choices: list[tuple[str, str]]
    findings: list[str]


def differences(board: Leaderboard, tables: Sequence[Table]) -> list[Difference]:
    named = []
    for table in tables:
        for effect in table.effects:
            switch = effect.switch
            on, off = (f"{switch.axis} {value_text(value)}" for value in (switch.on, switch.off))
            named.append(("Main effects", on, off, effect.comparisons[board.split]))
        if table.effects or (table.rows[0].entry.superseded and named):
            continue  # the effects, or the finalists, say it better
        reference = next((_name(row) for row in table.rows if row.entry is table.reference), "")
        for row in table.rows:
            if comparison := row.comparisons.get(board.split):
                named.append((table.title, _name(row), reference, comparison))
    return [
        Difference(heading, label, reference, estimate, comparison, _is_clear(board, comparison, estimate))
        for heading, label, reference, comparison in named
        if (estimate := comparison.estimate)
    ]


def answer(
    board: Leaderboard, group: Sequence[Entry], tables: Sequence[Table], axes: Sequence[str]
) -> Answer:
    """`axes` are those that mattered most to a search, if it can tell."""
    best, state = winners(group, tables)[0], board.sweeps[0].state
    finished = state is not None and state.phase == "finished"
    if ladder_steps(tables):
        headline = f"The ladder {'ends' if finished else 'stands so far'} at trial {best.trial.number}"
    else:
        label = next((row.label for table in tables for row in table.rows if row.entry is best), None)
        headline = f"Trial {best.trial.number}{f' ({label})' if label else ''} leads on validation"
        headline += "" if finished else " so far"
    flat = flatten(best.config)
    choices = [(key, value_text(flat[key])) for key in varying(e.config for e in group) if key in flat]
    findings = []
    if axes:
        trials = counted(len(group), "trial")
        findings.append(f"Optuna's importances over {trials} point to {', '.join(axes)}.")
    findings += [*_whole_ladder(board, tables), *_mattered(board, differences(board, tables))]
    return Answer(headline, list(_scores(board, best)), choices, findings)


def _name(row: Row) -> str:
    return row.label or f"trial {row.entry.trial.number}"


def _is_clear(board: Leaderboard, comparison: Comparison, estimate: Estimate) -> bool:
    if board.split == "test":
        return comparison.verdict in ("better", "worse")
    return not comparison.caveat and not estimate.low <= 0 <= estimate.high


def _scores(board: Leaderboard, best: Entry) -> Iterator[tuple[str, str, str]]:
    hub = best.revision.record.hubs[best.trial.hub]
    shown = [(split, board.metric) for split in board.splits] + [(board.split, "accuracy")]
    for split, metric in dict.fromkeys(shown):
        majority = (hub.majority_val if split == "val" else hub.majority_test).get(metric)
        score = score_text(best.mean(split, metric), best.spread(split, metric))
        yield (
            f"{SPLIT_NAMES[split]} {metric_name(metric)}",
            score,
            f"majority baseline {score_text(majority)}",
        )
    cost = best.runs[0].cost
    yield "parameters", f"{cost.parameters:,}", f"{cost.multiply_adds:,} multiply-adds"


def _whole_ladder(board: Leaderboard, tables: Sequence[Table]) -> Iterator[str]:
    steps = ladder_steps(tables)
    if not steps:
        return
    start, end = steps[0][0].reference, steps[-1][1].entry
    if start and start.rank:
        gain = Evidence(board.metric, board.split).differences([end], start)[end].estimate
        measured = f"{SPLIT_NAMES[board.split]} {metric_name(board.metric)}"
        if gain:
            yield f"From the ladder's start, {measured} changed by {interval_text(gain)}."
    changed = sum(row.entry is not table.reference for table, row in steps)
    yield f"The pick changed the config in {changed} of {len(steps)} decided studies."


def _mattered(board: Leaderboard, found: Sequence[Difference]) -> Iterator[str]:
    clear = sorted((each for each in found if each.clear), key=lambda each: -abs(each.estimate.value))
    yield from (_reading(board, each) for each in clear[:_FINDINGS_SHOWN])
    if more := clear[_FINDINGS_SHOWN:]:
        yield f"The tables hold {counted(len(more), 'smaller difference')} beyond the noise."
    unrepeated = [each for each in found if each.comparison.caveat]
    if unclear := len(found) - len(clear) - len(unrepeated):
        yield f"In {unclear} of {counted(len(found), 'comparison')}, the difference could be noise."
    if unrepeated:
        close = sum(each.estimate.low <= 0 <= each.estimate.high for each in unrepeated)
        yield (
            f"With one seed there is no verdict. In {close} of {counted(len(unrepeated), 'comparison')}, "
            "the choice of photos alone could explain the difference."
        )
    if found and board.split == "val":
        yield "All this is exploratory, as validation chose the epochs and picks. Conclude with --test."


def _reading(board: Leaderboard, difference: Difference) -> str:
    estimate, p = difference.estimate, difference.comparison.p
    direction = "better" if (estimate.value > 0) == higher_is_better(board.metric) else "worse"
    verb, significance = ("looks", "") if p is None else ("is", f", p {p_text(p)}")
    claim = f"{difference.label} {verb} {direction} than {difference.reference}"
    return f"{difference.heading}: {claim} ({interval_text(estimate)}{significance})."
