"""The sentences below a table: what every reader must know, and advice for the sweep's owner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from drsweep.metrics import signed
from drsweep.results.leaderboard.board import Leaderboard, Table
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.stats import comparisons
from drsweep.results.stats.comparisons import Comparison
from drsweep.results.tables.summary import limit_reached
from drsweep.results.tables.wording import classes_text, metric_name, score_text
from drsweep.store.evaluations import Evaluation
from drsweep.store.hubs import HubSummary, SplitName
from drsweep.text import counted, listed, with_and

ONE_SEED = (
    "With one seed there is no verdict, and intervals are too narrow, as they lack the noise between seeds."
)

_EACH = " for each config"
_GROUPS_SHOWN = 5
_UNDECIDED_NAMED = 12
_CAVEATS = {
    comparisons.ONE_SEED: ONE_SEED,
    comparisons.SAME_RUNS: "same runs: the trial shares all its runs with the reference.",
    comparisons.OTHER_PHOTOS: "other photos: the trial's test photos are not those of the reference.",
    comparisons.TOO_FEW_PHOTOS: "too few photos: the score is undefined on most resamples of this split.",
    comparisons.DAMAGED: "damaged: the store has lost a file of a trial that this difference needs.",
}

Named = Iterable[tuple[str, Comparison | None]]


def weakness_sentences(subject: str, place: str, metrics: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Say in full what a row's marks say briefly."""
    sentences = []
    if metrics:
        sentences.append(
            f"On {place}, {subject} is below the majority line in {' and '.join(map(metric_name, metrics))}: "
            "always answering the most common class scores better."
        )
    if classes:
        sentences.append(f"On {place}, {subject} rarely or never predicts {classes_text(classes)}.")
    return sentences


def table_notes(board: Leaderboard, table: Table) -> Iterator[str]:
    yield from _about_the_pruned(board, table)
    yield from hub_warnings(hub.summary for hub in table.hubs)
    yield from patient_warnings([table])
    yield from cut_short_notes(board, table)
    yield from precision_notes(table)
    yield from _about_the_first_weights(table)
    found = [row.comparisons.get(board.split) for row in table.rows]
    # No row has a verdict on validation, and the caption says what its intervals cover.
    yield from (note for note in caveat_notes(found) if board.split == "test" or note != ONE_SEED)
    if board.split == "test" and any(
        len(r.entry.trial.seeds) == 1 and r.estimates["test"] for r in table.rows
    ):
        yield ONE_SEED
    is_confirmed = any(entry.rank and entry.trial.confirms is not None for entry in board.entries)
    if is_confirmed and any(row.entry.superseded for row in table.rows):
        yield "The best of a search's many noisy scores is too high, so its finalists rank above these rows."
    if hidden := sum(not is_folded(table, entry) for entry in table.hidden):
        yield f"The table leaves out {counted(hidden, 'trial')} of lower rank, which changes no number."


def table_advice(board: Leaderboard, table: Table, named: Named) -> Iterator[str]:
    yield from _reasons(table)
    yield from what_would_decide(named)
    if table.effects_skipped:
        yield "The main effects are left out, as they need every run of this large grid. Omit --top."
    if board.split == "val" and any(row.entry.completed for row in table.rows):
        yield "Add --test for scores on the test photos, and for verdicts."


def caveat_notes(found: Sequence[Comparison | None]) -> list[str]:
    return [
        text for caveat, text in _CAVEATS.items() if any(each and each.caveat == caveat for each in found)
    ]


def is_folded(table: Table, entry: Entry) -> bool:
    """Whether the trial has no row, but is counted in the one line about a search's pruned trials."""
    return table.kind == "ranking" and entry.trial.status == "pruned"


def _about_the_pruned(board: Leaderboard, table: Table) -> Iterator[str]:
    pruned = [e.trial for e in (*(row.entry for row in table.rows), *table.hidden) if is_folded(table, e)]
    if not pruned:
        return
    note = f"{counted(len(pruned), 'trial')} {'was' if len(pruned) == 1 else 'were'} pruned"
    if epochs := sorted({len(trial.curve) for trial in pruned if trial.curve}):
        note += f" after {f'{epochs[0]} to ' * (len(epochs) > 1)}{counted(epochs[-1], 'epoch')}"
    scores = [score for trial in pruned for score in trial.curve if score is not None]
    if scores and len({sweep.revision.record.objectives[0] for sweep in board.sweeps}) == 1:
        best = score_text(max(scores, key=partial(signed, board.objective)))
        note += f", at a validation {metric_name(board.objective)} of {best}{' at best' * (len(pruned) > 1)}"
    yield f"{note}."


def remedy_text(comparison: Comparison) -> str:
    """Say what would decide a comparison that is not distinguishable. Any other gives an empty text."""
    if (remedy := comparison.remedy) is None:
        return ""
    if remedy.seeds:
        return f"about {counted(remedy.seeds, 'more seed')}{_EACH}"
    if remedy.photos:
        return f"only more photos, about {remedy.photos:g} times as many"
    instead = "" if comparison.margin else ", but --margin can show equivalence"
    return f"no likely number of seeds or photos{instead}"


