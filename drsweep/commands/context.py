"""What all commands share: the store, the datasets and the cluster, with their defaults."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.progress import Progress
from drsweep.store import Store, open_store
from drsweep.store.holds import Holder
from drsweep.store.sweeps import Revision, find_revision, launched_last, revisions_of, sweep_names

Place = str | os.PathLike[str]
Overrides = Mapping[str, object] | Sequence[str] | None
"""Dotted keys and their values, or `KEY=VALUE` texts as `--set` takes them."""


@dataclass(frozen=True)
class Context:
    """Where a command's work happens."""

    store: Store
    data: str | None
    address: str | None
    progress: Progress
    holder: Holder | None = None
    """Keeps `clean` from what the work may need."""

    @property
    def submits(self) -> bool:
        """Whether the address is a dashboard's, to which work is sent as a job."""
        return (self.address or "").startswith(("http://", "https://"))


def context_of(store: Place | None, data: Place | None, address: str | None, progress: Progress) -> Context:
    return Context(
        store_of(store),
        os.fspath(data or os.environ.get("DRSWEEP_DATA") or "") or None,
        address_of(address),
        progress,
    )


def address_of(address: str | None) -> str | None:
    return address or os.environ.get("DRSWEEP_ADDRESS") or os.environ.get("RAY_ADDRESS")


def store_of(store: Place | None) -> Store:
    return open_store(os.fspath(store or os.environ.get("DRSWEEP_STORE") or "drsweep-store"))


def assignments(changes: Overrides) -> tuple[str, ...]:
    if isinstance(changes, Mapping):
        return tuple(f"{key}={json.dumps(value, default=os.fspath)}" for key, value in changes.items())
    return (changes,) if isinstance(changes, str) else tuple(changes or ())


def find_sweep(store: Store, reference: Place | None) -> Revision:
    """Find a sweep by its name, `name@revision` or file, or else the one that was launched last."""
    if reference is not None:
        return find_revision(store, sweep_named(store, reference))
    if revisions := [revision for name in sweep_names(store) for revision in revisions_of(store, name)]:
        return launched_last(revisions)
    raise InputError(f"The store {store} holds no sweeps. Check --store, or launch one.")


def sweep_named(store: Store, reference: Place) -> str:
    """Return the sweep's name if `reference` is its file, or else `reference` itself."""
    text = os.fspath(reference)
    path = expanded(text)
    if path.suffix.lower() not in (".yaml", ".yml") or text in sweep_names(store):
        return text
    from drsweep.config.yaml_file import read_mapping

    return str(read_mapping(path).get("name") or path.stem)
