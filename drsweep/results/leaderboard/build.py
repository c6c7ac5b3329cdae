"""From a store's records to ranked and compared tables."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from drsweep.errors import InputError, suggest
from drsweep.metrics import COSTS, available_metrics
from drsweep.redact import label_without_paths
from drsweep.results.leaderboard.board import Effect, Leaderboard, Row, Table
from drsweep.results.leaderboard.damage import find_losses
from drsweep.results.leaderboard.entries import Entry, Split, SweepResults, comparable_groups, read_sweep
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.ranking import rank
from drsweep.results.leaderboard.switches import find_switches
from drsweep.store.sweeps import Revision, Study
from drsweep.text import listed

# Main effects read the predictions of every run, which --top is meant to spare a large sweep.
MAX_RUNS_FOR_EFFECTS_UNDER_TOP = 1_000


PredictTta = Callable[[Sequence[Entry]], None]
"""Stores the predictions that `--tta` reads for these trials. It needs torch, so a command supplies it."""


def build_leaderboard(
    revisions: Sequence[Revision],
    *,
    test: bool = False,
    top: int | None = None,
    all_effects: bool = False,
    options: BoardOptions | None = None,
    predict_tta: PredictTta | None = None,
) -> Leaderboard:
    """One sweep gives a table for each of its studies. Several give one, ranked by the first's objective.

    `top` changes no number. Unless `test` or `all_effects` is set, it spares a large grid its main effects.
    """
    board = cut(rank_trials(revisions, test, options), top)
    if len(board.sweeps) == 1 and revisions[0].record.strategy == "grid":
        cells = [entry for entry in board.sweeps[0].entries.values() if entry.trial.confirms is None]
        _add_effects([table for table in board.tables if table.kind == "ranking"], cells, test or all_effects)
    return _measured(board, predict_tta)


def measure_alone(entry: Entry, options: BoardOptions, predict_tta: PredictTta) -> Leaderboard:
    """Return a board whose one row is this trial, on both splits and on other datasets."""
    entry.rank = 1
    sweep = SweepResults(entry.revision, None, {entry.trial.number: entry}, [entry.trial])
    table = Table("ranking", "", [Row(entry)], entry)
    objectives = entry.revision.record.objectives
    return _measured(
        Leaderboard([sweep], objectives, ("val", "test"), [entry], [table], [], options), predict_tta
    )


def _measured(board: Leaderboard, predict_tta: PredictTta | None) -> Leaderboard:
    from drsweep.results.leaderboard.measuring import BoardMeasurer  # which `rank_trials` does without

    measurer = BoardMeasurer(board)
    if board.options.method.tta and predict_tta:
        predict_tta(measurer.needed)
    return measurer.measure()


def rank_trials(
    revisions: Sequence[Revision], test: bool = False, options: BoardOptions | None = None
) -> Leaderboard:
    """Return the ranked tables without intervals or comparisons, so that no run is read."""
    sweeps = [read_sweep(revision) for revision in {str(each): each for each in revisions}.values()]
    objectives = revisions[0].record.objectives
    _check_objectives(revisions, objectives)
    entries = [entry for sweep in sweeps for entry in sweep.entries.values()]
    groups = [rank(group, objectives) for group in comparable_groups(entries)]
    losses = [find_losses(sweep) for sweep in sweeps]
    splits: tuple[Split, ...] = ("val", "test") if test else ("val",)
    ranked = [entry for group in groups for entry in group]
    whole = _tables(sweeps, groups, losses[0].trials)
    board = Leaderboard(sweeps, objectives, splits, ranked, whole, losses, options or BoardOptions())
    return board if board.options.reference is None else _with_reference(board, board.options.reference)


def cut(board: Leaderboard, top: int | None) -> Leaderboard:
    """Keep each table's `top` best rows, with its reference and its pick."""
    if top is None:
        return board
    entries = [entry for group in comparable_groups(board.entries) for entry in group[:top]]
    return replace(board, entries=entries, tables=[_cut(table, top, board.sweeps) for table in board.tables])


def _check_objectives(revisions: Sequence[Revision], objectives: Sequence[str]) -> None:
    for revision in revisions[1:]:
        for hub in revision.record.hubs.values():
            if missing := set(objectives) - {
                *available_metrics(hub.summary.classes),
                *COSTS,
                *revision.record.objectives,
            }:
                raise InputError(
                    f"{revisions[0]} ranks by {min(missing)}, which the classes of {revision} do not have. "
                    f"Name {revision} first, or ask for a leaderboard of each."
                )


