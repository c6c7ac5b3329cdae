"""A hub's manifest."""

from typing import Literal

from drsweep.classes import Classes
from drsweep.options import Json
from drsweep.store.base import Store
from drsweep.store.records import Part, Record

SplitName = Literal["train", "val", "test"]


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


class Shard(Part):
    key: str
    split: SplitName
    rows: int
    sha256: str


class HubRecord(Record):
    summary: HubSummary
    spec: Json
    shards: tuple[Shard, ...]


def hub_key(fingerprint: str) -> str:
    return f"hubs/{fingerprint}/hub.json"


def read_hub(store: Store, fingerprint: str) -> HubRecord:
    return HubRecord.read(store, hub_key(fingerprint))
