"""The columns that all kinds of tables share: scores with their intervals, and differences."""

from collections.abc import Sequence
from functools import partial

from drsweep.classes import Classes
from drsweep.metrics import signed
from drsweep.results.leaderboard.board import Measure
from drsweep.results.stats.comparisons import ONE_SEED, Comparison
from drsweep.results.tables.layout import COMPARISON, Column, Priority
from drsweep.results.tables.wording import bounds_text, metric_name, p_text, referable_text, score_text

CLINICAL = {"referable_sensitivity": "sens.", "referable_specificity": "spec."}
REFERENCE = "ref."
INTERVAL = "95% CI"

Measures = Sequence[Measure | None]
"""One for each row. None leaves its cell empty."""


def score_column(
    priority: Priority,
    place: str,
    metric: str,
    measures: Measures,
    classes: Classes,
    rivals: int = 0,
    group: str = "",
) -> Column:
    """Return a metric's scores, with the best of the first `rivals` rows in bold."""
    scored = {
        index: round(each.value, 3)
        for index, each in enumerate(measures[:rivals])
        if each and each.value is not None
    }
    extreme = max(scored.values(), key=partial(signed, metric), default=None)
    best = frozenset(index for index, value in scored.items() if value == extreme)
    note = f"Sensitivity (sens.) and specificity (spec.) are for {referable_text(classes)}."
    return Column(
        priority,
        f"{place} {metric_name(metric)}".strip(),
        [score_text(each.value) if each else "" for each in measures],
        numeric=True,
        best=best if len(best) < len(scored) else frozenset(),
        brief=f"{place} {CLINICAL[metric]}".strip() if metric in CLINICAL else None,
        note=note if metric in CLINICAL else "",
        group=group or ("clinical" if priority is Priority.CLINICAL else metric),
    )


def interval_column(priority: Priority, score: Column, measures: Measures) -> Column:
    cells = [bounds_text(each.estimate) if each else "" for each in measures]
    return Column(priority, INTERVAL, cells, numeric=True, follows=score, group=score.group)


def spread_column(score: Column, measures: Measures, between: str) -> Column:
    cells = ["" if not each or each.spread is None else f"± {each.spread:.3f}" for each in measures]
    note = f"SD is the standard deviation between {between}."
    return Column(Priority.DETAIL, "SD", cells, numeric=True, follows=score, note=note)


def difference_columns(
    found: Sequence[Comparison | None],
    reference: int | None = None,
    *,
    name: str = "",
    in_full: bool = False,
    is_judged: bool = False,
    beside: Column | None = None,
) -> list[Column]:
    """Return differences with their intervals, p-values and verdicts.

    Args:
        found: Each row's comparison.
        reference: The row that the others are compared with.
        name: Says what the differences are in, where a table has several kinds.
        in_full: Never leave out the intervals and p-values.
        is_judged: Whether the differences can have verdicts.
        beside: The scores of a further metric, which its differences stay with, without any remarks.
    """
    if not any(found):
        return []
    estimates = [each.estimate if each else None for each in found]
    values = [f"{each.value:+z.3f}" if each else "" for each in estimates]
    if reference is not None:
        values[reference] = REFERENCE
    column = partial(Column, numeric=True, group=beside.group if beside else COMPARISON)
    difference = column(Priority.ALWAYS, f"{name} difference".strip(), values, brief=f"{name} diff.".strip())
    bounds = [f"[{each.low:+z.3f}, {each.high:+z.3f}]" if each else "" for each in estimates]
    p_values = [p_text(each.p) if each and each.p is not None else "" for each in found]
    verdicts = [
        (each.verdict or each.caveat or "")
        if not beside and each and (is_judged or not each.estimate)
        else ""
        for each in found
    ]
    if set(verdicts) <= {"", ONE_SEED}:  # a note says it once
        verdicts = [""] * len(found)
    return [
        difference,
        column(
            Priority.ALWAYS if in_full else Priority.DIFFERENCE_INTERVAL, INTERVAL, bounds, follows=difference
        ),
        column(Priority.ALWAYS if in_full else Priority.P_VALUE, "p", p_values),
        column(Priority.ALWAYS, "verdict" if is_judged else "remark", verdicts, numeric=False),
    ]
