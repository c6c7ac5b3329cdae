"""Puts the report's parts into its template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import jinja2

from drsweep import __version__
from drsweep.config.yaml_file import as_yaml
from drsweep.pages import page_environment
from drsweep.redact import config_without_paths
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.build import PredictTta, build_leaderboard, cut
from drsweep.results.leaderboard.entries import Entry, comparable_groups
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.report import opening, repeating, search_figures, study_figures, winner_figures
from drsweep.results.report.drawing import Picture, style
from drsweep.results.report.findings import what_mattered
from drsweep.results.report.flow import flow_figure, photo_flow
from drsweep.results.report.importance import importances
from drsweep.results.report.methods import methods
from drsweep.results.tables import notes, wording
from drsweep.results.tables.columns import text_tables
from drsweep.results.tables.layout import split_notes
from drsweep.results.tables.summary import damage_notes, summary
from drsweep.results.tables.winner import Winner, winners_of
from drsweep.store.hubs import HubRecord, HubSummary, find_hub
from drsweep.store.sweeps import Revision
from drsweep.text import slug

# The findings are of this many rows of each table, so that they are the same under any --top.
ROWS_IN_FINDINGS = 200

_CURVES_IN_COLOUR = 3


@dataclass(frozen=True)
class Report:
    page: bytes
    pictures: dict[str, Picture]
    """By a name that suits a file."""


@dataclass
class _Part:
    """What is said about the trials that share their validation photos. Most sweeps have one part."""

    hubs: str
    winner: Winner | None
    flow: Picture | None
    of_sweep: list[Picture]
    of_winner: list[Picture] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    methods: list[tuple[str, str]] = field(default_factory=list)


def build_report(
    revision: Revision,
    *,
    test: bool = False,
    top: int | None = None,
    options: BoardOptions | None = None,
    predict_tta: PredictTta | None = None,
) -> Report:
    """Return the page and its figures. `top` shortens its tables and its forest plot, and nothing else."""
    rows = top and max(top, ROWS_IN_FINDINGS)
    read = build_leaderboard(
        [revision], test=test, top=rows, all_effects=True, options=options, predict_tta=predict_tta
    )
    board, shown = cut(read, ROWS_IN_FINDINGS), cut(read, top)
    (sweep,) = board.sweeps
    winners = {winner.row.entry.hub.val_digest: winner for winner in winners_of(board)}
    with style():
        groups = comparable_groups(sweep.entries.values())
        parts = [_part(board, shown, group, winners.get(group[0].hub.val_digest)) for group in groups]
    tables = text_tables(shown)
    own_notes, shared_notes = split_notes(tables, [table.columns for table in tables])
    hubs = [hub.summary for hub in revision.record.hubs.values()]
    page = _template().render(
        board=board,
        revision=revision,
        summary=summary(board),
        warnings=[*damage_notes(read), *notes.hub_warnings(hubs)],
        parts=parts,
        tables=list(zip(tables, own_notes, strict=True)),
        shared_notes=shared_notes,
        hubs=[(hub, _record_of(revision, hub)) for hub in hubs],
        state=sweep.state,
        sweep_file=as_yaml(config_without_paths(sweep.state.file)) if sweep.state else "",
        version=__version__,
    )
    return Report(page.encode(), dict(_named_pictures(parts)))


def _template() -> jinja2.Template:
    environment = page_environment("drsweep.results.report")
    environment.filters |= {
        "hub_text": wording.hub_text,
        "hub_file": repeating.hub_file,
        "report_command": repeating.report_command,
        "yaml": as_yaml,
    }
    environment.globals |= {"scorecard": opening.scorecard, "weaknesses": opening.weaknesses}
    return environment.get_template("page.html")


def _record_of(revision: Revision, hub: HubSummary) -> HubRecord | None:
    record = find_hub(revision.store, hub.fingerprint)
    return record and record.named(hub.name)


def _part(board: Leaderboard, shown: Leaderboard, group: Sequence[Entry], winner: Winner | None) -> _Part:
    hubs = ", ".join(dict.fromkeys(entry.hub.name for entry in group))
    entry = winner.row.entry if winner else group[0]
    flow = photo_flow(entry.revision.store, entry.hub)
    drawn_flow = flow_figure(entry.hub, flow) if flow else None
    if winner is None:
        return _Part(hubs, None, drawn_flow, list(search_figures.learning_curves(board, group, [])))
    ranked = sorted((each for each in group if each.rank), key=lambda each: each.rank or 0)
    ranked = [each for each in ranked if each.superseded == entry.superseded]  # no finalist twice
    references = [table.reference for table in winner.tables[:1] if table.reference and table.reference.rank]
    leaders = list(dict.fromkeys([entry, *references, *ranked[:_CURVES_IN_COLOUR]]))[:_CURVES_IN_COLOUR]
    shown_tables = [t for t in shown.tables if t.hubs[0].summary.val_digest == entry.hub.val_digest]
    shares = importances(group)
    of_sweep = [
        *study_figures.forest(board, shown_tables),
        *study_figures.ladder_path(board, winner.tables),
        *search_figures.learning_curves(board, group, leaders),
        *search_figures.history(board, group),
        *search_figures.importance(shares),
        *search_figures.pareto(board, group),
    ]
    of_winner = [
        *winner_figures.clinical_figures(board, winner),
        *search_figures.losses(entry),
        *study_figures.subgroups(board, winner),
    ]
    weighty = [axis for axis, share in shares.items() if share * len(shares) > 1][:3]
    findings = what_mattered(board, winner.tables, weighty)
    described = methods(board, winner, _record_of(entry.revision, entry.hub), flow)
    return _Part(hubs, winner, drawn_flow, of_sweep, of_winner, findings, described)


def _named_pictures(parts: Sequence[_Part]) -> Iterator[tuple[str, Picture]]:
    for number, part in enumerate(parts, start=1):
        for picture in filter(None, [*part.of_winner, *part.of_sweep, part.flow]):
            yield slug(picture.title) + f"-{number}" * (len(parts) > 1), picture
