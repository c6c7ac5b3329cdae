"""A hub's manifest, and the records that lead to it."""

from typing import Literal, Self

from drsweep.classes import Classes
from drsweep.options import Json
from drsweep.store.base import Store
from drsweep.store.records import Part, Record

SplitName = Literal["train", "val", "test"]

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


class Shard(Part):
    key: str
    split: SplitName
    rows: int
    sha256: str


class Fold(Part):
    val_rows: int
    trains_on: str
    """A 1 or a 0 for each photo of the train split, in order."""


class HubRecord(Record):
    summary: HubSummary
    spec: Json
    shards: tuple[Shard, ...]
    folds: tuple[Fold, ...] = ()
    any_surround: bool = False
    """Whether its recipe found the retina on any surround. That of version 0.1.0 knew only black."""

    def named(self, name: str) -> Self:
        """Hub files that differ only in their name share one hub."""
        return self.model_copy(update={"summary": self.summary.model_copy(update={"name": name})})


class Piece(Record):
    """The shards of a few photos. A killed build keeps the pieces that it has finished."""

    shards: tuple[Shard, ...]


class HubPointer(Record):
    name: str
    fingerprint: str


def hub_folder(fingerprint: str) -> str:
    return f"hubs/{fingerprint}"


def hub_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/hub.json"


def piece_key(fingerprint: str, number: int) -> str:
    return f"{hub_folder(fingerprint)}/pieces/{number:06}.json"


def contact_sheet_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/contact-sheet.png"


def read_hub(store: Store, fingerprint: str) -> HubRecord:
    return HubRecord.read(store, hub_key(fingerprint))


def remember_hub(store: Store, index: HubIndex, key: str, record: HubRecord) -> None:
    pointer = HubPointer(name=record.summary.name, fingerprint=record.summary.fingerprint)
    if HubPointer.find(store, _pointer_key(index, key)) != pointer:
        pointer.write(store, _pointer_key(index, key))


def recall_hub(store: Store, index: HubIndex, key: str) -> HubRecord | None:
    pointer = HubPointer.find(store, _pointer_key(index, key))
    record = pointer and HubRecord.find(store, hub_key(pointer.fingerprint))
    return record.named(pointer.name) if pointer and record else None


def hub_names(store: Store) -> list[str]:
    return [name.removesuffix(".json") for name in store.children("hub-index/names")]


def _pointer_key(index: HubIndex, key: str) -> str:
    return f"hub-index/{index}/{key}.json"
