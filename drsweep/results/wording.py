"""Numbers and names as tables for reading show them, and the sentences that go with those tables."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from drsweep.results import comparisons
from drsweep.results.board import Leaderboard, Table
from drsweep.results.comparisons import Comparison
from drsweep.results.entries import Split, Sweep
from drsweep.results.statistics import Estimate
from drsweep.store.evaluations import Evaluation
from drsweep.store.hubs import HubSummary

MISSING = "n/a"
SPLIT_NAMES: dict[Split, str] = {"val": "validation", "test": "test"}

_ACRONYMS = {"qwk", "auc", "f1", "fpr", "fnr", "fdr", "npv", "mcc"}
_REASONS_SHOWN = 5
_CAVEATS = {
    comparisons.ONE_SEED: "With one seed there is no verdict: the noise between seeds is unknown, so the "
    "interval leaves it out and is too narrow. Launch with more seeds, or confirm the search.",
    comparisons.SAME_RUNS: "same runs: the trial shares all its runs with the reference.",
    comparisons.OTHER_PHOTOS: "other photos: the trial's test photos are not those of the reference.",
    comparisons.TOO_FEW_PHOTOS: "too few photos: the score is undefined on most resamples of this split.",
}


def one_line(text: str) -> str:
    """Without control characters, which would break a row, or command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+", " ", text)


