"""Which stored hub a hub file stands for where its photos are not at hand.

Two files with the same text may describe different photos, so a file is also known by where it looks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from drsweep.digest import digest
from drsweep.hub.photos import Photo, StoredFile
from drsweep.hub.spec import HubSpec, as_in_0_1_0
from drsweep.options import Json, identity
from drsweep.store import Store, open_store
from drsweep.store.hubs import (
    HubPointer,
    HubRecord,
    Provenance,
    find_hub,
    recall_hub,
    remember_hub,
    write_hub,
)
from drsweep.store.keys import hub_key, pointer_key


def file_key(spec: HubSpec) -> str:
    """Name a hub file by what it says, wherever it lies."""
    return digest([spec.identity(), _text(spec)])


def provenance_of(
    spec: HubSpec, data: str | None, photos: Sequence[Photo], listings: Mapping[str, str]
) -> Provenance:
    url = _url(data)
    stores = {photo.origin.store.url for photo in photos if isinstance(photo.origin, StoredFile)}
    is_used = any(f"{each}/".startswith(f"{url.rstrip('/')}/") for each in stores)
    return Provenance(root=_root(spec), data=url if is_used else "", listings=dict(listings))


def remembered_hub(spec: HubSpec, store: Store, data: str | None = None) -> HubRecord | None:
    """Return what this very hub file last built in the store, or None if that cannot be told.

    No source is read.
    """
    keys = [entry.key for entry in store.entries(f"hub-index/files/{file_key(spec)}")]
    pointers = HubPointer.find_many(store, keys)
    own = [
        (each.provenance.data, each)
        for each in pointers
        if each and each.provenance
        if each.provenance.root == _root(spec)
    ]
    fitting = [each for where, each in own if where == _url(data)]
    if not fitting and None not in pointers:  # a damaged one may be the right one
        fitting = [each for where, each in own if not (data and where)]
        if not own and (not data or spec.root):  # version 0.1.0 did not record --data
            return released_hub(spec, store)
    if len({each.fingerprint for each in fitting}) != 1 or not (
        record := find_hub(store, fitting[0].fingerprint)
    ):
        return None
    return record.named(spec.name).found_at(fitting[0].provenance)


def released_hub(spec: HubSpec, store: Store) -> HubRecord | None:
    """Return what a file with this text and root last built under version 0.1.0."""
    record = recall_hub(store, "files", _released_file_key(spec))
    return record if record and record.spec["root"] == spec.root else None


def is_indexed(spec: HubSpec, provenance: Provenance, store: Store) -> bool:
    keys = [pointer_key("names", spec.name), pointer_key("files", _place_key(spec, provenance))]
    return None not in HubPointer.find_many(store, keys)


def mark_as_latest(spec: HubSpec, record: HubRecord, store: Store) -> None:
    """Make the hub's name, and its file where the photos are not at hand, stand for this hub."""
    if not HubRecord.find(store, hub_key(record.summary.fingerprint)):
        write_hub(store, record)
    remember_hub(store, "names", spec.name, record)
    if record.provenance:
        remember_hub(store, "files", _place_key(spec, record.provenance), record, record.provenance)
        if released_hub(spec, store):  # or the loss of the new entry would bring back an outdated hub
            store.delete(pointer_key("files", _released_file_key(spec)))


def _place_key(spec: HubSpec, provenance: Provenance) -> str:
    return f"{file_key(spec)}/{digest([provenance.root, provenance.data])}"


def _released_file_key(spec: HubSpec) -> str:
    text = _text(replace(spec, split=spec.split.without_defaults()))
    return digest(as_in_0_1_0([spec.identity(), text]))


def _text(spec: HubSpec) -> Json:
    return dict(identity(replace(spec, root="", only=(), sources=spec.used_sources)))


def _root(spec: HubSpec) -> str:
    """Return the folder that the file's paths start from, if any of them is relative."""
    paths = [path for source in spec.used_sources for path in source.paths()]
    return spec.root if any("://" not in path and not path.startswith("/") for path in paths) else ""


def _url(data: str | None) -> str:
    return open_store(data).url if data else ""
