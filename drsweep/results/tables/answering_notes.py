"""The sentences that say how a table's answers were made, and what validation fixed for them."""

from collections.abc import Iterator

from drsweep.answering import Method
from drsweep.metrics import is_metric, operating_point_of
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.tables.wording import metric_name


def answering_notes(board: Leaderboard) -> Iterator[str]:
    yield from method_sentences(board.options.method)
    if board.options.method.names:
        yield "Ranks and picks stay those of the single runs, as they were trained."
    for name in board.without_tta:
        yield f"{name} is left out, as it was scored without --tta. Run `drsweep evaluate --tta` on it."
    for metric in board.measured:
        if point := operating_point_of(metric):
            yield (
                f"{metric_name(metric)}: at the referral threshold that gave {point.percent}% {point.rate} "
                "on validation."
            )
        elif not is_metric(metric, board.classes):
            yield f"{metric_name(metric)} is a plug-in's metric, so it has no interval and no verdict."
    if not {"ece", "brier"}.isdisjoint(board.measured):
        yield "Calibration is measured at a temperature that was fitted on validation."


def method_sentences(method: Method) -> Iterator[str]:
    if method.ensemble:
        yield "Ensemble: each photo's probabilities are the mean over the runs that did not train on it."
    if method.tta:
        yield "TTA: each photo's probabilities are the mean over its 8 flips and quarter turns."
    if method.both_eyes:
        yield "Both eyes: each photo is blended with its patient's others, by a weight fitted on validation."
