"""Showing fewer rows changes no number."""

import re
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from drsweep.results.exports.rows import effect_records, trial_records
from drsweep.results.leaderboard import build as leaderboard
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.stats import comparisons
from drsweep.store import open_store
from tests.results import factory
from tests.results.factory import Hub, Sweep

TRIAL = st.tuples(st.floats(0.3, 2), st.sampled_from([1, 2, 2, 3]), st.booleans())


@settings(max_examples=8)
@given(st.lists(TRIAL, min_size=4, max_size=6), st.sampled_from(["grid", "ablation"]), st.booleans())
def test_a_row_holds_the_same_values_under_any_top(trials, strategy, test):
    with tempfile.TemporaryDirectory() as folder:
        hubs = [Hub("a", photos=40), Hub("b", photos=40, unnamed=40)]  # the same photos, but other patients
        sweep = Sweep(open_store(folder), strategy=strategy, hubs=hubs)
        for index, (error, seeds, hub) in enumerate(trials):
            changes = {"model.kernel": index // 2, "model.se": bool(index % 2)}
            sweep.add(changes, error, tuple(range(seeds)), hub=hubs[hub and index > 1])
        if strategy == "ablation":
            sweep.study("ablation", "Ablation", {f"row {n}": n for n in range(len(trials))}, reference=1)
        sweep.evaluate(Hub("other", photos=40, split_seed=5))
        whole = build_leaderboard([sweep.revision], test=test)
        for top in (1, 2):
            board = build_leaderboard([sweep.revision], test=test, top=top)
            assert trial_records(board) == trial_records(whole)[:top]
            assert effect_records(board) == effect_records(whole)


def test_the_top_of_a_large_sweep_reads_a_bounded_number_of_files(store, monkeypatch):
    monkeypatch.setattr(comparisons, "MAX_TRIALS_FOR_FLOOR", 3)
    monkeypatch.setattr(leaderboard, "MAX_RUNS_FOR_EFFECTS_UNDER_TOP", 10)
    revision = factory.switch_grid(store).revision
    whole = build_leaderboard([revision])
    keys, read = [], type(store).read
    monkeypatch.setattr(type(store), "read", lambda store, key: keys.append(key) or read(store, key))
    board = build_leaderboard([revision], top=1)
    assert trial_records(board) == trial_records(whole)[:1]
    assert [sum(key.endswith(end) for key in keys) for end in ("run.json", ".parquet")] == [3 * 2, 2]
    assert board.tables[0].effects_skipped
    assert build_leaderboard([revision], top=1, test=True).tables[0].effects


def test_the_reports_findings_are_the_same_under_any_top(sweeps, drsweep, tmp_path):
    def findings(top):
        page = tmp_path / "page.html"
        assert (
            drsweep("report", "parts", "--test", "--top", top, "--store", sweeps, "--output", page).code == 0
        )
        return re.search("<section>.*</section>", page.read_text(), re.DOTALL)[0]

    assert "“No SE” is worse than “base”" in (shortest := findings(1))
    assert shortest == findings(50)