def _tables(
    sweeps: Sequence[SweepResults], groups: Sequence[Sequence[Entry]], lost: Collection[int]
) -> list[Table]:
    tables: list[Table] = []
    labels: dict[Entry, str] = {}
    for sweep in sweeps:
        for study in sweep.studies:
            if len(sweeps) == 1:
                tables += _study_tables(sweep, study, lost)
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


def _study_tables(sweep: SweepResults, study: Study, lost: Collection[int]) -> list[Table]:
    labels = _labels(sweep, study)
    tables = []
    for group in comparable_groups(labels):
        if study.kind == "confirmation":
            group.sort(key=_place)
        numbered: dict[int | None, Entry] = {entry.trial.number: entry for entry in group}
        rows = [Row(entry, labels[entry]) for entry in group]
        reference = numbered.get(study.reference)
        is_elsewhere = reference is None and study.reference not in lost
        if is_elsewhere or (reference and reference.trial.status in ("diverged", "infeasible")):
            reference = _leader(group)  # the stated one will never have a score
        pick = numbered.get(study.pick)
        tables.append(
            Table(study.kind, study.title, rows, reference, pick, study.pinned, incumbent=reference)
        )
    return tables


def _labels(sweep: SweepResults, study: Study) -> dict[Entry, str]:
    # The records of a running sweep are read one after the other, so a study may be ahead of its trials.
    rows = [row for row in study.rows if row.trial in sweep.entries]
    suffix = " again" if study.kind == "confirmation" else ""
    return {sweep.entries[row.trial]: label_without_paths(row.label) + suffix for row in rows}


def _place(entry: Entry) -> float:
    return entry.rank or float("inf")


def _leader(entries: Sequence[Entry]) -> Entry | None:
    best = min(entries, key=_place)
    return best if best.rank else None


def _cut(table: Table, top: int, sweeps: Sequence[SweepResults]) -> Table:
    order = {id(sweep.revision): index for index, sweep in enumerate(sweeps)}
    entries = [row.entry for row in table.rows]
    best = sorted(entries, key=lambda entry: (_place(entry), order[id(entry.revision)], entry.trial.number))
    kept = {table.reference, table.pick, *best[:top]}
    hidden = (*table.hidden, *(entry for entry in entries if entry not in kept))
    return replace(table, rows=[row for row in table.rows if row.entry in kept], hidden=hidden)


def _add_effects(tables: Sequence[Table], entries: Sequence[Entry], however_many: bool) -> None:
    for table in tables:
        photos = table.hubs[0].summary.val_digest
        cells = [entry for entry in entries if entry.hub.val_digest == photos]
        is_large = sum(len(cell.trial.runs) for cell in cells) > MAX_RUNS_FOR_EFFECTS_UNDER_TOP
        table.effects_skipped = is_large and bool(table.hidden) and not however_many
        if not table.effects_skipped:
            table.effects = [Effect(switch) for switch in find_switches(cells)]


def _with_reference(board: Leaderboard, name: str) -> Leaderboard:
    """Make that row the reference of each table with its validation photos. One that lacks it gains it."""
    chosen = _find_row(board, name)

    def compared(table: Table) -> Table:
        if table.hubs[0].summary.val_digest != chosen.entry.hub.val_digest:
            return table
        if any(row.entry is chosen.entry for row in table.rows):
            return replace(table, reference=chosen.entry)
        label = f"trial {chosen.entry.trial.number}" if table.kind == "ladder" else chosen.label
        return replace(table, rows=[*table.rows, Row(chosen.entry, label)], reference=chosen.entry)

    return replace(board, tables=[compared(table) for table in board.tables])


def _find_row(board: Leaderboard, name: str) -> Row:
    """Find a row by its trial's number, by `SWEEP/NUMBER` or else by its label."""
    rows = [row for table in board.tables for row in table.rows]
    named = [row for row in rows if name in _numbers_of(row)] or [row for row in rows if row.label == name]
    found = list({row.entry: row for row in named}.values())
    if not found:
        labels = dict.fromkeys(row.label for row in rows if row.label)
        step = f", or its label. {suggest(name, labels)}" if labels else "."
        raise InputError(f"--reference {name}: there is no such row. Give a trial's number{step}")
    if len(found) > 1:
        choices = listed([_numbers_of(row)[-1] for row in found], 5)
        raise InputError(f"--reference {name}: several rows are called that. Choose from: {choices}.")
    if not found[0].entry.rank:
        trial = found[0].entry.trial
        raise InputError(
            f"--reference {name}: trial {trial.number} has no score, and its status is {trial.status}. "
            "Choose another row."
        )
    return found[0]


def _numbers_of(row: Row) -> list[str]:
    revision, number = row.entry.revision, row.entry.trial.number
    return [str(number), f"trial {number}", f"{revision.record.name}/{number}", f"{revision}/{number}"]