def what_would_decide(named: Named, place: str = "") -> Iterator[str]:
    undecided: dict[str, list[str]] = {}
    for name, comparison in named:
        if comparison and (text := remedy_text(comparison)):
            undecided.setdefault(text, []).append(name)
    needs = {listed(names, _UNDECIDED_NAMED): text for text, names in undecided.items()}
    if len(needs) == 1:
        ((rows, text),) = needs.items()
        yield f"What would decide {rows}{place}, if the difference holds: {text}."
    elif needs:
        each = "; ".join(f"for {rows}, {text.removesuffix(_EACH)}" for rows, text in needs.items())
        yield f"What would decide the rest{place}, if the differences hold: {each}."


def hub_warnings(hubs: Iterable[HubSummary]) -> Iterator[str]:
    for hub in hubs:
        if hub.synthetic:
            yield f"Hub {hub.name} is synthetic: its scores say nothing about real eyes."
        if hub.leaky:
            yield (
                f"Hub {hub.name} is leaky (protocol: paper): it was split after augmenting, so variants of "
                "its training photos are scored, and the scores are too high."
            )


def patient_warnings(tables: Sequence[Table]) -> Iterator[str]:
    rows = {row.entry.trial.hub: row for table in tables for row in table.rows}
    rows |= {row.entry.trial.hub: row for table in tables for row in table.rows if row.profiles["val"]}
    for row in rows.values():
        seen: dict[SplitName, int] = {split: p.without_patient for split, p in row.profiles.items() if p}
        yield from patient_warning(row.entry.hub, seen)


def patient_warning(hub: HubSummary, seen: Mapping[SplitName, int]) -> Iterator[str]:
    """Warn of photos without a patient. `seen` counts those in predictions, for a hub that has no count."""
    counts = seen if hub.without_patient is None else hub.without_patient
    names: dict[SplitName, str] = {"train": "training", "val": "validation", "test": "test"}
    if hub.folds:  # whose training and validation photos are the same ones
        del names["train"]
    if hub.rotation:  # whose test photos are all that it has
        del names["val"]
    if unknown := [f"{counts[split]:,} {name}" for split, name in names.items() if counts.get(split)]:
        yield (
            f"In hub {hub.name}, the patient is unknown for {with_and(unknown)} photos. One person's two "
            "eyes may lie in two splits or count as independent, so scores may be too high and intervals "
            "too narrow."
        )


def cut_short_notes(board: Leaderboard, table: Table) -> Iterator[str]:
    for sweep in board.sweeps:
        if (limit := limit_reached(sweep)) and str(sweep.revision) in table.sweeps:
            yield f"{sweep.revision} was cut short by {limit}, so some of its configs were never tried."


def precision_notes(table: Table) -> Iterator[str]:
    precisions: dict[str, list[Entry]] = {}
    for row in table.rows:
        for precision in row.precisions:
            precisions.setdefault(precision, []).append(row.entry)
    if len(precisions) > 1:
        uses = "; ".join(f"{name} in {_trials(table, entries)}" for name, entries in precisions.items())
        yield f"The runs were trained in different precisions, which can move a score: {uses}."


def _about_the_first_weights(table: Table) -> Iterator[str]:
    starts: dict[str, list[Entry]] = {}
    for row in table.rows:
        if start := row.entry.config.get("init_from"):
            starts.setdefault(start, []).append(row.entry)
    for start, entries in list(starts.items())[:_GROUPS_SHOWN]:
        who = "Every trial" if len(entries) == len(table.rows) else f"T{_trials(table, entries)[1:]}"
        yield f"{who} started from the weights of {start}."


def evaluation_note(evaluation: Evaluation) -> str:
    photos = counted(evaluation.photos, "synthetic photo" if evaluation.synthetic else "photo")
    note = f"{evaluation.name}: {photos} of another dataset, with the training recipe and frozen thresholds."
    # Unary plus drops a count of zero. Records of 0.1.0 have no `unused`, so "none" could be untrue.
    reasons = +Counter({"the runs had met them or their patients": evaluation.left_out, **evaluation.unused})
    if reasons:
        why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        note += f" {reasons.total():,} more {'was' if reasons.total() == 1 else 'were'} left out ({why})."
    return note


def _reasons(table: Table) -> Iterator[str]:
    trials: dict[tuple[str, str], list[Entry]] = {}
    for entry in (row.entry for row in table.rows):
        if entry.reason and not entry.completed:
            trials.setdefault((entry.trial.status, entry.reason), []).append(entry)
    for (status, reason), entries in list(trials.items())[:_GROUPS_SHOWN]:
        ending = "stopped early" if status == "pruned" else status
        yield f"T{_trials(table, entries)[1:]}, {ending}: {reason}"
    if len(trials) > _GROUPS_SHOWN:
        yield f"--format json has {counted(len(trials) - _GROUPS_SHOWN, 'more reason')}."


def trial_number(table: Table, entry: Entry) -> str:
    return f"{entry.revision}/" * (len(table.sweeps) > 1) + str(entry.trial.number)


def _trials(table: Table, entries: Sequence[Entry]) -> str:
    return f"trial{'s' * (len(entries) > 1)} {listed([trial_number(table, entry) for entry in entries])}"
