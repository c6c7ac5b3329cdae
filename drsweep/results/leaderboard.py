"""From a store's records to ranked and compared tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from drsweep.errors import InputError
from drsweep.metrics import COSTS, available_metrics
from drsweep.results.board import Effect, Leaderboard, Row, Table
from drsweep.results.comparisons import Comparison, Evidence, judge
from drsweep.results.entries import Entry, Split, Sweep, comparable_groups, read_sweep
from drsweep.results.external import add_external_scores
from drsweep.results.privacy import label_without_paths
from drsweep.results.ranking import rank
from drsweep.results.switches import find_switches
from drsweep.store.sweeps import Revision, Study

# Main effects read the predictions of every run, which --top is meant to spare a large sweep.
MAX_RUNS_FOR_EFFECTS_UNDER_TOP = 400


def build_leaderboard(
    revisions: Sequence[Revision], *, test: bool = False, top: int | None = None
) -> Leaderboard:
    """One sweep gives a table for each of its studies. Several give one, ranked by the first's objective."""
    sweeps = [read_sweep(revision) for revision in {str(each): each for each in revisions}.values()]
    objectives = revisions[0].record.objectives
    _check_objectives(revisions, objectives)
    entries = [entry for sweep in sweeps for entry in sweep.entries.values()]
    groups = [rank(group, objectives) for group in comparable_groups(entries)]
    order = {entry: index for index, entry in enumerate(entries)}
    tables = [_cut(table, top, order) for table in _tables(sweeps, groups)]
    if len(sweeps) == 1 and revisions[0].record.strategy == "grid":
        cells = [entry for entry in entries if entry.trial.confirms is None]
        _add_effects([table for table in tables if table.kind == "ranking"], cells)
    splits: tuple[Split, ...] = ("val", "test") if test else ("val",)
    for split in splits:
        evidence = Evidence(objectives[0], split)
        for table in tables:
            _compare(table, evidence)
    add_external_scores(tables, revisions, objectives[0])
    return Leaderboard(sweeps, objectives, splits, [each for group in groups for each in group[:top]], tables)


def _check_objectives(revisions: Sequence[Revision], objectives: Sequence[str]) -> None:
    for revision in revisions[1:]:
        for hub in revision.record.hubs.values():
            if missing := set(objectives) - {*available_metrics(hub.summary.classes), *COSTS}:
                raise InputError(
                    f"{revisions[0]} ranks by {min(missing)}, which the classes of {revision} do not have. "
                    f"Name {revision} first, or ask for a leaderboard of each."
                )


def _tables(sweeps: Sequence[Sweep], groups: Sequence[Sequence[Entry]]) -> list[Table]:
    tables: list[Table] = []
    labels: dict[Entry, str] = {}
    for sweep in sweeps:
        for study in sweep.studies:
            if len(sweeps) == 1:
                tables += _study_tables(sweep, study)
            elif study.kind != "ladder":  # whose labels mean nothing outside their study
                labels |= _labels(sweep, study)
    placed = {row.entry for table in tables for row in table.rows}
    for group in groups:
        for superseded, title in ((False, "Other trials" if placed else "Leaderboard"), (True, "The search")):
            rest = [entry for entry in group if entry.superseded == superseded and entry not in placed]
            if rest:
                rows = [Row(entry, labels.get(entry)) for entry in rest]
                tables.append(Table("ranking", title, rows, _leader(rest)))
    return tables


def _study_tables(sweep: Sweep, study: Study) -> list[Table]:
    labels = _labels(sweep, study)
    tables = []
    for group in comparable_groups(labels):
        if study.kind == "confirmation":
            group.sort(key=_place)
        numbered: dict[int | None, Entry] = {entry.trial.number: entry for entry in group}
        rows = [Row(entry, labels[entry]) for entry in group]
        reference = numbered.get(study.reference)
        if reference is None or reference.trial.status in ("diverged", "infeasible"):
            reference = _leader(group)  # the stated one will never have a score
        tables.append(Table(study.kind, study.title, rows, reference, numbered.get(study.pick), study.pinned))
    return tables


def _labels(sweep: Sweep, study: Study) -> dict[Entry, str]:
    # The records of a running sweep are read one after the other, so a study may be ahead of its trials.
    rows = [row for row in study.rows if row.trial in sweep.entries]
    suffix = " again" if study.kind == "confirmation" else ""
    return {sweep.entries[row.trial]: label_without_paths(row.label) + suffix for row in rows}


def _place(entry: Entry) -> float:
    return entry.rank or float("inf")


def _leader(entries: Sequence[Entry]) -> Entry | None:
    best = min(entries, key=_place)
    return best if best.rank else None


def _cut(table: Table, top: int | None, order: Mapping[Entry, int]) -> Table:
    if top is None:
        return table
    best = sorted((row.entry for row in table.rows), key=lambda entry: (_place(entry), order[entry]))
    kept = {table.reference, table.pick, *best[:top]}
    rows = [row for row in table.rows if row.entry in kept]
    return replace(table, rows=rows, hidden=len(table.rows) - len(rows))


def _add_effects(tables: Sequence[Table], entries: Sequence[Entry]) -> None:
    for table in tables:
        photos = table.hubs[0].summary.val_digest
        cells = [entry for entry in entries if entry.hub.val_digest == photos]
        if not table.hidden or sum(len(cell.trial.runs) for cell in cells) <= MAX_RUNS_FOR_EFFECTS_UNDER_TOP:
            table.effects = [Effect(switch) for switch in find_switches(cells)]


def _compare(table: Table, evidence: Evidence) -> None:
    split, reference = evidence.split, table.reference
    scores = evidence.scores([row.entry for row in table.rows if row.entry.rank])
    for row in table.rows:
        row.by_source[split] = evidence.by_source(row.entry)
        if row.entry.rank:
            row.estimates[split] = scores[row.entry]
    if reference and reference.rank:
        rows = [row for row in table.rows if row.entry.rank and row.entry is not reference]
        found = evidence.differences([row.entry for row in rows], reference)
        _record(rows, [found[row.entry] for row in rows], evidence)
    _record(table.effects, [evidence.contrast(each.switch.weights()) for each in table.effects], evidence)


def _record(lines: Sequence[Row | Effect], found: Sequence[Comparison], evidence: Evidence) -> None:
    if evidence.split == "test":
        found = judge(found, evidence.metric)
    for line, comparison in zip(lines, found, strict=True):
        line.comparisons[evidence.split] = comparison
