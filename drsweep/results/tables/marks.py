"""The letters beside a row's name, which warn of a weakness or say something else that its scores do not."""

from collections.abc import Iterator, Mapping, Sequence
from string import ascii_letters
from typing import NamedTuple

from drsweep.results.leaderboard.board import Leaderboard, Row
from drsweep.results.leaderboard.weaknesses import RARELY
from drsweep.results.tables.wording import classes_text, metric_name
from drsweep.text import one_line

_CLASSES_NAMED = 2


class Mark(NamedTuple):
    text: str
    meaning: str
    """A sentence that all marks of its kind share."""


class Lettering:
    """Gives each mark a letter, which is the same in all of a board's tables."""

    def __init__(self) -> None:
        self._letters: dict[Mark, str] = {}

    def __call__(self, marks: Sequence[Mark]) -> dict[str, Mark]:
        for mark in marks:
            count = len(self._letters)
            self._letters.setdefault(mark, ascii_letters[count : count + 1] or f"({count + 1})")
        return dict(sorted((self._letters[mark], mark) for mark in marks))


def marks_of(board: Leaderboard, row: Row) -> list[Mark]:
    """Return the row's marks. A weakness that test alone shows says so."""
    found: list[Mark] = []
    for split in board.splits:
        own = [*_below_majority(row.below_majority(split, board.objective))]
        own += rarely_predicts(row.rarely_predicted(split))
        found += [
            m if split == "val" else m._replace(text=f"{m.text} on test") for m in own if m not in found
        ]
    if row.entry.pareto:
        names = " and ".join(map(metric_name, board.objectives))
        found.append(
            Mark("on the Pareto front", f"No trial ranked with it is as good in {names}, and better in one.")
        )
    if row.entry.upscaled:
        found.append(
            Mark("upscaled", f"Its image size is above the {row.entry.hub.size} px that the hub stores.")
        )
    if row.damaged:
        found.append(Mark("damaged", "The store has lost a file of one of its runs."))
    return found


def _below_majority(metrics: Sequence[str]) -> Iterator[Mark]:
    if metrics:
        text = f"below majority in {' and '.join(map(metric_name, metrics))}"
        yield Mark(text, "Always answering the most common training class scores better.")


def rarely_predicts(classes: Sequence[str]) -> Iterator[Mark]:
    if classes:
        named = classes_text(classes) if len(classes) <= _CLASSES_NAMED else f"{len(classes)} classes"
        yield Mark(
            f"rarely predicts {one_line(named)}",
            f"It gives such a class less than {RARELY:.0%} as often as it occurs.",
        )


def legend(marks: Mapping[str, Mark]) -> list[str]:
    """Return a note for each kind of mark."""
    kinds: dict[str, list[str]] = {}
    for letter, mark in sorted(marks.items()):
        kinds.setdefault(mark.meaning, []).append(f"{letter}: {mark.text}")
    return [f"{'; '.join(texts)}. {meaning}" for meaning, texts in kinds.items()]
