"""Which subgroup each photo is in, for `--by`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from drsweep.errors import InputError, suggest
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.reader import PhotoSet, PredictionReader
from drsweep.store.predictions import Predictions

if TYPE_CHECKING:
    from drsweep.hub.ledger import Line

UNKNOWN = "unknown"
MAX_SUBGROUPS = 30
_MAX_NUMBERS = 10


@dataclass
class Grouping:
    reader: PredictionReader
    column: str
    _groups: dict[int, dict[str, str]] = field(default_factory=dict)
    """Each photo's subgroup, by the identity of a ledger that the reader keeps."""

    def check(self, entry: Entry) -> None:
        """Refuse a column that the trial's own hub lacks. Other datasets may lack it."""
        if self.column == "source" or self._of_photos(entry, "val"):
            return
        lines = self.reader.ledger(entry, "val").values()
        known = {"source", *(name for line in lines for name, value in _columns(line).items() if value)}
        raise InputError(
            f"--by {self.column}: hub {entry.hub.name} has no such column. "
            f"{suggest(self.column, sorted(known))} "
            f"To keep one of a label file, give its source `attributes: [{self.column}]` and prepare the hub "
            "again. No run is trained again."
        )

    def names(self, entry: Entry, photos: PhotoSet, predictions: Predictions) -> NDArray[np.str_]:
        """Return each photo's subgroup, or empty names for a dataset without the column."""
        if self.column == "source":
            return predictions.source
        groups = self._of_photos(entry, photos)
        return np.array([groups.get(photo, "") for photo in predictions.photo.tolist()], dtype=np.str_)

    def _of_photos(self, entry: Entry, photos: PhotoSet) -> dict[str, str]:
        ledger = self.reader.ledger(entry, photos)
        if id(ledger) not in self._groups:
            cells = {photo: _columns(line).get(self.column.casefold(), "") for photo, line in ledger.items()}
            names = self._names_of(cells) if any(cells.values()) else None
            self._groups[id(ledger)] = {photo: names[cell] for photo, cell in cells.items()} if names else {}
        return self._groups[id(ledger)]

    def _names_of(self, cells: Mapping[str, str]) -> dict[str, str]:
        """Name each cell's subgroup. Spellings that differ in letter case alone take the commonest."""
        from drsweep.hub.sources.label_file import NO_VALUE

        counts = Counter(cells.values())
        usual = {cell.casefold(): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell))}
        usual |= dict.fromkeys({"", UNKNOWN, *NO_VALUE} - {"none"}, UNKNOWN)  # `none` can be an answer
        names = {cell: usual[cell.casefold()] for cell in counts} | {"": UNKNOWN}
        numbers = {cell: n for cell in counts if names[cell] != UNKNOWN and math.isfinite(n := _number(cell))}
        if len(numbers) > _MAX_NUMBERS:
            names |= _quartiles(numbers, [numbers[cell] for cell in cells.values() if cell in numbers])
        if (count := len(set(names.values())) - 1) > MAX_SUBGROUPS:
            raise InputError(
                f"--by {self.column}: it has {count:,} values, and the limit is {MAX_SUBGROUPS}. "
                "Give the label file a column with fewer, larger groups."
            )
        return names


def _columns(line: "Line") -> dict[str, str]:
    return {"eye": line.eye or ""} | {name.casefold(): cell.strip() for name, cell in line.attributes.items()}


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _quartiles(numbers: Mapping[str, float], of_photos: list[float]) -> dict[str, str]:
    """Name each number by the range of its quartile, such as `48 to 56`."""
    values = np.array(list(numbers.values()))
    quartile = np.searchsorted(np.quantile(of_photos, [0.25, 0.5, 0.75], method="lower"), values)
    ranges = {q: f"{values[quartile == q].min():g} to {values[quartile == q].max():g}" for q in set(quartile)}
    return {cell: ranges[q] for cell, q in zip(numbers, quartile, strict=True)}


def in_order(name: str) -> tuple[bool, float, str]:
    """Sort numbers by their value, then words, and the unknown last."""
    number = _number(name.partition(" to ")[0])
    return name == UNKNOWN, math.inf if math.isnan(number) else number, name
