"""What a table's numbers are, in sentences that a paper could print."""

from collections.abc import Iterable, Iterator, Sequence

from drsweep.results.leaderboard.board import Leaderboard, Row, Table
from drsweep.results.leaderboard.entries import Split
from drsweep.results.stats.comparisons import Comparison, Profile
from drsweep.results.tables.wording import SPLIT_NAMES, metric_name
from drsweep.store.hubs import HubSummary, why_no_choice
from drsweep.text import listed

_JUDGED = "A verdict needs p < 0.05 after Holm's correction within the table."


def of_trials(board: Leaderboard, table: Table) -> Iterator[str]:
    rows, hub = [row for row in table.rows if row.entry.completed], table.hubs[0].summary
    if not rows:
        return
    datasets = listed(list(dict.fromkeys(each.summary.name for each in table.hubs)))
    counts = dict.fromkeys(f"{sum(each.summary.counts[board.split]):,}" for each in table.hubs)
    photos = f"{' or '.join(counts)} {SPLIT_NAMES[board.split]} photos from {datasets}"
    photos += ", variants included" * hub.leaky
    averaged = []
    if hub.rotation == "each" and board.split == "test":
        photos += f", each tested by one of {hub.folds} folds"
    elif hub.rotation == "source" and board.split == "test":
        averaged, photos = (
            [f"{hub.folds} sources"],
            f"{photos}, each tested by the runs that left out its source",
        )
    elif hub.folds:
        averaged = [f"{hub.folds} folds"]
    yield _scores(board, rows, photos, averaged, [row.profiles[board.split] for row in rows])
    if hub.rotation:
        yield f"The rows are not ranked: {why_no_choice(hub.name, hub.rotation).replace('`', '')}."
    elif table.kind in ("ranking", "confirmation") and (board.split, board.metric) != (
        "val",
        board.objective,
    ):
        yield f"The rows are ranked by validation {metric_name(board.objective)}."
    yield from _differences(board, [row.comparisons.get(board.split) for row in rows], board.split == "test")


def of_other_dataset(board: Leaderboard, rows: Sequence[Row], dataset: str) -> Iterator[str]:
    scored, folds = [row.external[dataset] for row in rows], rows[0].entry.hub.folds
    averaged = [f"{folds} folds"] if folds else []
    yield _scores(board, rows, f"photos from {dataset}", averaged, [each.profile for each in scored])
    yield from _differences(board, [each.comparison for each in scored], is_judged=True)


def of_subgroups(board: Leaderboard, place: str) -> Iterator[str]:
    yield f"Scores are on each subgroup of the {place} photos, with 95% intervals (CI)."
    yield (
        f"A difference (diff.) is the {metric_name(board.metric)} minus the reference's on the same photos. "
        "It has no verdict, as each would be one more chance of a false one."
    )


def of_effects(board: Leaderboard, found: Sequence[Comparison]) -> Iterator[str]:
    score = f"{SPLIT_NAMES[board.split]} {metric_name(board.metric)}"
    yield (
        f"A main effect is the mean difference in {score} over the pairs of trials that differ in that "
        "switch alone, with its 95% interval (CI)."
    )
    yield from _verdicts(found)


def repeats(hub: HubSummary, split: Split | None) -> str:
    """Return what a standard deviation is taken between."""
    if hub.rotation == "source" and split == "test":
        return "sources"
    return "folds" if hub.folds else "seeds"


def resampled_unit(profiles: Iterable[Profile | None]) -> str:
    read = list(filter(None, profiles))
    if all(profile.without_patient == profile.photos for profile in read):
        return "photos"
    if any(profile.without_patient for profile in read):
        return "photos (grouped by patient where that is known)"
    return "patients"


def _scores(
    board: Leaderboard,
    rows: Sequence[Row],
    photos: str,
    averaged: list[str],
    profiles: Sequence[Profile | None],
) -> str:
    seeds = sorted({len(row.entry.trial.seeds) for row in rows})
    is_repeated = seeds[-1] > 1
    if is_repeated:
        averaged = [*averaged, f"{' or '.join(map(str, seeds))} seeds"]
    what = f"means over {' and '.join(averaged)}" if averaged else "from one seed"
    if board.options.method.ensemble and averaged:
        what = "those of each trial's ensemble"
    intervals = f", with 95% intervals (CI) over {resampled_unit(profiles)}{' and seeds' * is_repeated}"
    return f"Scores are {what} on {photos}{intervals * any(profiles)}."


def _differences(board: Leaderboard, found: Sequence[Comparison | None], is_judged: bool) -> Iterator[str]:
    made = list(filter(None, found))
    if any(comparison.estimate for comparison in made):
        score = "a score" if len(board.options.metrics) > 1 else f"the {metric_name(board.metric)}"
        caution = "" if is_judged else " It is exploratory, as validation made the choices."
        yield f"A difference (diff.) is {score} minus that of the reference (ref.).{caution}"
    yield from _verdicts(made)


def _verdicts(made: Sequence[Comparison]) -> Iterator[str]:
    if any(comparison.verdict for comparison in made):
        yield _JUDGED
    for margin in {comparison.margin for comparison in made if comparison.margin}:
        yield f'"equivalent" means shown to lie within ±{margin:g}, by a test with the same correction.'
