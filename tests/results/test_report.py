import base64
import re
import shutil
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from drsweep.config.hub_file import load_hub_file
from drsweep.hub.ledger import Line, write_ledger
from drsweep.options import resolved
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.entries import read_sweep
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.ranking import rank
from drsweep.results.report.flow import photo_flow
from drsweep.results.report.graders import graded_sets
from drsweep.results.report.importance import importances
from drsweep.results.report.opening import weaknesses
from drsweep.results.report.repeating import hub_file
from drsweep.results.report.winner_figures import youden_point
from drsweep.results.tables.winner import winners_of
from drsweep.store.hubs import HubRecord
from drsweep.store.predictions import Predictions
from tests.results import factory
from tests.results.factory import Hub, Sweep


@pytest.fixture
def report(drsweep, tmp_path, monkeypatch):
    """The page, and the text in each of its figures by title."""
    monkeypatch.chdir(tmp_path)

    def run(store, *arguments):
        finished = drsweep("report", "--store", store, *arguments)
        assert finished.code == 0, finished.err
        page = (tmp_path / finished.out.strip()).read_text()
        images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)" alt="([^"]*)"', page)
        texts = {title: ElementTree.fromstring(base64.b64decode(svg)).itertext() for svg, title in images}
        return re.sub(r'base64,[^"]*', "", page), {title: " ".join(text) for title, text in texts.items()}

    return run


def test_a_searchs_report_is_whole_offline_and_free_of_ids_and_paths(sweeps, report):
    page, figures = report(sweeps, "cct")
    order = [
        "Trial 4 leads",
        "lr 1.7e-3, cross_entropy",
        "referable sensitivity",
        "What is wrong",
        "What mattered",
    ]
    assert [page.index(text) for text in order] == sorted(page.index(text) for text in order)
    assert page.count('<table class="results">') == 1
    assert "lr 1.7e-3, cross_entropy" in figures["Learning curves"]
    assert list(figures) == [
        "Referable ROC curve",
        "Reliability diagram",
        "Recall by grade",
        "Confusion matrix",
        "ROC curves by grade",
        "Training and validation loss",
        "Effects",
        "Learning curves",
        "Search history",
        "Importance of the axes",
        "Pareto front: QWK and parameters",
    ]
    assert "drsweep launch cct.yaml --set base.epochs=4" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "secret" not in page + str(figures)
    assert "test QWK" not in page + str(figures)


def test_a_ladders_winner_is_its_last_pick_and_not_its_highest_score(store, report):
    sweep = factory.ladder(store)
    cheap = sweep.add({"model.kernel": 5, "batch_size": 256}, 0.8, seeds=(0, 1, 2))
    sweep.study("ladder", "Study 3: batch_size", {"64": 2, "256": cheap}, 2, pick=cheap)
    page, figures = report(store, "--test")
    assert f"The ladder ends at trial {cheap}" in page
    assert "Study 2: model.kernel: “5” is better than “3”" in page
    assert "Study 3: batch_size → 256" in figures["The ladder&#39;s path"]


def test_names_stay_text_in_the_page_and_in_its_figures(store, report):
    name = r"<script>$\x$ 视</script>"
    factory.ablation(store, [name], hubs=[Hub("<i>", synthetic=True)])
    page, figures = report(store, "--output", "page.html")
    assert "<script" not in page
    assert "<i>" not in page
    assert f"“{name}” looks worse than “base”" in unescape(page)
    assert name in figures["Effects"]
    assert "is synthetic" in page


def test_a_sweep_with_nothing_finished_still_gets_a_report(store, report):
    sweep = Sweep(store)
    assert "There are no trials to show." in report(store)[0]
    sweep.add(status="failed", reason="Out of memory.")
    page, figures = report(store)
    assert ("There is no winner" in page, "Out of memory." in page, figures) == (True, True, {})
    sweep.add({"model.kernel": 1}, status="running", curve=[None, 0.2])
    assert list(report(store)[1]) == ["Learning curves"]


def test_the_axis_that_decides_the_score_is_the_most_important(store):
    entries = list(
        read_sweep(factory.search(store, trials=30, hubs=[Hub(photos=60)]).revision).entries.values()
    )
    rank(entries, ["qwk"])
    assert importances(entries)["optimizer.lr"] > 0.7
    assert importances(entries[:5]) == {}


def test_youdens_threshold_is_chosen_on_validation_and_applied_to_test():
    def split(labels, chances):
        return Predictions(None, None, None, np.array(labels), None, np.array([chances, chances]).T)

    validation = split([0, 0, 1, 1], [0.1, 0.4, 0.6, 0.9])
    test = split([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.7])
    assert youden_point(validation, test, label=1) == (0.6, 0.5, 1.0)


def test_a_report_is_not_written_under_another_formats_name(sweeps, drsweep, tmp_path):
    finished = drsweep("report", "--store", sweeps, "--output", tmp_path / "report.pdf")
    assert (finished.code, "a report is HTML" in finished.err) == (2, True)


def test_figures_that_say_nothing_are_left_out_and_the_rest_are_saved(store, report, drsweep, tmp_path):
    sweep = factory.ablation(store, hubs=[Hub(sources=("north", "south"))])
    sweep.add({"model.kernel": 1}, error=2, parameters=1004)
    _, figures = report(store, "--by", "source", "--figures", "paper")
    assert not [title for title in figures if title.startswith(("Search", "Pareto", "Importance"))]
    assert "south (60)" in figures["Subgroups by source"]
    assert len(list(tmp_path.glob("paper/*.svg"))) == len(list(tmp_path.glob("paper/*.pdf"))) == len(figures)
    assert (tmp_path / "paper/referable-roc-curve.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "paper/effects.svg").write_text("edited")
    refused = drsweep("report", "--store", store, "--figures", "paper")
    assert (refused.code, (tmp_path / "paper/effects.svg").read_text()) == (2, "edited")


def test_the_figures_numbers_are_those_of_the_tables(store):
    sweep = factory.ablation(store)
    sweep.evaluate(Hub("other", split_seed=3))
    metrics = ("referable_auc", "referable_specificity_at_90", "sensitivity_reached_at_90", "ece")
    board = build_leaderboard([sweep.revision], test=True, options=BoardOptions(metrics))
    (winner,) = winners_of(board)
    for graded, (_, scoring) in zip(graded_sets(board, winner.row), winner.scorings, strict=True):
        assert [*map(graded.mean, metrics)] == pytest.approx([scoring.scores[m] for m in metrics], abs=1e-5)


def test_a_winner_that_fails_on_another_dataset_is_said_to(store):
    sweep, other = factory.ablation(store), Hub("other", split_seed=3)
    other.answers["test"] = lambda grades: np.maximum(grades, 2)
    sweep.evaluate(other)
    board = build_leaderboard([sweep.revision], test=True)
    said = " ".join(weaknesses(board, next(winners_of(board))))
    assert "On other, its grades refer 100% of the photos that need no referral." in said
    assert re.search(r"referable specificity falls from 0\.\d\d to 0\.00", said)
    assert "On test" not in said


def test_the_flow_counts_each_exclusion_and_names_no_photo(store):
    hub = Sweep(store).hubs[0].summary
    reasons = [
        "copy: secret/1 is kept",
        "copy: secret/2 is kept",
        "no grade",
        "unreadable /home/secret/a.png",
    ]
    lines = [Line(f"secret/x{n}", reason=reason) for n, reason in enumerate(reasons)]
    lines += [
        Line(f"secret/{n}", patient=f"p{n // 2}", rows=(1, 0, 0) if n < 4 else (0, 0, 1)) for n in range(6)
    ]
    write_ledger(store, hub.fingerprint, lines)
    flow = photo_flow(store, hub)
    assert flow.left_out == {"copy": 2, "no grade": 1, "unreadable (path left out)": 1}
    assert (flow.listed, [(part.photos, part.patients) for part in flow.parts][::2]) == (10, [(4, 2), (2, 1)])


def test_the_hub_file_gives_the_same_hub_and_holds_no_path(tmp_path):
    source = "{name: table, file: /home/secret/labels.csv, path: secret/photos, patient_pattern: '/(p\\d+)/'}"
    (tmp_path / "a.yaml").write_text(f"sources: [{source}]\nrecipe: []\nsplit: {{folds: 3}}\nroot: /secret")
    spec = load_hub_file(str(tmp_path / "a.yaml"))
    text = hub_file(HubRecord(summary=Hub().summary, spec=resolved(spec), shards=()))
    (tmp_path / "b.yaml").write_text(text)
    again = load_hub_file(str(tmp_path / "b.yaml"))
    assert (again.identity(), again.sources[0].patient_pattern) == (spec.identity(), r"/(p\d+)/")
    assert "secret" not in text


def test_the_methods_of_a_store_from_0_1_0_follow_its_records(report, tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "released/format-1/store", tmp_path / "old")
    page, figures = report(store, "--test")
    for sentence in (
        "All 40 listed photos were used.",
        "Photos were split at random by patient",
        "20 training, 10 validation and 10 test photos.",
        "prepared by cropping to the retina, then stored at 8 × 8 pixels.",
        "trained for 2 epochs in batches of 256, with the regression loss",
        "An ablation tried 3 configurations (1 infeasible)",
        "drsweep 0.1.0, PyTorch 2.14.1+cu130 and Python 3.11.7, on a CPU, in float32.",
    ):
        assert sentence in page
    assert "validation" not in figures["Training loss"]
    assert "20 photos of 10 patients" in figures["Flow of photos"]
