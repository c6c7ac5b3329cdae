"""A hub's manifest, and the records that lead to it."""

from contextlib import suppress
from typing import Literal, Self

from pydantic import Field

from drsweep.classes import Classes
from drsweep.options import Json
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import damage_mark_key, hub_folder, hub_key, pointer_key, spare_hub_key
from drsweep.store.records import Part, Record

SplitName = Literal["train", "val", "test"]

Rotation = Literal["each", "source"]
"""How folds take turns as the test set: under `test: each`, or under `leave_out: source`."""

HubIndex = Literal["names", "files", "inputs"]
"""A hub is found by its name, by what its file says, or by that and the very labels and photos."""


class HubSummary(Part):
    """What tables and reports may say about a hub: counts, and no photo ids or paths."""

    name: str
    fingerprint: str
    sources: tuple[str, ...]
    classes: Classes
    size: int
    counts: dict[SplitName, tuple[int, ...]]
    """Rows of each class in each split."""
    val_digest: str
    """Of the validation photos and their labels. Runs are ranked together only if it is the same."""
    test_digest: str
    synthetic: bool
    leaky: bool
    """Split after augmenting, under `protocol: paper`."""
    folds: int | None = None
    """Under cross-validation. `train` and `val` then count the rows of all folds together."""
    without_patient: dict[SplitName, int] | None = None
    """How many photos of each split have no known patient. None if the hub's record does not say."""
    left_out: dict[str, int] | None = None
    """How many of the listed photos are not in the hub, by reason. None if the record does not say."""
    rotation: Rotation | None = None
    """If each fold has its own test photos. Other folds validate on them, so no score may choose a config."""
    fold_counts: tuple[dict[SplitName, tuple[int, ...]], ...] = ()
    """Under a rotation, `counts` for each fold. Those of `leave_out` go by their sources' names, sorted."""

    @property
    def training_overlap(self) -> float:
        """The share of its training photos that a fold has in common with another, on average."""
        folds = self.folds or 1
        parts_trained_on = folds - (2 if self.rotation == "each" else 1)
        return (parts_trained_on - 1) / (folds - 1) if folds > 1 else 0


class Shard(Part):
    key: str
    split: SplitName
    rows: int
    sha256: str
    size: int | None = None
    """In bytes. Version 0.1.0 did not record it."""


class Fold(Part):
    val_rows: int
    """In its part of the validation split. `validation_parts` says which folds validate on them."""
    trains_on: str
    """A 1 or a 0 for each photo of the train split, in order."""
    test_rows: int | None = None
    """None if all folds take the whole test split."""


def validation_parts(fold: int, folds: int, rotation: Rotation | None) -> list[int]:
    """Return the folds whose parts of the validation split this one validates on."""
    if rotation == "source":
        return [other for other in range(folds) if other != fold]
    return [(fold + 1) % folds if rotation == "each" else fold]


def why_no_choice(hub: str, rotation: Rotation) -> str:
    """Say why validation scores may not choose among configs on such a hub, as the start of a sentence."""
    setting = "test: each" if rotation == "each" else "leave_out: source"
    return f"on hub {hub} (`{setting}`), one fold's validation photos are another's test photos"


class Provenance(Part):
    """Where a hub file found its photos, which tells it from a file with the same text elsewhere."""

    root: str
    """The folder that its relative paths start from, or empty if it has none."""
    data: str
    """The folder that `--data` named, or empty if no photo came from there."""
    listings: dict[str, str]
    """For each source, a digest of its labels and its files' stamps."""


class HubRecord(Record):
    summary: HubSummary
    spec: Json
    shards: tuple[Shard, ...]
    folds: tuple[Fold, ...] = ()
    any_surround: bool = False
    """Whether its recipe found the retina on any surround. That of version 0.1.0 knew only black."""
    contents: str | None = None
    """A digest of the spec, photos and labels that it was built from, or last checked against."""
    details: str | None = None
    """A digest of what the ledger holds besides, such as attributes. They change no row."""
    faults: tuple[str, ...] = ()
    """What the checks of a later version have found wrong with it."""
    sizes: dict[str, int] = Field(default_factory=dict)
    """The size in bytes of each of its files other than the shards and this record."""
    provenance: Provenance | None = Field(None, exclude=True)
    """Of the hub file that led here. Many files share a hub, so it is stored in the index instead."""

    @property
    def is_from_0_1_0(self) -> bool:
        return not self.any_surround

    def found_at(self, provenance: Provenance | None) -> Self:
        return self.model_copy(update={"provenance": provenance})

    def named(self, name: str) -> Self:
        """Return the record under another name, as hub files that differ only in name share a hub."""
        return self.model_copy(update={"summary": self.summary.model_copy(update={"name": name})})


class Piece(Record):
    """The shards of a few photos. A killed build keeps the pieces that it has finished."""

    shards: tuple[Shard, ...]


class HubPointer(Record):
    name: str
    fingerprint: str
    provenance: Provenance | None = None


def find_hub(store: Store, fingerprint: str) -> HubRecord | None:
    return HubRecord.find(store, hub_key(fingerprint)) or HubRecord.find(store, spare_hub_key(fingerprint))


def read_hub(store: Store, fingerprint: str) -> HubRecord:
    return find_hub(store, fingerprint) or HubRecord.read(store, hub_key(fingerprint))


def write_hub(store: Store, record: HubRecord) -> None:
    """Write the record and a spare, as a node without the photos could not make it again."""
    for key in (hub_key, spare_hub_key):
        record.write(store, key(record.summary.fingerprint))


def file_sizes(store: Store, fingerprint: str) -> dict[str, int]:
    return {entry.key: entry.size for entry in store.entries(hub_folder(fingerprint))}


def damaged_files(store: Store, record: HubRecord) -> list[str]:
    """The keys of the hub's files that are missing or damaged, as far as one listing shows."""
    fingerprint = record.summary.fingerprint
    sizes = file_sizes(store, fingerprint)
    expected = {shard.key: shard.size for shard in record.shards} | record.sizes
    if record.contents:
        copies = [hub_key(fingerprint), spare_hub_key(fingerprint)]
        expected |= dict.fromkeys(copies, max(sizes.get(key, 0) for key in copies))
    return [
        key
        for key, size in expected.items()
        if key not in sizes or size not in (None, sizes[key]) or damage_mark_key(key) in sizes
    ]


def mark_damaged(store: Store, key: str) -> None:
    """Makes damage that only a reader can see show in a listing, so that the next launch mends it."""
    with suppress(StoreError):  # a reader may have no right to write
        if store.exists(key):
            store.write(damage_mark_key(key), b"")


def remember_hub(
    store: Store, index: HubIndex, key: str, record: HubRecord, provenance: Provenance | None = None
) -> None:
    hub = record.summary
    pointer = HubPointer(name=hub.name, fingerprint=hub.fingerprint, provenance=provenance)
    if HubPointer.find(store, pointer_key(index, key)) != pointer:
        pointer.write(store, pointer_key(index, key))


def recall_hub(store: Store, index: HubIndex, key: str) -> HubRecord | None:
    pointer = HubPointer.find(store, pointer_key(index, key))
    record = pointer and find_hub(store, pointer.fingerprint)
    return record.named(pointer.name) if pointer and record else None


def hub_names(store: Store) -> list[str]:
    return [name.removesuffix(".json") for name in store.children("hub-index/names")]