def metric_name(metric: str) -> str:
    if metric == "multiply_adds":
        return "multiply-adds"
    return " ".join(word.upper() if word in _ACRONYMS else word for word in metric.split("_"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def score_text(mean: float | None, spread: float | None = None) -> str:
    if mean is None:
        return MISSING
    return f"{mean:z.3f}" if spread is None else f"{mean:z.3f} ± {spread:.3f}"


def interval_text(estimate: Estimate) -> str:
    return f"{estimate.value:+z.3f} [{estimate.low:+z.3f}, {estimate.high:+z.3f}]"


def bounds_text(estimate: Estimate | None) -> str:
    return f"[{estimate.low:z.3f}, {estimate.high:z.3f}]" if estimate else ""


def score_with_interval(score: float | None, estimate: Estimate | None) -> str:
    return f"{score_text(score)} {bounds_text(estimate)}".rstrip()


def p_text(p: float) -> str:
    # Rounding must not carry a p-value up to the level that it is below.
    return "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def magnitude_text(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:,.2f} {unit}"
    return str(count)


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def hub_text(hub: HubSummary) -> str:
    remarks = [hub.fingerprint[:8]]
    if hub.synthetic:
        remarks.append("synthetic photos")
    if hub.leaky:
        remarks.append("leaky: protocol: paper")
    return f"{hub.name} ({', '.join(remarks)})"


def origin(table: Table) -> str:
    return f"{', '.join(table.sweeps)} on hub {', '.join(hub_text(hub.summary) for hub in table.hubs)}"


def progress_text(sweep: Sweep) -> str:
    """Such as `cct@1 is unfinished, with 7 of 12 trials: 5 completed, 2 running.`"""
    statuses = Counter(entry.trial.status for entry in sweep.entries.values())
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    trials = counted(len(sweep.entries), "trial")
    phase = sweep.state.phase if sweep.state else "running"
    if not statuses:
        return f"{sweep.revision} has no trials yet."
    if phase == "finished":
        return f"{sweep.revision} is finished, with {trials}: {tally}."
    planned = f" of {sweep.state.planned_trials:,} planned" if sweep.state else ""
    standing = "was stopped" if phase == "stopped" else "is unfinished"
    return f"{sweep.revision} {standing}, with {trials}{planned}: {tally}."


def summary(board: Leaderboard) -> list[str]:
    """What a reader should know before the tables."""
    lines = [progress_text(sweep) for sweep in board.sweeps]
    if board.entries and not any(entry.rank for entry in board.entries):
        lines.append("No trial has a score, so nothing is ranked.")
    if len({entry.hub.val_digest for entry in board.entries}) > 1:
        lines.append("Trials whose validation photos or labels differ are ranked apart.")
    for sweep in board.sweeps[1:]:
        if (own := sweep.revision.record.objectives[0]) != board.metric:
            lines.append(
                f"All are ranked by {metric_name(board.metric)}, "
                f"but {sweep.revision} chose its epochs by {metric_name(own)}."
            )
    return lines


def table_notes(board: Leaderboard, table: Table) -> list[str]:
    entries = [row.entry for row in table.rows]
    notes = list(hub_warnings(hub.summary for hub in table.hubs))
    if seeds := sorted({len(entry.trial.seeds) for entry in entries if entry.completed}):
        repeats = f"{' or '.join(map(str, seeds))} seed{'s' * (seeds[-1] > 1)}"
        if folds := table.hubs[0].summary.folds:
            notes.append(
                f"Scores are means over {folds} folds and {repeats}, ± the standard deviation between folds. "
                "Folds share training photos, so intervals do not count them as repeats. Time is per run."
            )
        elif seeds[-1] > 1:
            notes.append(f"Scores are means over {repeats}, ± the standard deviation. Time is per run.")
        for hub in table.hubs:
            photos = [f"{sum(hub.summary.counts[split]):,} {SPLIT_NAMES[split]}" for split in board.splits]
            notes.append(f"Hub {hub.summary.name} has {' and '.join(photos)} photos.")
    if any(len(row.entry.trial.seeds) == 1 and row.estimates.get("test") for row in table.rows):
        notes.append(_CAVEATS[comparisons.ONE_SEED])
    notes += [_evaluation_note(each.evaluation) for row in table.rows for each in row.external.values()]
    notes += comparison_notes(board, [row.comparisons.get(board.split) for row in table.rows])
    if any(entry.pareto for entry in entries):
        names = " and ".join(map(metric_name, board.objectives))
        notes.append(f"Pareto: no other trial is as good in {names}, and better in one.")
    for size in sorted({entry.hub.size for entry in entries if entry.upscaled}):
        notes.append(f"upscaled: the image size is above the {size} px that the hub stores.")
    if any(entry.superseded for entry in entries):
        notes.append(
            "The best of many noisy scores is too high, so the confirmed finalists rank above these."
        )
    if table.hidden:
        notes.append(f"--top leaves out {counted(table.hidden, 'more trial')}.")
    return list(dict.fromkeys(notes + _reasons(table)))


def comparison_notes(board: Leaderboard, shown: Iterable[Comparison | None]) -> list[str]:
    made = [comparison for comparison in shown if comparison]
    notes = []
    if any(comparison.estimate for comparison in made):
        noise = "patients and seeds" if any(c.estimate and not c.caveat for c in made) else "patients"
        notes.append(f"Differences are in {metric_name(board.metric)}, with a 95% interval over {noise}.")
        if board.split == "val":
            notes.append(
                "They are exploratory, as validation chose the epochs and picks. Conclude with --test."
            )
    if any(comparison.verdict for comparison in made):
        notes.append(
            "p is Holm-corrected within the table, and the intervals are not. A verdict needs p < 0.05."
        )
    return notes + [text for caveat, text in _CAVEATS.items() if any(c.caveat == caveat for c in made)]


def hub_warnings(hubs: Iterable[HubSummary]) -> Iterator[str]:
    for hub in hubs:
        if hub.synthetic:
            yield f"Hub {hub.name} is synthetic: its scores say nothing about real eyes."
        if hub.leaky:
            yield (
                f"Hub {hub.name} is leaky (protocol: paper): it was split after augmenting, so variants of "
                "its training photos are scored, and the scores are too high."
            )


def _evaluation_note(evaluation: Evaluation) -> str:
    photos = counted(evaluation.photos, "synthetic photo" if evaluation.synthetic else "photo")
    return (
        f"{evaluation.name}: {photos} of another dataset, with the training recipe and frozen thresholds. "
        f"{evaluation.left_out:,} more were left out, as the runs had met them or their patients."
    )


def _reasons(table: Table) -> list[str]:
    trials: dict[tuple[str, str], list[str]] = {}
    for row in table.rows:
        entry = row.entry
        if entry.reason and not entry.completed:
            sweep = f"{entry.revision}/" if len(table.sweeps) > 1 else ""
            trials.setdefault((entry.trial.status, entry.reason), []).append(f"{sweep}{entry.trial.number}")
    notes = []
    for (status, reason), numbers in list(trials.items())[:_REASONS_SHOWN]:
        more = f" and {len(numbers) - 3:,} more" if len(numbers) > 3 else ""
        notes.append(f"Trial{'s' * (len(numbers) > 1)} {', '.join(numbers[:3])}{more}, {status}: {reason}")
    if len(trials) > _REASONS_SHOWN:
        notes.append(f"--format json has {counted(len(trials) - _REASONS_SHOWN, 'more reason')}.")
    return notes
