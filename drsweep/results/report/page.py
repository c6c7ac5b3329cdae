"""Puts the report's parts into its template."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
from ruamel.yaml import YAML

from drsweep import __version__
from drsweep.options import Json
from drsweep.redact import config_without_paths
from drsweep.results.leaderboard.board import Leaderboard, featured, row_of
from drsweep.results.leaderboard.build import PredictTta, build_leaderboard, cut
from drsweep.results.leaderboard.entries import Entry, comparable_groups
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.report import findings, search_figures, study_figures, winner_figures
from drsweep.results.report.drawing import Picture, style
from drsweep.results.report.importance import importances
from drsweep.results.tables import notes, wording
from drsweep.results.tables.columns import grids
from drsweep.results.tables.layout import has_content, panels, shared_notes
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.store.sweeps import Revision
from drsweep.text import printable

# The findings are of this many rows of each table, so that they are the same under any --top.
ROWS_IN_FINDINGS = 200

_CURVES_IN_COLOUR = 3
_CHARACTERS_ACROSS = 165


@dataclass(frozen=True)
class _Part:
    """What is said about the trials that share their validation photos. Most sweeps have one part."""

    hubs: str
    answer: findings.Answer | None
    config: str
    pictures: list[Picture]


def render_report(
    revision: Revision,
    *,
    test: bool = False,
    top: int | None = None,
    options: BoardOptions | None = None,
    predict_tta: PredictTta | None = None,
) -> bytes:
    """Return the page. `top` shortens its tables and its forest plot, and changes nothing else."""
    rows = top and max(top, ROWS_IN_FINDINGS)
    read = build_leaderboard(
        [revision], test=test, top=rows, all_effects=True, options=options, predict_tta=predict_tta
    )
    board, shown = cut(read, ROWS_IN_FINDINGS), cut(read, top)
    (sweep,) = board.sweeps
    with style():
        parts = [_part(board, shown, group) for group in comparable_groups(sweep.entries.values())]
    tables = grids(shown)
    hubs = [hub.summary for hub in sweep.revision.record.hubs.values()]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("drsweep.results.report", "."),
        autoescape=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"hub_text": wording.hub_text, "thousands": "{:,}".format}
    page = environment.get_template("page.html").render(
        revision=sweep.revision,
        summary=summary(board),
        warnings=[*damage_notes(read), *notes.hub_warnings(hubs), *notes.patient_warnings(board.tables)],
        parts=parts,
        grids=tables,
        panels=lambda grid: panels(grid, _CHARACTERS_ACROSS),
        has_content=has_content,
        shared_notes=shared_notes(tables),
        hubs=hubs,
        state=sweep.state,
        file=_yaml(config_without_paths(sweep.state.file)) if sweep.state else "",
        test=board.split == "test",
        version=__version__,
    )
    return page.encode()


def _part(board: Leaderboard, shown: Leaderboard, group: Sequence[Entry]) -> _Part:
    hubs = ", ".join(dict.fromkeys(entry.hub.name for entry in group))
    ranked = sorted((entry for entry in group if entry.rank), key=lambda entry: entry.rank or 0)
    if not ranked:
        return _Part(hubs, None, "", list(search_figures.learning_curves(board, group, [])))
    tables, shown_tables = (
        [table for table in each.tables if table.hubs[0].summary.val_digest == group[0].hub.val_digest]
        for each in (board, shown)
    )
    winner, shares = featured(group, tables), importances(group)
    references = [table.reference for table in tables[:1] if table.reference and table.reference.rank]
    leaders = list(dict.fromkeys([winner, *references, *ranked[:_CURVES_IN_COLOUR]]))[:_CURVES_IN_COLOUR]
    pictures = [
        *study_figures.forest(board, shown_tables),
        *study_figures.ladder_path(board, tables),
        *search_figures.learning_curves(board, group, leaders),
        *search_figures.history(board, group),
        *search_figures.importance(shares),
        *search_figures.pareto(board, group),
        *winner_figures.errors(board, row_of(winner, tables)),
    ]
    weighty = [axis for axis, share in shares.items() if share * len(shares) > 1][:3]
    return _Part(hubs, findings.answer(board, group, tables, weighty), _yaml(winner.config), pictures)


def _yaml(document: Json) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(document, text)
    return text.getvalue()
