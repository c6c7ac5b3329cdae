"""Finding the sweep that a user means."""

from drsweep.errors import InputError
from drsweep.paths import expanded
from drsweep.store import Store
from drsweep.store.sweeps import Revision, find_revision, launched_last, revisions_of, sweep_names


def find_sweep(store: Store, reference: str | None) -> Revision:
    """By name, by `name@revision` or by its file. With no reference, the sweep launched last."""
    names = sweep_names(store)
    if reference is None:
        if revisions := [revision for name in names for revision in revisions_of(store, name)]:
            return launched_last(revisions)
        raise InputError(f"The store {store} holds no sweeps. Check --store, or launch one.")
    return find_revision(store, reference if reference in names else name_in_file(reference))


def name_in_file(reference: str) -> str:
    """The sweep's name if `reference` is its file, or else `reference` itself."""
    path = expanded(reference)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return reference
    from drsweep.config.yaml_file import read_mapping

    return str(read_mapping(path).get("name") or path.stem)
