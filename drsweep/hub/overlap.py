"""Which photos of one hub a model has met in another, from the two ledgers alone."""

from collections.abc import Collection, Sequence

from drsweep.hub.ledger import Line
from drsweep.hub.matching import Marks, find_matches
from drsweep.store.hubs import SplitName


def overlapping_ids(
    photos: Sequence[Line], earlier: Sequence[Line], splits: Collection[SplitName]
) -> set[str]:
    """Return the ids of `photos` that share a photo, an eye or a patient with `splits` of `earlier`."""
    used = _with_their_patients({line.id for line in earlier if set(line.splits) & set(splits)}, earlier)
    marks = {
        f"{side}/{line.id}": Marks(line.sha256, line.signature)
        for side, lines in (("earlier", [line for line in earlier if line.id in used]), ("now", photos))
        for line in lines
        if line.sha256
    }
    matches = find_matches(marks, known={f"earlier/{name}" for name in used})
    met = {
        name.removeprefix("now/")
        for group in (*matches.copies, *matches.look_alikes)
        if any(name.startswith("earlier/") for name in group)
        for name in group
        if name.startswith("now/")
    }
    known = {key for line in earlier if line.id in used for key in _links(line, across_hubs=True)}
    met |= {line.id for line in photos if known.intersection(_links(line, across_hubs=True))}
    return _with_their_patients(met, photos)


def _links(line: Line, across_hubs: bool = False) -> list[tuple[str, str]]:
    """Return what ties a photo to others of its person. Between hubs, only the patient's id does."""
    within = {"group": line.split_group, "version": line.version_of}
    names = {"patient": line.patient} | ({} if across_hubs else within)
    return [(kind, name) for kind, name in names.items() if name]


def _with_their_patients(ids: set[str], lines: Sequence[Line]) -> set[str]:
    known = {key for line in lines if line.id in ids for key in _links(line)}
    return ids | {line.id for line in lines if known.intersection(_links(line))}
