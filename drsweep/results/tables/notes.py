"""The marks in a table's rows, and the sentences below it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from drsweep.results.leaderboard.board import Leaderboard, Row, Table
from drsweep.results.leaderboard.entries import Entry, Split
from drsweep.results.leaderboard.weaknesses import RARELY
from drsweep.results.stats import comparisons
from drsweep.results.stats.comparisons import Comparison, Profile
from drsweep.results.tables.summary import limit_reached
from drsweep.results.tables.wording import SPLIT_NAMES, metric_name
from drsweep.store.evaluations import Evaluation
from drsweep.store.hubs import HubSummary, SplitName, why_no_choice
from drsweep.text import counted, listed

_GROUPS_SHOWN = 5
_UNDECIDED_NAMED = 12
_CLASSES_IN_A_MARK = 2
_CAVEATS = {
    comparisons.ONE_SEED: "With one seed there is no verdict: the noise between seeds is unknown, so the "
    "interval leaves it out and is too narrow. Launch with more seeds, or confirm the search.",
    comparisons.SAME_RUNS: "same runs: the trial shares all its runs with the reference.",
    comparisons.OTHER_PHOTOS: "other photos: the trial's test photos are not those of the reference.",
    comparisons.TOO_FEW_PHOTOS: "too few photos: the score is undefined on most resamples of this split.",
    comparisons.DAMAGED: "damaged: the store has lost a file of a trial that this needs.",
}


def marks(board: Leaderboard, row: Row) -> list[str]:
    """Return the row's weaknesses in a few words. One that test alone shows says so."""
    found: list[str] = []
    for split in board.splits:
        metrics, classes = row.below_majority(split, board.objective), row.rarely_predicted(split)
        rare = " and ".join(classes) if len(classes) <= _CLASSES_IN_A_MARK else f"{len(classes)} classes"
        own = [f"below majority in {' and '.join(map(metric_name, metrics))}"] * bool(metrics)
        own += [f"rarely predicts {rare}"] * bool(classes)
        found += [mark if split == "val" else f"{mark} on test" for mark in own if mark not in found]
    return found


