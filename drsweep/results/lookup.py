"""Finding the sweep that a user means."""

from pathlib import Path

from drsweep.errors import InputError
from drsweep.store import Store
from drsweep.store.sweeps import Revision, find_revision, launched_last, revisions_of, sweep_names


def find_sweep(store: Store, reference: str | None) -> Revision:
    """By name, by `name@revision` or by its file. With no reference, the sweep launched last."""
    names = sweep_names(store)
    if reference is None:
        if revisions := [revision for name in names for revision in revisions_of(store, name)]:
            return launched_last(revisions)
        raise InputError(f"The store {store} holds no sweeps. Check --store, or launch one.")
    path = Path(reference).expanduser()
    if reference not in names and path.suffix.lower() in (".yaml", ".yml"):
        from drsweep.config.yaml_file import read_mapping

        reference = str(read_mapping(path).get("name") or path.stem)
    return find_revision(store, reference)
