import csv
import io
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from drsweep.results.exports import render
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.store import open_store
from drsweep.store.sweeps import find_revision
from tests.results import factory
from tests.results.factory import Hub, Sweep

FORMATS = ["table", "csv", "json", "parquet", "markdown", "latex", "xlsx"]
NAMES = [
    "=1+1",
    "+ SE",
    "@sum(A1)",
    "#N/A",
    "a|b & <b>c</b> *d* _e_ [f](g) `h`",
    r"100% $x^2$ \input{y} ~z #1 -- [bold]",
    "λ=0.3 Größe ≥ 视网膜",
]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A board whose rows have names that look like markup."""
    store = open_store(str(tmp_path_factory.mktemp("named")))
    sweep = factory.ablation(store, [*NAMES, "two\nlines\x1b[31m"], hubs=[Hub("my_hub", photos=40)])
    return build_leaderboard([sweep.revision], test=True)


def text_of(board, format):
    content = render(board, format)
    if format == "xlsx":
        return str([list(sheet.values) for sheet in openpyxl.load_workbook(io.BytesIO(content))])
    return pd.read_parquet(io.BytesIO(content)).to_csv() if format == "parquet" else content.decode()


def test_the_flat_formats_hold_the_same_numbers_as_json(sweeps, leaderboard, rows, tmp_path):
    expected = rows(sweeps, "cct", "--test")
    for name, read in {"a.csv": pd.read_csv, "a.parquet": pd.read_parquet, "a.XLSX": pd.read_excel}.items():
        assert leaderboard(sweeps, "cct", "--test", "--output", tmp_path / "new" / name) == ""
        table = read(tmp_path / "new" / name)
        assert table["status"].tolist() == [row["status"] for row in expected] + ["baseline"]
        assert table["test_qwk"][:9].tolist() == pytest.approx([row["test_qwk"] for row in expected[:9]])
        assert table["config.optimizer.lr"][0] == pytest.approx(expected[0]["config"]["optimizer"]["lr"])
        assert table["val_difference"][1] == pytest.approx(expected[1]["tables"][0]["val_difference"])


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_names_its_origin_and_caveats_and_holds_no_ids_or_paths(store, format):
    sweep = Sweep(store, hubs=[Hub("drawn", photos=40, synthetic=True, leaky=True)])
    sweep.add({"image_size": 64, "model.weights": "/home/secret/w.pt"})
    sweep.add({"image_size": 16, "model.weights": None, "model.depths": [2, 2]})
    sweep.add(
        {"model.weights": 3}, status="failed", reason="OSError: /home/secret/x\n  File /home/secret/y.py"
    )
    text = text_of(build_leaderboard([sweep.revision], test=True), format)
    for word in ("cct@1", "drawn", "synthetic", "leaky", "upscaled"):
        assert word in text
    assert ("majority" in text.replace("below_majority", "")) == (format != "json")
    assert "secret" not in text


@pytest.mark.parametrize("format", FORMATS)
def test_a_sweep_without_trials_or_with_only_failures_is_exported(store, format):
    sweep = Sweep(store)
    assert render(build_leaderboard([sweep.revision]), format)
    sweep.add(status="failed", reason="Out of memory.")
    assert "Out of memory." in text_of(build_leaderboard([sweep.revision], test=True), format)


def test_names_are_no_formulas_in_csv(named):
    labels = [row["label"] for row in csv.DictReader(io.StringIO(text_of(named, "csv")))]
    assert labels[1:8] == ["'=1+1", "'+ SE", "'@sum(A1)", *NAMES[3:]]


def test_names_are_text_in_a_workbook(named):
    for sheet in openpyxl.load_workbook(io.BytesIO(render(named, "xlsx"))):
        kinds = {cell.value: cell.data_type for row in sheet for cell in row}
        assert [kinds[name] for name in NAMES] == ["s"] * len(NAMES)


def test_names_are_text_in_markdown(named):
    tokens = MarkdownIt("commonmark").enable("table").parse(text_of(named, "markdown"))
    plain = [t.children[0].content for t in tokens if t.children and [c.type for c in t.children] == ["text"]]
    assert set(NAMES) <= set(plain)


def test_names_cannot_command_a_terminal(named):
    text = text_of(named, "table")
    assert "[bold]" in text
    assert "two lines [31m" in text


def test_latex_has_the_best_in_bold_and_names_as_text(named):
    text = text_of(named, "latex")
    assert rf"\textbf{{{named.entries[0].mean('val', 'qwk'):.3f}}}" in text
    assert r"100\% \$x\textasciicircum{}2\$ \textbackslash{}input\{y\}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_alone_and_inside_a_paper(named, sweeps, store, tmp_path):
    long = Sweep(store)
    for kernel in range(120):
        long.add({"model.kernel": kernel}, status="infeasible")
    revisions = [long.revision, *(find_revision(sweeps, name) for name in ("cct", "steps", "switches"))]
    boards = [named, *(build_leaderboard([revision], test=True) for revision in revisions)]
    for index, board in enumerate(boards):
        (tmp_path / f"t{index}.tex").write_bytes(render(board, "latex"))
    inputs = "".join(rf"\input{{t{index}}}" for index in range(len(boards)))
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(opening + inputs + r"\typeout{Reached the end}\end{document}")
    for file in ("t0", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", file]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace").stdout
        assert f"Output written on {file}.pdf" in log
        assert "Overfull" not in log
        assert "too large" not in log
        assert "multiply" not in log  # defined labels
    assert "Reached the end" in log


def test_a_workbook_has_the_main_effects_as_numbers(sweeps):
    content = render(build_leaderboard([find_revision(sweeps, "switches")], test=True), "xlsx")
    effects = pd.read_excel(io.BytesIO(content), "Main effects", index_col="switch")
    assert effects.loc["model.se", "test_low"] > 0


@pytest.mark.parametrize(("name", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_the_predictions_give_the_tables_scores(sweeps, rows, tmp_path, name, read):
    best = rows(sweeps, "parts", "--predictions", tmp_path / name)[0]
    assert set(read(tmp_path / name)["split"]) == {"val"}
    rows(sweeps, "parts", "--test", "--predictions", tmp_path / name)
    photos = read(tmp_path / name)
    assert len(photos) == 3 * 3 * 2 * 120  # trials, seeds, splits, photos
    own = photos[(photos["trial"] == best["trial"]) & (photos["split"] == "val")]
    assert (own["label"] == own["predicted"]).mean() == pytest.approx(best["val_accuracy"])
    assert (own.filter(like="probability_").to_numpy().argmax(1) == own["predicted"]).all()
