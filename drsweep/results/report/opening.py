"""The report's first screen: how good the winner is on each set of photos, and what is wrong with it."""

from collections.abc import Iterator
from typing import NamedTuple

from drsweep.metrics import direction
from drsweep.results.leaderboard.board import Leaderboard, Measure, Scoring
from drsweep.results.tables import notes
from drsweep.results.tables.winner import Winner
from drsweep.results.tables.wording import SPLIT_NAMES, bounds_text, metric_name, referable_text, score_text
from drsweep.text import counted

LOW_RATE = 0.8
"""A referable sensitivity or specificity below this is pointed out. It is no clinical standard."""


class ScoreCell(NamedTuple):
    value: str
    interval: str


class ScoreLine(NamedTuple):
    place: str
    photos: str
    cells: list[ScoreCell]
    is_minor: bool
    """Validation beside test scores, or the majority line."""


class Scorecard(NamedTuple):
    headers: list[str]
    lines: list[ScoreLine]
    caption: str


def scorecard(board: Leaderboard, winner: Winner) -> Scorecard:
    entry = winner.row.entry
    metrics = list(dict.fromkeys([*board.measured, *["accuracy"] * (not board.options.metrics)]))
    lines = []
    for index, (place, scoring) in enumerate(winner.scorings):
        measures = [scoring.measures.get(metric) or Measure(scoring.scores.get(metric)) for metric in metrics]
        cells = [ScoreCell(score_text(each.value), bounds_text(each.estimate)) for each in measures]
        photos = counted(scoring.profile.photos, "photo") if scoring.profile else ""
        lines.append(ScoreLine(place, photos, cells, is_minor=index < len(board.splits) - 1))
    hub = entry.revision.record.hubs[entry.trial.hub]
    majority = hub.majority_test if board.split == "test" else hub.majority_val
    if not majority.keys().isdisjoint(metrics):
        cells = [ScoreCell(score_text(majority[name]) if name in majority else "", "") for name in metrics]
        lines.append(ScoreLine("majority class", f"on {SPLIT_NAMES[board.split]}", cells, is_minor=True))
    runs, method = len(entry.trial.runs), board.options.method
    what = (
        "Scores of one run"
        if runs == 1
        else f"{'An ensemble of' if method.ensemble else 'Means over'} {runs} runs"
    )
    caption = ", ".join([what, *(name for name in method.names if name != "ensemble"), "with 95% intervals."])
    if entry.hub.classes.referable_from is not None:
        caption += f" Sensitivity and specificity are for {referable_text(entry.hub.classes)}."
    return Scorecard([*map(metric_name, metrics)], lines, caption)


def weaknesses(board: Leaderboard, winner: Winner) -> list[str]:
    """Return what is wrong with the winner, and then what is missing from the evidence for it."""
    return list(dict.fromkeys([*_of_the_model(board, winner), *_of_the_evidence(board, winner)]))


def _of_the_model(board: Leaderboard, winner: Winner) -> Iterator[str]:
    row, (own_place, own) = winner.row, winner.scorings[len(board.splits) - 1]
    for place, scoring in winner.scorings[len(board.splits) - 1 :]:
        if errors := list(_referral_errors(scoring)):
            yield f"On {place}, its grades {' and '.join(errors)}."
        if scoring is not own and (falls := list(_falls(own, scoring))):
            yield f"From {own_place} to {place}, {' and '.join(falls)}."
    told: set[str] = set()
    for split in reversed(board.splits):
        below = [name for name in row.below_majority(split, board.objective) if name not in told]
        told.update(below)
        yield from notes.weakness_sentences("it", SPLIT_NAMES[split], below, [])
    places: dict[tuple[str, ...], list[str]] = {}
    for place, scoring in winner.scorings:
        if scoring.profile and scoring.profile.rarely_predicted:
            places.setdefault(tuple(scoring.profile.rarely_predicted), []).append(place)
    for classes, names in places.items():
        yield from notes.weakness_sentences("it", " and ".join(names), [], classes)


def _referral_errors(scoring: Scoring) -> Iterator[str]:
    sensitivity, specificity = (scoring.scores.get(f"referable_{r}") for r in ("sensitivity", "specificity"))
    if sensitivity is not None and sensitivity < LOW_RATE:
        yield f"miss {1 - sensitivity:.0%} of the referable photos"
    if specificity is not None and specificity < LOW_RATE:
        yield f"refer {1 - specificity:.0%} of the photos that need no referral"


def _falls(own: Scoring, other: Scoring) -> Iterator[str]:
    """Yield the scores whose interval on another dataset is wholly on the worse side of that at home."""
    for metric, measure in other.measures.items():
        before, after = own.measures[metric].estimate, measure.estimate
        if (
            before
            and after
            and (after.high < before.low if direction(metric) > 0 else after.low > before.high)
        ):
            verb = "falls" if direction(metric) > 0 else "rises"
            yield f"{metric_name(metric)} {verb} from {before.value:z.2f} to {after.value:z.2f}"


def _of_the_evidence(board: Leaderboard, winner: Winner) -> Iterator[str]:
    entry = winner.row.entry
    if board.split == "val":
        yield "Validation scores are too high, as those photos made the choices. Conclude with --test."
    if len(entry.trial.seeds) == 1:
        yield "It was trained with one seed, so its intervals are too narrow."
    seen = {split: each.without_patient for split, each in winner.row.profiles.items() if each}
    yield from notes.patient_warning(entry.hub, seen)  # type: ignore[arg-type]
    for table in winner.tables:
        yield from notes.cut_short_notes(board, table)
        if winner.row in table.rows:
            yield from notes.precision_notes(table)
    if not winner.row.external and not board.without_tta and entry.hub.rotation != "source":
        yield "It has not been scored on another dataset, which drsweep evaluate does."
