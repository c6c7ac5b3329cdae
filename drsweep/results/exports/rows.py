"""A leaderboard as plain values, for programs. docs/tables.md lists the keys."""

import json
from collections.abc import Iterator, Sequence
from statistics import fmean

from drsweep.dotted import flatten, varying
from drsweep.metrics import COSTS, available_metrics
from drsweep.options import Json
from drsweep.results.leaderboard.board import Effect, Leaderboard, Row, Table
from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.results.stats.bootstrap import Estimate
from drsweep.results.stats.comparisons import Comparison
from drsweep.store.hubs import HubSummary

Columns = dict[str, list[object]]


def trial_records(board: Leaderboard) -> list[Json]:
    """One for each trial, best first, with what each table that shows it says about it."""
    places: dict[Entry, list[tuple[Table, Row]]] = {}
    for table in board.tables:
        for row in table.rows:
            places.setdefault(row.entry, []).append((table, row))
    return [
        {
            **_identity(entry),
            "config": entry.config,
            "seeds": entry.trial.seeds,
            "runs": entry.trial.runs,
            **_scores(board, places[entry][0][1]),
            **_external(board, places[entry][0][1]),
            **_costs(entry),
            **_remarks(board, places[entry][0][1]),
            **{f"{split}_by_source": places[entry][0][1].by_source(split) for split in board.splits},
            "tables": [_place(table, row) | _comparisons(board, row) for table, row in places[entry]],
        }
        for entry in board.entries
    ]


def table_records(board: Leaderboard) -> Columns:
    """A line for each row of each table, the majority baselines included."""
    axes = varying(row.entry.config for table in board.tables for row in table.rows)
    records = []
    for table in board.tables:
        records += [_row_record(board, table, row, axes) for row in table.rows]
        records += _baseline_records(board, table)
    return _columns(records) or {"rank": [], "sweep": [], "trial": [], "status": []}


def effect_records(board: Leaderboard) -> Columns:
    return _columns(
        [_effect_record(board, table, effect) for table in board.tables for effect in table.effects]
    )


def _columns(records: Sequence[Json]) -> Columns:
    def cell(value: object) -> object:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value

    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [cell(record.get(key)) for record in records] for key in keys}


def _effect_record(board: Leaderboard, table: Table, effect: Effect) -> Json:
    switch = effect.switch
    return {
        "sweep": table.sweeps[0],
        "switch": switch.axis,
        "from": switch.off,
        "to": switch.on,
        "pairs": len(switch.pairs),
        "metric": board.metric,
        **_comparisons(board, effect),
        **_hub(table.hubs[0].summary),
    }


def _row_record(board: Leaderboard, table: Table, row: Row, axes: list[str]) -> Json:
    entry, flat = row.entry, flatten(row.entry.config)
    scores = _scores(board, row)
    suffixes = ("", "_sd", "_low", "_high")
    leading = [f"{split}_{board.metric}{suffix}" for split in board.splits for suffix in suffixes]
    return {
        **_identity(entry),
        **_place(table, row),
        **{f"config.{axis}": flat.get(axis) for axis in axes},
        **{key: scores[key] for key in leading},
        **_comparisons(board, row),
        **_costs(entry),
        **scores,
        **_external(board, row),
        **{
            f"{split}_{board.metric}.{source}": score
            for split in board.splits
            for source, score in row.by_source(split).items()
        },
        **_remarks(board, row),
        "seeds": " ".join(map(str, entry.trial.seeds)),
        "runs": " ".join(entry.trial.runs),
    }


def _baseline_records(board: Leaderboard, table: Table) -> Iterator[Json]:
    for label, hub in table.baselines.items():
        majority = {"val": hub.majority_val, "test": hub.majority_test}
        scores = {
            f"{split}_{name}": score for split in board.splits for name, score in majority[split].items()
        }
        place = {"sweep": " ".join(table.sweeps), "status": "baseline", "table": table.title, "label": label}
        yield place | _hub(hub.summary) | scores


def _identity(entry: Entry) -> Json:
    trial = entry.trial
    return {"rank": entry.rank, "sweep": str(entry.revision), "trial": trial.number, "status": trial.status}


def _scores(board: Leaderboard, row: Row) -> Json:
    entry, scores = row.entry, {}
    for split in board.splits:
        for metric in available_metrics(entry.hub.classes):
            scores[f"{split}_{metric}"] = row.score(split, metric)
            if metric in board.objectives:
                scores[f"{split}_{metric}_sd"] = entry.spread(split, metric)
        scores |= _bounds(f"{split}_{board.metric}", row.estimates.get(split))
    return scores


def _bounds(name: str, estimate: Estimate | None) -> Json:
    return {f"{name}_low": estimate and estimate.low, f"{name}_high": estimate and estimate.high}


def _external(board: Leaderboard, row: Row) -> Json:
    values: Json = {}
    for name, each in row.external.items():
        own = each.scores | _bounds(board.metric, each.estimate)
        own |= {
            key.removeprefix("test_"): value for key, value in _comparison("test", each.comparison).items()
        }
        left_out = each.evaluation.left_out + sum(each.evaluation.unused.values())
        own |= {"photos": each.evaluation.photos, "left_out": left_out}
        values |= {f"on_{name}_{key}": value for key, value in own.items()}
    return values


def _costs(entry: Entry) -> Json:
    runs = entry.runs
    return {
        **{name: getattr(runs[0].cost, name) if runs else None for name in COSTS},
        "epochs": max((run.epochs for run in runs), default=None),
        "best_epoch": fmean(run.best_epoch for run in runs) if runs else None,
        "train_seconds": entry.train_seconds,
    }


def _remarks(board: Leaderboard, row: Row) -> Json:
    entry = row.entry
    weaknesses: Json = {}
    for split in board.splits:
        below, is_read = row.below_majority(split, board.metric), row.profiles[split] is not None
        weaknesses[f"{split}_below_majority"] = bool(below) if below or entry.runs else None
        weaknesses[f"{split}_rarely_predicted"] = row.rarely_predicted(split) if is_read else None
    return {
        **weaknesses,
        "damaged": row.damaged,
        "precision": " ".join(row.precisions) or None,
        "init_from": entry.config.get("init_from"),
        **_hub(entry.hub),
        "folds": entry.hub.folds,
        "upscaled": entry.upscaled,
        "pareto": entry.pareto,
        "confirms": entry.trial.confirms,
        "reason": entry.reason,
    }


def _hub(hub: HubSummary) -> Json:
    return {
        "hub": hub.name,
        "hub_fingerprint": hub.fingerprint,
        "synthetic": hub.synthetic,
        "leaky": hub.leaky,
    }


def _place(table: Table, row: Row) -> Json:
    return {
        "table": table.title,
        "label": row.label,
        "reference": row.entry is table.reference,
        "pick": row.entry is table.pick,
    }


def _comparisons(board: Leaderboard, row: Row | Effect) -> Json:
    return {k: v for split in board.splits for k, v in _comparison(split, row.comparisons.get(split)).items()}


def _comparison(split: Split, comparison: Comparison | None) -> Json:
    comparison = comparison or Comparison(None)
    estimate = comparison.estimate
    interval = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    values: Json = dict(zip(("difference", "low", "high"), interval, strict=True))
    if split == "test":
        values |= {"p": comparison.p, "verdict": comparison.verdict}
    return {f"{split}_{key}": value for key, value in (values | {"caveat": comparison.caveat}).items()}
