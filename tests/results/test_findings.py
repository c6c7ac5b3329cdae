"""What the report's first screen claims, and what the notes say of undecided rows."""

from drsweep.results.leaderboard.build import build_leaderboard, cut
from drsweep.results.report import findings
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.notes import remedy_text
from tests.results import factory

SEEDS = (0, 1, 2)


def test_a_verdict_that_passes_only_its_own_table_is_no_finding(store):
    sweep = factory.Sweep(store, "long", "ladder")
    start = sweep.add({}, 1.0, SEEDS)
    for study, error in enumerate([3.0, *(1.1 + 0.02 * step for step in range(11))], start=1):
        other = sweep.add({"model.kernel": 10 + study}, error, SEEDS)
        sweep.study("ladder", f"Study {study}", {"3": start, "other": other}, start, pick=start)
    board = build_leaderboard([sweep.revision], test=True)
    in_tables = [table.rows[1].comparisons["test"] for table in board.tables]
    found = findings.differences(board, board.tables)
    assert found[0].clear
    assert sum(each.clear for each in found) < sum(each.verdict == "worse" for each in in_tables)
    assert all(each.comparison.p >= own.p for each, own in zip(found, in_tables, strict=True))
    assert findings.differences(board, cut(board, 2).tables[1:3]) == found[1:3]
    said = findings.what_mattered(board, board.tables, [])
    assert sum(" is worse than " in line for line in said) == min(5, sum(each.clear for each in found))


def test_only_undecided_rows_are_told_what_would_decide_them(store):
    board = build_leaderboard([factory.ablation(store).revision], test=True)
    (table,) = board.tables
    worse, undecided = (row.comparisons["test"] for row in table.rows[1:])
    assert (worse.verdict, worse.remedy, undecided.verdict) == ("worse", None, "not distinguishable")
    assert [note for note in text_tables(board)[0].advice if "would decide" in note] == [
        f'What would decide "Wider", if the difference holds: {remedy_text(undecided)}.'
    ]
