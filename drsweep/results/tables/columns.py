"""Which tables for reading a leaderboard has, and what stands in their columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drsweep.dotted import flatten, short_names
from drsweep.metrics import COSTS, majority_scores
from drsweep.results.leaderboard.board import Leaderboard, Measure, Row, Table
from drsweep.results.leaderboard.entries import Split
from drsweep.results.tables import captions, notes, wording
from drsweep.results.tables.answering_notes import answering_notes
from drsweep.results.tables.cells import (
    CLINICAL,
    Measures,
    difference_columns,
    interval_column,
    score_column,
    spread_column,
)
from drsweep.results.tables.layout import Column, Priority, TextTable
from drsweep.results.tables.marks import Lettering, Mark, marks_of, rarely_predicts
from drsweep.results.tables.names import TrialNames, changes, setting_text
from drsweep.results.tables.wording import metric_name, score_text
from drsweep.store.hubs import HubSummary
from drsweep.text import listed, one_line


def text_tables(board: Leaderboard) -> list[TextTable]:
    """Return each table of trials, followed by its main effects, its other datasets and its subgroups."""
    names, lettering = TrialNames(board), Lettering()
    return [each for table in board.tables for each in _TableWriter(board, table, names, lettering).tables()]


class _TableWriter:
    def __init__(self, board: Leaderboard, table: Table, names: TrialNames, lettering: Lettering) -> None:
        self.board, self.table, self.names, self.lettering = board, table, names, lettering
        self.hub = table.hubs[0].summary
        self.rows = [row for row in table.rows if not notes.is_folded(table, row.entry)]
        self._leaves_out_sources = board.split == "test" and self.hub.rotation == "source"

    def tables(self) -> Iterator[TextTable]:
        yield self._trials()
        if self.table.effects:
            yield self._effects()
        yield from self._subgroups(None)
        for dataset in dict.fromkeys(name for row in self.rows for name in row.external):
            yield self._other_dataset(dataset)
            yield from self._subgroups(dataset)

    def _trials(self) -> TextTable:
        board, table, rows, split = self.board, self.table, self.rows, self.board.split
        marked, marks = self._marks([marks_of(board, row) for row in rows])
        keys = self._keys(rows, table.baselines)
        ranks = [
            str(row.entry.shown_rank or "") * (table.kind in ("ranking", "confirmation")) for row in rows
        ]
        measured = self._measured(rows, {name: self._measures(split, name) for name in board.measured}, split)
        statuses = [self._status(row) for row in rows]
        columns = [
            Column(Priority.DETAIL, "rank", ranks, numeric=True),
            *keys,
            replace(marked, follows=keys[-1]),
            *self._ranked_by(),
            *(self._sources(Priority.ALWAYS) if self._leaves_out_sources else []),
            *_with_statuses(measured, statuses, board.metric),
            *self._usual_scores(),
            *self._costs(),
            *self._settings(),
            *([] if self._leaves_out_sources else self._sources(Priority.DETAIL)),
        ]
        found = [row.comparisons.get(split) for row in rows]
        return self._table(
            table.title,
            columns,
            [*captions.of_trials(board, table), *answering_notes(board)],
            notes.table_notes(board, table),
            notes.table_advice(board, table, zip(self._quoted(rows), found, strict=True)),
            marks=marks,
            baselines=len(table.baselines),
        )

    def _other_dataset(self, dataset: str) -> TextTable:
        rows = [row for row in self.rows if dataset in row.external]
        scored = [row.external[dataset] for row in rows]
        rare = [each.profile.rarely_predicted if each.profile else [] for each in scored]
        marked, marks = self._marks([list(rarely_predicts(classes)) for classes in rare])
        measures: dict[str, Measures] = {
            metric: [each.measures[metric] for each in scored] for metric in self.board.measured
        }
        keys, found = self._keys(rows), [each.comparison for each in scored]
        return self._table(
            f"{self.table.title}, on {dataset}",
            [*keys, replace(marked, follows=keys[-1]), *self._measured(rows, measures, None)],
            [*captions.of_other_dataset(self.board, rows, dataset), *answering_notes(self.board)],
            [*(notes.evaluation_note(each.evaluation) for each in scored), *notes.caveat_notes(found)],
            notes.what_would_decide(zip(self._quoted(rows), found, strict=True), f" on {dataset}"),
            marks=marks,
        )

    def _subgroups(self, dataset: str | None) -> Iterator[TextTable]:
        board, by = self.board, self.board.options.by
        scorings = [row.external.get(dataset) if dataset else row.scorings[board.split] for row in self.rows]
        lines = [
            (row, g) for row, each in zip(self.rows, scorings, strict=True) if each for g in each.subgroups
        ]
        if not by or not lines:
            return
        keys = self._keys([row for row, _ in lines])
        columns = [
            *keys,
            Column(Priority.KEY, by, [group.name for _, group in lines]),
            Column(Priority.ALWAYS, "photos", [f"{group.photos:,}" for _, group in lines], numeric=True),
        ]
        for metric in board.measured:
            measures = [group.measures.get(metric, Measure(None)) for _, group in lines]
            priority = self._priority(metric)
            score = score_column(priority, "", metric, measures, self.hub.classes)
            columns += [score, interval_column(self._interval_priority(priority), score, measures)]
            if metric == board.metric:
                columns += difference_columns([each.comparison for each in measures])
        place = dataset or wording.SPLIT_NAMES[board.split]
        title = f"{self.table.title}, by {by}{f' on {dataset}' if dataset else ''}"
        yield self._table(title, columns, captions.of_subgroups(board, place), [], [])

    def _effects(self) -> TextTable:
        board, switches = self.board, [effect.switch for effect in self.table.effects]
        found = [effect.comparisons[board.split] for effect in self.table.effects]
        axes = short_names([switch.axis for switch in switches])
        moves = [
            f"{axis}: {setting_text(switch.off)} → {setting_text(switch.on)}"
            for axis, switch in zip(axes, switches, strict=True)
        ]
        columns = [
            Column(Priority.KEY, "switch", moves, wraps=True),
            *difference_columns(found, name=metric_name(board.metric), is_judged=board.split == "test"),
            Column(Priority.DETAIL, "pairs", [str(len(switch.pairs)) for switch in switches], numeric=True),
        ]
        advice = notes.what_would_decide(zip(axes, found, strict=True))
        return self._table(
            "Main effects", columns, captions.of_effects(board, found), notes.caveat_notes(found), advice
        )

    def _table(
        self,
        title: str,
        columns: Sequence[Column],
        *sentences: Iterable[str],
        marks: dict[str, Mark] | None = None,
        baselines: int = 0,
    ) -> TextTable:
        """Finish a table from its columns, and from its caption, notes and advice."""
        height, made = max(len(column.cells) for column in columns), dict[Column | None, Column]()
        for column in columns:
            if any(column.cells):
                made[column] = replace(
                    column,
                    header=one_line(column.header),
                    note=one_line(column.note),
                    cells=[*map(one_line, column.cells), *[""] * (height - len(column.cells))],
                    follows=made.get(column.follows),
                )
        caption, own, advice = (list(dict.fromkeys(map(one_line, each))) for each in sentences)
        origin = one_line(wording.origin(self.table))
        return TextTable(
            one_line(title), origin, list(made.values()), caption, own, advice, marks or {}, baselines
        )

    def _keys(self, rows: Sequence[Row], baselines: Iterable[str] = ()) -> list[Column]:
        table, header = self.table, "config"
        if table.kind == "ladder" and len(table.axes) == 1:
            header = short_names(table.axes)[0]
        pick = " (pinned pick)" if table.pinned else " (pick)"
        names = [self.names.in_table(table, row) + pick * (row.entry is table.pick) for row in rows]
        numbers = [notes.trial_number(table, row.entry) for row in rows]
        return [
            Column(Priority.KEY, "trial", numbers, numeric=len(table.sweeps) == 1),
            Column(Priority.KEY, header, [*names, *baselines], wraps=True),
        ]

    def _quoted(self, rows: Sequence[Row]) -> list[str]:
        """Return the rows' names for a sentence. One that lists settings would be too long there."""
        labels = [self.names.label(self.table, row) if len(self.table.sweeps) == 1 else None for row in rows]
        numbers = [notes.trial_number(self.table, row.entry) for row in rows]
        return [f'"{label}"' if label else f"trial {n}" for label, n in zip(labels, numbers, strict=True)]

    def _marks(self, of_rows: Sequence[Sequence[Mark]]) -> tuple[Column, dict[str, Mark]]:
        lettered = [self.lettering(marks) for marks in of_rows]
        column = Column(
            Priority.ALWAYS, "note", ["".join(each) for each in lettered], brief="", is_marks=True
        )
        return column, {letter: mark for each in lettered for letter, mark in each.items()}

    def _measures(self, split: Split, metric: str) -> Measures:
        lines = [
            hub.majority_val if split == "val" else hub.majority_test for hub in self.table.baselines.values()
        ]
        own = [row.measure(split, metric) if row.entry.completed else None for row in self.rows]
        return [*own, *(Measure(line[metric]) if metric in line else None for line in lines)]

    def _priority(self, metric: str) -> Priority:
        if metric in (self.board.metric, *self.board.options.metrics):
            return Priority.ALWAYS
        if metric in self.board.objectives:
            return Priority.OBJECTIVE
        return Priority.CLINICAL if metric in CLINICAL else Priority.DETAIL

    @staticmethod
    def _interval_priority(of_score: Priority) -> Priority:
        return of_score if of_score is Priority.ALWAYS else Priority.DETAIL

    def _measured(
        self, rows: Sequence[Row], measures: dict[str, Measures], split: Split | None
    ) -> list[Column]:
        """Return the metrics that have intervals, and their differences. Another dataset has no `split`."""
        board, asked, columns = self.board, self.board.options.metrics, []
        reference = next((index for index, row in enumerate(rows) if row.entry is self.table.reference), None)
        for metric, each in measures.items():
            priority, is_first = self._priority(metric), metric == board.metric
            place = f"mean {split}" if split and self._leaves_out_sources and is_first else split or ""
            score = score_column(priority, place, metric, each, self.hub.classes, len(rows))
            columns.append(score)
            if is_first or metric in (*asked, *board.objectives):
                columns.append(spread_column(score, each, captions.repeats(self.hub, split)))
            columns.append(interval_column(self._interval_priority(priority), score, each))
            if is_first or metric in asked:
                columns += difference_columns(
                    [measure.comparison if measure else None for measure in each],
                    reference,
                    name=CLINICAL.get(metric, metric_name(metric)) if asked else "",
                    in_full=bool(asked),
                    is_judged=is_first and split != "val",
                    beside=None if is_first else score,
                )
        return columns

    def _status(self, row: Row) -> str:
        trial = row.entry.trial
        return "" if row.entry.completed else "stopped early" if trial.status == "pruned" else trial.status

    def _ranked_by(self) -> Iterator[Column]:
        """Yield the validation scores that a table of test scores is in the order of."""
        board = self.board
        for metric in board.objectives if board.split == "test" and not self.hub.rotation else ():
            if metric not in COSTS:
                # Without verdicts of its own, as for a plug-in's, the objective would be missed altogether.
                priority = (
                    Priority.ALWAYS if board.metric != metric == board.objective else Priority.RANKED_BY
                )
                measures = self._measures("val", metric)
                score = score_column(
                    priority, "val", metric, measures, self.hub.classes, len(self.rows), "val"
                )
                yield from (score, spread_column(score, measures, captions.repeats(self.hub, "val")))

    def _usual_scores(self) -> Iterator[Column]:
        board = self.board
        for metric in () if board.options.metrics else ("qwk", "accuracy", "auc"):
            if metric in self.table.metrics and metric not in board.measured:
                priority = Priority.DETAIL if metric == "auc" else Priority.ACCURACY
                measures = self._measures(board.split, metric)
                yield score_column(priority, board.split, metric, measures, self.hub.classes, len(self.rows))

    def _costs(self) -> Iterator[Column]:
        objectives, entries = self.board.objectives, [row.entry for row in self.rows]
        names = dict.fromkeys(["parameters", *(name for name in objectives if name in COSTS)])
        if self.table.kind == "ladder":
            names["multiply_adds"] = None  # what a tolerance picks by
        for name in names:
            text = wording.magnitude_text if name == "multiply_adds" else "{:,}".format
            cells = [text(getattr(entry.runs[0].cost, name)) if entry.runs else "" for entry in entries]
            priority = Priority.OBJECTIVE if name in objectives else Priority.SIZE
            brief = "params" if name == "parameters" else None
            yield Column(priority, name.replace("_", " "), cells, numeric=True, brief=brief)
        times = ["" if e.train_seconds is None else wording.duration_text(e.train_seconds) for e in entries]
        yield Column(Priority.DETAIL, "time per run", times, numeric=True)

    def _settings(self) -> Iterator[Column]:
        """Yield what the rows' names do not say about their configs."""
        table, configs = self.table, [row.entry.config for row in self.rows]
        if table.kind == "ablation" and table.reference:
            cells = [listed(changes(config, table.reference.config)) for config in configs]
            yield Column(Priority.SETTING, "changes", cells)
        elif table.kind in ("ranking", "confirmation"):
            has_labels = any(self.names.label(table, row) for row in self.rows)
            flats = [flatten(config) for config in configs]
            for axis, name in zip(table.axes, short_names(table.axes), strict=True):
                if has_labels or axis not in self.names.named_axes:
                    cells = [setting_text(flat[axis]) if axis in flat else "" for flat in flats]
                    yield Column(Priority.SETTING, name, cells)

    def _sources(self, priority: Priority) -> Iterator[Column]:
        split, metric = self.board.split, self.board.metric
        scores = [row.by_source(split) for row in self.rows]
        for source in dict.fromkeys(source for each in scores for source in each):
            cells = [score_text(each[source]) if source in each else "" for each in scores]
            if self._leaves_out_sources:
                cells += [_majority_on(hub.summary, source, metric) for hub in self.table.baselines.values()]
            header = f"{source} {split} {metric_name(metric)}"
            group = metric if self._leaves_out_sources else "sources"
            yield Column(priority, header, cells, numeric=True, group=group)


def _with_statuses(columns: Sequence[Column], statuses: Sequence[str], metric: str) -> Iterator[Column]:
    """Say how a trial without a score ended, in the room that its first interval would have had."""
    for column in columns:
        if column.follows and column.group == metric and column.priority is Priority.ALWAYS:
            cells = [status or cell for status, cell in zip(statuses, column.cells, strict=False)]
            column = replace(column, cells=cells, header=column.header if any(column.cells) else "status")
        yield column


def _majority_on(hub: HubSummary, left_out: str, metric: str) -> str:
    counts = hub.fold_counts[sorted(hub.sources).index(left_out)]
    return score_text(majority_scores(counts["train"], counts["test"], hub.classes).get(metric))
