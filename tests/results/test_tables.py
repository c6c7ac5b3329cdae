"""How tables look: what fits a terminal, how rows are named, and what a paper gets."""

import re
from itertools import pairwise

import pytest

from drsweep.results.exports import render
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import fitted, remainder
from drsweep.results.tables.names import setting_text, settings
from drsweep.results.tables.terminal import plain_text
from drsweep.store.sweeps import find_revision
from tests.results import factory


def board_of(store, name, metrics=(), **options):
    return build_leaderboard([find_revision(store, name)], options=BoardOptions(metrics), **options)


@pytest.mark.parametrize("test", [False, True])
@pytest.mark.parametrize("name", ["cct", "steps", "switches", "parts"])
def test_each_table_is_one_block_at_80_columns_and_width_only_adds_columns(sweeps, name, test):
    board = board_of(sweeps, name, test=test)
    text, tables = plain_text(board, 80), text_tables(board)
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall(r"(?m)^-+$", text)) == len(tables)
    assert "referable sensitivity" in " ".join(text.split())
    for table in tables:
        left_out = [set(fitted(table.columns, width).left_out) for width in range(80, 400, 8)]
        assert all(wider <= narrower for narrower, wider in pairwise(left_out))
        assert left_out[0] > left_out[-1] == set() or table.title == "Main effects"


def test_a_rows_score_interval_difference_and_verdict_share_a_line(sweeps):
    text = plain_text(board_of(sweeps, "parts", test=True), 80)
    assert re.search(r"No SE +0\.\d{3} \[0\.\d{3}, 0\.\d{3}\] +-0\.\d{3} +worse", text)


@pytest.mark.parametrize("width", [50, 80])
def test_no_width_drops_a_metric_that_was_asked_for(sweeps, width):
    metrics = ("referable_auc", "referable_specificity_at_90", "ece", "brier")
    board = board_of(sweeps, "parts", metrics, test=True)
    text, row = plain_text(board, width), board.tables[0].rows[1]
    for measure in (row.measure("test", metric) for metric in metrics):
        assert f"[{measure.estimate.low:z.3f}, {measure.estimate.high:z.3f}]" in text
        assert f"{measure.comparison.estimate.low:+z.3f}" in text


def test_rows_are_named_by_their_settings_and_pruned_trials_share_a_line(store):
    sweep = factory.Sweep(store)
    config = {"optimizer.lr": 0.006512345, "loss.name": "regression"}
    sweep.add(config)
    sweep.add({"optimizer.lr": 0.001}, status="pruned", curve=[0.1, 0.4])
    sweep.add({"optimizer.lr": 0.002}, status="pruned", curve=[0.1, 0.3, 0.2])
    sweep.study("confirmation", "Finalists", {"trial 0": sweep.add(config, seeds=(5, 6), confirms=0)})
    for top in (None, 1):
        finalists, search = text_tables(build_leaderboard([sweep.revision], top=top))
        for table in (finalists, search):
            assert next(c for c in table.columns if c.wraps).cells == ["lr 6.5e-3, regression", "majority"]
        assert (
            search.notes[0]
            == "2 trials were pruned after 2 to 3 epochs, at a validation QWK of 0.400 at best."
        )


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.001, "1e-3"),
        (0.00125, "1.25e-3"),
        (0.0099999, "0.01"),
        (0.312345, "0.31"),
        (1e-10, "1e-10"),
        ([None], "[none]"),
    ],
)
def test_a_setting_is_short_and_a_typed_number_keeps_its_digits(value, text):
    assert setting_text(value) == text


def test_a_switch_is_named_by_its_presence():
    axes = ["augment", "model.se"]
    assert settings({"augment": None, "model": {"se": True}}, axes) == ["no augment", "se"]
    assert settings({"augment": {"flips": True}, "model": {"se": False}}, axes) == ["augment", "no se"]


def test_latex_has_one_labelled_tabular_in_each_float_and_no_empty_row(store):
    sweep = factory.ladder(store)
    sweep.study("ladder", "Study 3: ema", {"null": 2, "0.99": sweep.add({"ema": 0.99}, status="failed")}, 2)
    board = build_leaderboard([sweep.revision], test=True)
    text = render(board, "latex").decode()
    floats = text.split(r"\begin{table}")[1:]
    assert {(each.count(r"\begin{tabular}"), each.count(r"\label{")) for each in floats} == {(1, 1)}
    assert len(set(re.findall(r"\\label\{(.*)\}", text))) == len(floats)
    assert "null" not in text
    assert not re.search(r"\\caption.*(--|@1)", text)
    rows = [line.removesuffix(r"\\").split("&") for line in text.splitlines() if " & " in line]
    assert all("".join(cells[2:]).strip() for cells in rows)


def test_the_supplement_holds_every_column_that_a_float_leaves_out(sweeps):
    (table,) = text_tables(board_of(sweeps, "cct", test=True))
    left_out = fitted(table.columns, 125).left_out
    assert set(left_out) <= {column for block in remainder(table.columns, left_out, 125) for column in block}
    assert left_out


def test_a_scores_interval_stays_within_the_metrics_range(store):
    sweep = factory.Sweep(store, hubs=[factory.Hub(photos=20)])
    sweep.add(error=0.4, seeds=(0, 1))
    measures = build_leaderboard([sweep.revision]).tables[0].rows[0].scorings["val"].measures
    assert max(measure.estimate.high for measure in measures.values()) == 1
