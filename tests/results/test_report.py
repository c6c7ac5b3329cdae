import base64
import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest

from drsweep.results.leaderboard.entries import read_sweep
from drsweep.results.leaderboard.ranking import rank
from drsweep.results.report.importance import importances
from drsweep.results.report.winner_figures import youden_point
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
    assert page.index("Trial 4 leads on validation") < page.index("What mattered") < page.index("<table")
    assert list(figures) == [
        "Effects",
        "Learning curves",
        "Search history",
        "Importance of the axes",
        "Pareto front: QWK and parameters",
        "Confusion matrix",
        "ROC curves",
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
    assert "Study 2: model.kernel: 5 is better than 3" in page
    assert "Study 3: batch_size → 256" in figures["The ladder&#39;s path"]


def test_names_stay_text_in_the_page_and_in_its_figures(store, report):
    name = r"<script>$\x$ 视</script>"
    factory.ablation(store, [name], hubs=[Hub("<i>", synthetic=True)])
    page, figures = report(store, "--output", "page.html")
    assert "<script" not in page
    assert "<i>" not in page
    assert f"{name} looks worse than base" in unescape(page)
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
