"""A leaderboard as plain values, for programs. docs/tables.md lists the keys."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

from drsweep.dotted import flatten, varying
from drsweep.metrics import COSTS, available_metrics
from drsweep.options import Json
from drsweep.results.leaderboard.board import Effect, Leaderboard, Measure, Row, Table
from drsweep.results.leaderboard.entries import Entry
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
            **_external(places[entry][0][1]),
            **_costs(entry),
            **_remarks(board, places[entry][0][1]),
            **{f"{split}_by_source": places[entry][0][1].by_source(split) for split in board.splits},
            **_subgroups(board, places[entry][0][1]),
            "tables": [_place(table, row) | _differences(board, row) for table, row in places[entry]],
        }
        for entry in board.entries
    ]


def table_records(board: Leaderboard) -> Columns:
    """A line for each row of each table, for each of its subgroups, and for the majority baselines."""
    axes = varying(row.entry.config for table in board.tables for row in table.rows)
    records = []
    for table in board.tables:
        for row in table.rows:
            records += [_row_record(board, table, row, axes), *_subgroup_records(board, table, row)]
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
        **_differences(board, row),
        **_costs(entry),
        **scores,
        **_external(row),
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
    return {
        "rank": entry.shown_rank,
        "sweep": str(entry.revision),
        "trial": trial.number,
        "status": trial.status,
    }


def _scores(board: Leaderboard, row: Row) -> Json:
    values: Json = {}
    for split, scoring in row.scorings.items():
        names = [*available_metrics(row.entry.hub.classes), *row.entry.own_metrics]
        scores = {name: scoring.scores.get(name) for name in names} | _measures(scoring.measures)
        values |= _prefixed(split, scores)
    return values


def _measures(measures: Mapping[str, Measure]) -> Json:
    values: Json = {}
    for metric, measure in measures.items():
        low, high = (measure.estimate.low, measure.estimate.high) if measure.estimate else (None, None)
        values |= {metric: measure.value} | _prefixed(
            metric, {"sd": measure.spread, "low": low, "high": high}
        )
    return values


def _metric_differences(measures: Mapping[str, Measure]) -> Json:
    values: Json = {}
    for metric, measure in measures.items():
        keys = (f"{metric}_difference{suffix}" for suffix in ("", "_low", "_high"))
        values |= dict(zip(keys, _interval(measure.comparison), strict=True))
    return values


def _prefixed(prefix: str, values: Json) -> Json:
    return {f"{prefix}_{key}": value for key, value in values.items()}


def _external(row: Row) -> Json:
    values: Json = {}
    for name, each in row.external.items():
        own = each.scores | _measures(each.measures) | _comparison(each.comparison, is_judged=True)
        left_out = each.evaluation.left_out + sum(each.evaluation.unused.values())
        own |= {"photos": each.evaluation.photos, "left_out": left_out} | _metric_differences(each.measures)
        values |= _prefixed(f"on_{name}", own)
    return values


def _by_subgroup(row: Row) -> dict[str, Json]:
    """Return each subgroup's size, scores and differences, on all the photo sets that have it."""
    scorings = [*row.scorings.items(), *((f"on_{name}", each) for name, each in row.external.items())]
    values: dict[str, Json] = {}
    for prefix, scoring in scorings:
        for group in scoring.subgroups:
            own = {"photos": group.photos} | _measures(group.measures) | _metric_differences(group.measures)
            values.setdefault(group.name, {}).update(_prefixed(prefix, own))
    return values


def _subgroups(board: Leaderboard, row: Row) -> Json:
    return {"by": board.options.by, "subgroups": _by_subgroup(row)} if board.options.by else {}


def _subgroup_records(board: Leaderboard, table: Table, row: Row) -> Iterator[Json]:
    for name, values in _by_subgroup(row).items():
        about = {"rank": None, "status": "subgroup", "table": table.title, "label": row.label}
        yield _identity(row.entry) | about | {"by": board.options.by, "subgroup": name} | values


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
        below, is_read = row.below_majority(split, board.objective), row.profiles[split] is not None
        weaknesses[f"{split}_below_majority"] = bool(below) if below or entry.runs else None
        weaknesses[f"{split}_rarely_predicted"] = row.rarely_predicted(split) if is_read else None
    return {
        **weaknesses,
        "damaged": row.damaged,
        **asdict(board.options.method),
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


def _differences(board: Leaderboard, row: Row) -> Json:
    values = {"metric": board.metric} | _comparisons(board, row)
    for split, scoring in row.scorings.items():
        values |= _prefixed(split, _metric_differences(scoring.measures))
    return values


def _comparisons(board: Leaderboard, row: Row | Effect) -> Json:
    values: Json = {}
    for split in board.splits:
        values |= _prefixed(split, _comparison(row.comparisons.get(split), is_judged=split == "test"))
    return values


def _comparison(comparison: Comparison | None, is_judged: bool) -> Json:
    comparison = comparison or Comparison(None)
    values: Json = dict(zip(("difference", "low", "high"), _interval(comparison), strict=True))
    if is_judged:
        remedy = comparison.remedy
        values |= {"p": comparison.p, "verdict": comparison.verdict, "p_equivalent": comparison.p_equivalent}
        values |= {"remedy_seeds": remedy and remedy.seeds, "remedy_photos": remedy and remedy.photos}
    return values | {"caveat": comparison.caveat}


def _interval(comparison: Comparison | None) -> tuple[float | None, ...]:
    estimate = comparison.estimate if comparison else None
    return (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
