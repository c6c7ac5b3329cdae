"""Which columns a table for reading has, and what stands in them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from drsweep.dotted import flatten, short_names, value_text
from drsweep.metrics import COSTS, Scores, majority_scores, signed
from drsweep.results.leaderboard.board import Leaderboard, Measure, Row, Table
from drsweep.results.leaderboard.entries import Split
from drsweep.results.stats.comparisons import Comparison
from drsweep.results.tables import notes, wording
from drsweep.results.tables.answering_notes import answering_notes
from drsweep.results.tables.layout import Column, TextTable, Topic, width_of
from drsweep.results.tables.wording import metric_name, score_text
from drsweep.store.hubs import HubSummary
from drsweep.text import one_line

_KEYS_ACROSS = 48


def grids(board: Leaderboard) -> list[TextTable]:
    made = []
    for table in board.tables:
        made.append(_TrialGrid(board, table).grid())
        if table.effects:
            made.append(_effects_grid(board, table))
        if board.options.by:
            made += _subgroup_grid(board, table)
    return made


class _TrialGrid:
    def __init__(self, board: Leaderboard, table: Table) -> None:
        self.board, self.table = board, table
        self.baselines = table.baselines
        self.entries = [row.entry for row in table.rows]
        self._leaves_out_sources = board.split == "test" and table.hubs[0].summary.rotation == "source"

    def grid(self) -> TextTable:
        keys, axes = self._keys(), self._axes()
        if width_of(keys + axes) <= _KEYS_ACROSS:  # a few axes name a row better than its number does
            keys, axes = keys + [replace(column, topic="key") for column in axes], []
        columns = [
            *keys,
            *self._scores(),
            *self._comparisons(),
            *self._external(),
            *self._costs(),
            *axes,
            *([] if self._leaves_out_sources else self._sources("sources")),
        ]
        return TextTable(
            title=one_line(self.table.title),
            origin=one_line(wording.origin(self.table)),
            columns=[column for column in columns if any(column.cells)],
            baselines=len(self.baselines),
            notes=[
                one_line(note)
                for note in [*answering_notes(self.board), *notes.table_notes(self.board, self.table)]
            ],
        )

    def _column(self, topic: Topic, header: str, cells: Sequence[str], numeric: bool = False) -> Column:
        blanks = [""] * (len(self.entries) + len(self.baselines) - len(cells))
        return Column(topic, one_line(header), [*map(one_line, cells), *blanks], numeric)

    def _keys(self) -> list[Column]:
        table, columns = self.table, []
        if table.kind in ("ranking", "confirmation"):
            columns.append(self._column("key", "rank", [str(e.shown_rank or "") for e in self.entries], True))
        if len(table.sweeps) > 1:
            columns.append(self._column("key", "sweep", [str(entry.revision) for entry in self.entries]))
        numbers, labels = [str(e.trial.number) for e in self.entries], [row.label or "" for row in table.rows]
        if not any(labels):
            return [*columns, self._column("key", "trial", [*numbers, *self.baselines], True)]
        header = short_names(table.axes)[0] if table.kind == "ladder" and len(table.axes) == 1 else "config"
        columns.append(self._column("key", "trial", numbers, True))
        return [*columns, self._column("key", header, [*labels, *self.baselines])]

    def _scores(self) -> list[Column]:
        board, asked = self.board, self.board.options.metrics
        objectives = [name for name in board.objectives if name not in COSTS]
        is_wide = self.table.kind != "ladder"  # a dozen tables must stay narrow
        usual = [name for name in ("qwk", "accuracy", *["auc"] * is_wide) if name in self.table.metrics]
        wanted = asked or [*objectives, *usual, *board.measured]
        shown = dict.fromkeys([*(("val", name) for name in objectives), *((board.split, n) for n in wanted)])
        columns = []
        for split, metric in shown:
            if self._leaves_out_sources and (split, metric) == ("test", board.metric):
                columns += self._sources("scores")  # each left-out source, and then their mean
            columns.append(self._score(split, metric))
            is_conclusion = (split, metric) == ("test", board.metric) and is_wide
            if is_conclusion or (split == board.split and metric in asked):
                bounds = [wording.bounds_text(row.measure(split, metric).estimate) for row in self.table.rows]
                columns.append(self._column("scores", "95% interval", bounds, True))
        return [*columns, self._column("scores", "note", [self._remarks(row) for row in self.table.rows])]

    def _score(self, split: Split, metric: str) -> Column:
        measures = [row.measure(split, metric) for row in self.table.rows]
        means = [measure.value for measure in measures]
        with_spread = metric in (*self.board.objectives, *self.board.options.metrics)
        cells = [
            score_text(measure.value, measure.spread if with_spread else None) if entry.completed else ""
            for entry, measure in zip(self.entries, measures, strict=True)
        ]
        for hub in self.baselines.values():
            cells.append(score_text((hub.majority_val if split == "val" else hub.majority_test).get(metric)))
        scored = {index: round(mean, 3) for index, mean in enumerate(means) if mean is not None}
        extreme = max(scored.values(), key=partial(signed, metric), default=None)
        best = frozenset(index for index, mean in scored.items() if mean == extreme)
        prefix = "mean " * (self._leaves_out_sources and split == "test")
        return Column("scores", f"{prefix}{split} {metric_name(metric)}", cells, numeric=True, best=best)

    def _remarks(self, row: Row) -> str:
        entry, table = row.entry, self.table
        pruned = entry.trial.status == "pruned" and entry.trial.curve
        status = f"pruned at epoch {len(entry.trial.curve)}" if pruned else entry.trial.status
        remarks = {
            "pinned pick" if table.pinned else "pick": entry is table.pick,
            status: not entry.completed,
            "Pareto": entry.pareto,
            "upscaled": entry.upscaled,
            "damaged": row.damaged,
            **dict.fromkeys(notes.marks(self.board, row), True),
        }
        return ", ".join(remark for remark, applies in remarks.items() if applies)

    def _comparisons(self) -> list[Column]:
        found = [row.comparisons.get(self.board.split) for row in self.table.rows]
        if not any(found):
            return []
        columns = _on_its_split(self.board, "difference", found + [None] * len(self.baselines))
        columns[0].cells[[entry is self.table.reference for entry in self.entries].index(True)] = "reference"
        for metric in self.board.options.metrics:
            if metric != self.board.metric:
                cells = [
                    _difference_text(row.measure(self.board.split, metric).comparison)
                    for row in self.table.rows
                ]
                columns.append(
                    self._column("comparison", f"{metric_name(metric)} difference [95%]", cells, True)
                )
        return columns

    def _external(self) -> list[Column]:
        columns = []
        for name in dict.fromkeys(name for row in self.table.rows for name in row.external):
            found = [row.external.get(name) for row in self.table.rows]
            for metric in self.board.measured:
                scores = [_measure_text(each.measures[metric]) if each else "" for each in found]
                columns.append(self._column("external", f"{name} {metric_name(metric)} [95%]", scores, True))
            compared = [each.comparison if each else None for each in [*found, *[None] * len(self.baselines)]]
            differences = _comparison_columns(f"{name} difference", compared, is_judged=True)
            columns += [replace(column, topic="external") for column in differences]
        return columns

    def _costs(self) -> list[Column]:
        names = dict.fromkeys(["parameters", *(name for name in self.board.objectives if name in COSTS)])
        if self.table.kind == "ladder":
            names["multiply_adds"] = None  # what a tolerance picks by
        columns = []
        for name in names:
            text = wording.magnitude_text if name == "multiply_adds" else "{:,}".format
            cells = [text(getattr(entry.runs[0].cost, name)) if entry.runs else "" for entry in self.entries]
            columns.append(self._column("costs", name.replace("_", " "), cells, True))
        seconds = [entry.train_seconds for entry in self.entries]
        times = ["" if each is None else wording.duration_text(each) for each in seconds]
        return [*columns, self._column("costs", "time", times, True)]

    def _axes(self) -> list[Column]:
        if self.table.kind in ("ladder", "ablation"):  # the labels say what changed
            return []
        flats = [flatten(entry.config) for entry in self.entries]
        return [
            self._column("axes", name, [value_text(flat[axis]) if axis in flat else "" for flat in flats])
            for axis, name in zip(self.table.axes, short_names(self.table.axes), strict=True)
        ]

    def _sources(self, topic: Topic) -> list[Column]:
        split, metric = self.board.split, metric_name(self.board.metric)
        scores = [row.by_source(split) for row in self.table.rows]
        columns = []
        for source in dict.fromkeys(source for each in scores for source in each):
            cells = [score_text(each[source]) if source in each else "" for each in scores]
            if self._leaves_out_sources:
                lines = (_majority_on(hub.summary, source) for hub in self.baselines.values())
                cells += [score_text(line.get(self.board.metric)) for line in lines]
            columns.append(self._column(topic, f"{source} {split} {metric}", cells, True))
        return columns


def _majority_on(hub: HubSummary, left_out: str) -> Scores:
    counts = hub.fold_counts[sorted(hub.sources).index(left_out)]
    return majority_scores(counts["train"], counts["test"], hub.classes)


def _measure_text(measure: Measure) -> str:
    return wording.score_with_interval(measure.value, measure.estimate)


def _difference_text(comparison: Comparison | None) -> str:
    if comparison is None:
        return ""
    return wording.interval_text(comparison.estimate) if comparison.estimate else comparison.caveat or ""


def _subgroup_grid(board: Leaderboard, table: Table) -> list[TextTable]:
    by, is_mixed = one_line(board.options.by or ""), len(table.sweeps) > 1
    lines = [
        (row, place, group)
        for row in table.rows
        for place, scoring in [
            (wording.SPLIT_NAMES[board.split], row.scorings[board.split]),
            *row.external.items(),
        ]
        for group in scoring.subgroups
    ]
    columns = [
        Column("key", "sweep", [str(row.entry.revision) * is_mixed for row, _, _ in lines]),
        Column("key", "trial", [str(row.entry.trial.number) for row, _, _ in lines], numeric=True),
        Column("key", "config", [one_line(row.label or "") for row, _, _ in lines]),
        Column("key", "on", [one_line(place) for _, place, _ in lines]),
        Column("key", by, [one_line(group.name) for _, _, group in lines]),
        Column("scores", "photos", [f"{group.photos:,}" for _, _, group in lines], numeric=True),
    ]
    for metric in board.options.metrics or board.measured:
        cells = [_measure_text(group.measures.get(metric, Measure(None))) for _, _, group in lines]
        columns.append(Column("scores", f"{metric_name(metric)} [95%]", cells, numeric=True))
    cells = [_difference_text(group.measures[board.metric].comparison) for _, _, group in lines]
    columns.append(Column("comparison", f"{metric_name(board.metric)} difference [95%]", cells, numeric=True))
    note = (
        "Thresholds and temperatures come from all the validation photos. Differences are from the reference "
        "on the same subgroup, and have no verdicts, as each would be one more chance of a false one."
    )
    shown = [column for column in columns if any(column.cells)]
    title = one_line(f"{table.title}, by {by}")
    return [TextTable(title, one_line(wording.origin(table)), shown, 0, [note])] if lines else []


def _on_its_split(board: Leaderboard, noun: str, found: Sequence[Comparison | None]) -> list[Column]:
    is_test = board.split == "test"
    return _comparison_columns(f"test {noun}" if is_test else noun, found, is_judged=is_test)


def _comparison_columns(noun: str, found: Sequence[Comparison | None], is_judged: bool) -> list[Column]:
    intervals = [*map(_difference_text, found)]
    if not is_judged:
        return [Column("comparison", f"{noun} [95%], exploratory", intervals, numeric=True)]
    p_values = ["" if not each or each.p is None else wording.p_text(each.p) for each in found]
    verdicts = [(each.verdict or f"none: {each.caveat}") if each and each.estimate else "" for each in found]
    return [
        Column("comparison", f"{noun} [95%]", intervals, numeric=True),
        Column("comparison", "p", p_values, numeric=True),
        Column("comparison", "verdict", verdicts),
    ]


def _effects_grid(board: Leaderboard, table: Table) -> TextTable:
    switches = [effect.switch for effect in table.effects]
    found = [effect.comparisons[board.split] for effect in table.effects]
    columns = [
        Column("key", "switch", [one_line(name) for name in short_names([each.axis for each in switches])]),
        Column("axes", "from", [one_line(value_text(switch.off)) for switch in switches]),
        Column("axes", "to", [one_line(value_text(switch.on)) for switch in switches]),
        Column("axes", "pairs", [str(len(switch.pairs)) for switch in switches], numeric=True),
        *_on_its_split(board, "effect", found),
    ]
    note = "A main effect is the mean difference over the pairs of trials that differ in that switch alone."
    return TextTable(
        title="Main effects",
        origin=one_line(wording.origin(table)),
        columns=[column for column in columns if any(column.cells)],
        baselines=0,
        notes=[note, *notes.comparison_notes(board, table, found)],
    )
