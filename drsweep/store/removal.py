"""Deleting files in such an order that the store is sound wherever a kill stops it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from drsweep.store.base import Store
from drsweep.text import listed, size_text

_FILES_AT_ONCE = 500
_NAMED = ("revisions", "hubs", "pretrained weights")


class Order(IntEnum):
    """A record goes before all that it names, and what was derived from a run goes before the run."""

    DERIVED = 0
    RUN_RECORDS = 1
    POINTERS = 2
    HUB_RECORDS = 3
    PLUGIN_RECORDS = 4
    REST = 5
    MARKS = 6


@dataclass(frozen=True)
class Item:
    """One thing that is to go, such as a run."""

    kind: str
    name: str | None
    """None for files that are not counted as a thing of their own."""
    size: int
    keys: Mapping[str, float]
    """Its files, each with its place in the `Order`."""
    mark: str | None = None
    """A key to write before anything is deleted, which tells readers that its files are not lost."""


@dataclass(frozen=True)
class Removal:
    """What `clean` or `delete` would remove, or has removed."""

    store: Store
    items: Sequence[Item]
    notes: Sequence[str]
    """What stays, and why."""

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(item.size for item in self.items)

    @property
    def keys(self) -> set[str]:
        return {key for item in self.items for key in item.keys}

    def __str__(self) -> str:
        kinds = defaultdict(list)
        for item in self.items:
            kinds[item.kind].append(item)
        lines = []
        for kind, items in kinds.items():
            names = [item.name for item in items if item.name]
            which = listed(names[::-1], shown=20) if kind in _NAMED else f"{len(names):,}"
            lines.append(f"{size_text(sum(item.size for item in items)):>9}  {kind}: {which}")
        return "\n".join([*lines, *self.notes])

    def carry_out(self, report: Callable[[int, int], None]) -> None:
        """Delete the files. `report` is told how many have gone, and of how many."""
        for item in self.items:
            if item.mark and item.kind == "revisions":  # in order, as one may start from another
                self.store.write(item.mark, b"")
        marks = [item.mark for item in self.items if item.mark and item.kind != "revisions"]
        self.store.map(lambda mark: self.store.write(mark, b""), marks)
        steps, done, total = defaultdict(set), 0, len(self.keys)
        for item in self.items:
            for key, place in item.keys.items():
                steps[place].add(key)
        for place in sorted(steps):
            keys = sorted(steps[place])
            for start in range(0, len(keys), _FILES_AT_ONCE):
                self.store.delete_many(batch := keys[start : start + _FILES_AT_ONCE])
                done += len(batch)
                report(min(done, total), total)