def weakness_sentences(subject: str, place: str, metrics: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Say in full what `marks` says briefly."""
    sentences = []
    if metrics:
        sentences.append(
            f"On {place}, {subject} is below the majority line in {' and '.join(map(metric_name, metrics))}: "
            "always answering the most common class scores better."
        )
    if classes:
        sentences.append(f"On {place}, {subject} rarely or never predicts: {', '.join(classes)}.")
    return sentences


def table_notes(board: Leaderboard, table: Table) -> list[str]:
    notes = [
        *hub_warnings(hub.summary for hub in table.hubs),
        *patient_warnings([table]),
        *_cut_short(board, table),
        *_about_the_scores(board, table),
        *_about_the_training(table),
        *_about_other_datasets(table),
        *comparison_notes(board, table, [row.comparisons.get(board.split) for row in table.rows]),
        *_about_the_marks(board, table),
        *_about_the_top(table),
        *_reasons(table),
    ]
    return list(dict.fromkeys(notes))


def comparison_notes(board: Leaderboard, table: Table, shown: Iterable[Comparison | None]) -> Iterator[str]:
    made = [comparison for comparison in shown if comparison]
    if any(comparison.estimate for comparison in made):
        seeds = " and seeds" if any(c.estimate and not c.caveat for c in made) else ""
        unit = _resampled_unit(row.profiles[board.split] for row in table.rows)
        yield f"Differences are in {metric_name(board.metric)}, with a 95% interval over {unit}{seeds}."
        if board.split == "val":
            yield "They are exploratory, as validation chose the epochs and picks. Conclude with --test."
    yield from _about_the_verdicts(made)
    named = [(_row_name(table, row), row.comparisons.get(board.split)) for row in table.rows]
    named += [(effect.switch.axis, effect.comparisons.get(board.split)) for effect in table.effects]
    wanted = set(map(id, made))
    yield from _what_would_decide([(name, each) for name, each in named if id(each) in wanted])


def remedy_text(comparison: Comparison) -> str:
    """Say what would decide a comparison that is not distinguishable. Any other gives an empty text."""
    if (remedy := comparison.remedy) is None:
        return ""
    if remedy.seeds:
        return f"about {counted(remedy.seeds, 'more seed')} for each config"
    if remedy.photos:
        return f"only more photos, about {remedy.photos:g} times as many"
    instead = "" if comparison.margin else ", but --margin can show equivalence"
    return f"no likely number of seeds or photos{instead}"


def _what_would_decide(named: Iterable[tuple[str, Comparison | None]], place: str = "") -> Iterator[str]:
    undecided: dict[str, list[str]] = {}
    for name, comparison in named:
        if comparison and (text := remedy_text(comparison)):
            undecided.setdefault(text, []).append(name)
    for text, names in undecided.items():
        yield f"What would decide {listed(names, _UNDECIDED_NAMED)}{place}, if the difference holds: {text}."


def _row_name(table: Table, row: Row) -> str:
    return f'"{row.label}"' if row.label and len(table.sweeps) == 1 else _trials(table, [row.entry])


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
            f"In hub {hub.name}, the patient is unknown for {' and '.join(unknown)} photos. One person's two "
            "eyes may lie in two splits or count as independent, so scores may be too high and intervals "
            "too narrow."
        )


def _resampled_unit(profiles: Iterable[Profile | None]) -> str:
    read = list(filter(None, profiles))
    if all(profile.without_patient == profile.photos for profile in read):
        return "photos"
    if any(profile.without_patient for profile in read):
        return "photos (grouped by patient where that is known)"
    return "patients"


def _cut_short(board: Leaderboard, table: Table) -> Iterator[str]:
    for sweep in board.sweeps:
        if (limit := limit_reached(sweep)) and str(sweep.revision) in table.sweeps:
            yield f"{sweep.revision} was cut short by {limit}, so some of its configs were never tried."


def _about_the_scores(board: Leaderboard, table: Table) -> Iterator[str]:
    if seeds := sorted({len(row.entry.trial.seeds) for row in table.rows if row.entry.completed}):
        repeats = f"{' or '.join(map(str, seeds))} seed{'s' * (seeds[-1] > 1)}"
        if (first := table.hubs[0].summary).folds:
            yield from _about_the_folds(first, repeats)
        elif seeds[-1] > 1:
            yield f"Scores are means over {repeats}, ± the standard deviation. Time is per run."
        for hub in (each.summary for each in table.hubs):
            splits: Sequence[Split] = ["test"] if hub.rotation == "each" else board.splits
            photos = [f"{sum(hub.counts[split]):,} {SPLIT_NAMES[split]}" for split in splits]
            yield f"Hub {hub.name} has {' and '.join(photos)} photos{', variants included' * hub.leaky}."
    if any(len(row.entry.trial.seeds) == 1 and row.estimates.get("test") for row in table.rows):
        yield _CAVEATS[comparisons.ONE_SEED]


def _about_the_folds(hub: HubSummary, repeats: str) -> Iterator[str]:
    if hub.rotation == "each":
        yield (
            f"Each photo is tested by one of {hub.folds} folds. Test scores are taken over all the photos at "
            f"once, and are means over {repeats}, ± the standard deviation between folds. Time is per run."
        )
    elif hub.rotation == "source":
        yield (
            f"Each of the {hub.folds} sources is tested by the runs that left it out. Test scores are means "
            f"over the sources and {repeats}, ± the standard deviation between sources. Time is per run."
        )
    else:
        yield (
            f"Scores are means over {hub.folds} folds and {repeats}, ± the standard deviation between folds. "
            "Folds share training photos, so intervals do not count them as repeats. Time is per run."
        )
    if hub.rotation:
        yield (
            f"The rows are not ranked: {why_no_choice(hub.name, hub.rotation)}. A row that is chosen by "
            "these scores, as the winner or as the reference, needs other photos to be tested on."
        )


def _about_the_training(table: Table) -> Iterator[str]:
    precisions: dict[str, list[Entry]] = {}
    starts: dict[str, list[Entry]] = {}
    for row in table.rows:
        for precision in row.precisions:
            precisions.setdefault(precision, []).append(row.entry)
        if start := row.entry.config.get("init_from"):
            starts.setdefault(start, []).append(row.entry)
    if len(precisions) > 1:
        uses = "; ".join(f"{name} in {_trials(table, entries)}" for name, entries in precisions.items())
        yield f"The runs were trained in different precisions, which can move a score: {uses}."
    for start, entries in list(starts.items())[:_GROUPS_SHOWN]:
        who = "every trial here" if len(entries) == len(table.rows) else _trials(table, entries)
        yield f"init_from: {who} started from the weights of {start}."


def _about_other_datasets(table: Table) -> Iterator[str]:
    scored = [(row.entry, each) for row in table.rows for each in row.external.values()]
    for name in dict.fromkeys(each.evaluation.name for _, each in scored):
        yield from (evaluation_note(each.evaluation) for _, each in scored if each.evaluation.name == name)
        if profiles := [each.profile for _, each in scored if each.evaluation.name == name and each.profile]:
            yield f"Intervals on {name} resample its {_resampled_unit(profiles)}."
    if any(len(entry.trial.seeds) == 1 and each.estimate for entry, each in scored):
        yield _CAVEATS[comparisons.ONE_SEED]
    yield from _about_the_verdicts([each.comparison for _, each in scored if each.comparison])
    for name in dict.fromkeys(name for row in table.rows for name in row.external):
        rows = [row for row in table.rows if name in row.external]
        named = [(_row_name(table, row), row.external[name].comparison) for row in rows]
        yield from _what_would_decide(named, f" on {name}")


def evaluation_note(evaluation: Evaluation) -> str:
    photos = counted(evaluation.photos, "synthetic photo" if evaluation.synthetic else "photo")
    note = f"{evaluation.name}: {photos} of another dataset, with the training recipe and frozen thresholds."
    # Unary plus drops a count of zero. Records of 0.1.0 have no `unused`, so "none" could be untrue.
    reasons = +Counter({"the runs had met them or their patients": evaluation.left_out, **evaluation.unused})
    if reasons:
        why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        note += f" {reasons.total():,} more {'was' if reasons.total() == 1 else 'were'} left out ({why})."
    return note


def _about_the_verdicts(made: Sequence[Comparison]) -> Iterator[str]:
    if any(comparison.verdict for comparison in made):
        yield "p is Holm-corrected within the table, and the intervals are not. A verdict needs p < 0.05."
    for margin in {comparison.margin for comparison in made if comparison.margin}:
        yield (
            f"equivalent: the difference lies within ±{margin:g}, by a test that is corrected in the same "
            "way. Its p-value is in --format json."
        )
    yield from (text for caveat, text in _CAVEATS.items() if any(each.caveat == caveat for each in made))


def _about_the_marks(board: Leaderboard, table: Table) -> Iterator[str]:
    entries = [row.entry for row in table.rows]
    if any(row.below_majority(split, board.objective) for row in table.rows for split in board.splits):
        yield "below majority: always answering the most common training class scores better."
    if any(row.rarely_predicted(split) for row in table.rows for split in board.splits):
        yield (
            f"rarely predicts: the class occurs, but the trial answers it less than {RARELY:.0%} as often "
            "as it should."
        )
    if any(entry.pareto for entry in entries):
        names = " and ".join(map(metric_name, board.objectives))
        rivals = "trial ranked with it" if len(board.tables) > 1 else "trial"
        yield f"Pareto: no other {rivals} is as good in {names}, and better in one."
    for size in sorted({entry.hub.size for entry in entries if entry.upscaled}):
        yield f"upscaled: the image size is above the {size} px that the hub stores."
    is_confirmed = any(entry.rank and entry.trial.confirms is not None for entry in board.entries)
    if is_confirmed and any(entry.superseded for entry in entries):
        yield "The best of many noisy scores is too high, so the confirmed finalists rank above these."


def _about_the_top(table: Table) -> Iterator[str]:
    if table.hidden:
        yield f"--top leaves out {counted(len(table.hidden), 'more trial')}, and changes no number."
    if table.effects_skipped:
        yield "Any main effects are left out too, as they need every run of this large grid. Omit --top."


def _reasons(table: Table) -> Iterator[str]:
    trials: dict[tuple[str, str], list[Entry]] = {}
    for entry in (row.entry for row in table.rows):
        if entry.reason and not entry.completed:
            trials.setdefault((entry.trial.status, entry.reason), []).append(entry)
    for (status, reason), entries in list(trials.items())[:_GROUPS_SHOWN]:
        yield f"T{_trials(table, entries)[1:]}, {status}: {reason}"
    if len(trials) > _GROUPS_SHOWN:
        yield f"--format json has {counted(len(trials) - _GROUPS_SHOWN, 'more reason')}."


def _trials(table: Table, entries: Sequence[Entry]) -> str:
    is_mixed = len(table.sweeps) > 1
    names = [f"{entry.revision}/" * is_mixed + str(entry.trial.number) for entry in entries]
    return f"trial{'s' * (len(names) > 1)} {listed(names)}"
