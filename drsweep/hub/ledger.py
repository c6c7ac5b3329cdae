"""What became of every photo of a hub's sources. It is stored with the hub, and read by `audit`."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from drsweep.hub import parquet
from drsweep.hub.matching import Matches, grouped, linked
from drsweep.hub.photos import SPLITS, Photo, Rejected, Side
from drsweep.hub.selection import UNDERSAMPLED, Selection, arrange
from drsweep.hub.sources import Phantom, Source
from drsweep.hub.sources.base import USERS_COHORT
from drsweep.hub.sources.patients import patient_id
from drsweep.hub.spec import HubSpec
from drsweep.hub.survey import Survey
from drsweep.options import Json
from drsweep.store import Damaged, MissingKey, Store
from drsweep.store.hubs import SplitName, mark_damaged, read_hub
from drsweep.store.keys import ledger_key


class Line(NamedTuple):
    id: str
    label: int | None = None
    patient: str | None = None
    rows: Sequence[int] = (0, 0, 0)
    """How many it has in train, val and test."""
    reason: str = ""
    """Why it has none."""
    copy_group: str | None = None
    """The first id of its group of copies."""
    look_alike_group: str | None = None
    sha256: str = ""
    signature: bytes = b""
    fold: int | None = None
    split_group: str | None = None
    """The patient that it was split as: its own, joined with those of copies, look-alikes and versions."""
    version_of: str | None = None
    eye: Side | None = None
    attributes: Mapping[str, str] = {}
    own_id: str = ""
    own_patient: str = ""

    @property
    def splits(self) -> list[SplitName]:
        return [split for split, count in zip(SPLITS, self.rows, strict=True) if count]

    @property
    def was_split(self) -> bool:
        """Whether it reached the split, even if balancing then left it out."""
        return any(self.rows) or self.reason == UNDERSAMPLED


def ledger_of(
    photos: Sequence[Photo],
    findings: Mapping[str, Survey],
    matches: Matches,
    selection: Selection,
    rejected: Sequence[Rejected],
) -> list[Line]:
    lines = {
        photo.id: Line(
            photo.id,
            photo.label,
            photo.patient,
            sha256=findings[photo.id].sha256,
            signature=findings[photo.id].signature,
            split_group=selection.split_groups.get(photo.id),
            version_of=photo.version_of,
            eye=photo.eye,
            attributes=dict(photo.attributes),
            own_id=photo.own_id,
            own_patient=photo.own_patient,
        )
        for photo in photos
    }
    for photo, rows, fold, _ in selection.members:
        counts = tuple(sum(split == name for _, split in rows) for name in SPLITS)
        lines[photo.id] = lines[photo.id]._replace(rows=counts, fold=fold)
    for photo_id, reason, _ in (*rejected, *selection.rejected):
        lines[photo_id] = lines.get(photo_id, Line(photo_id))._replace(reason=reason)
    return with_matches(lines, matches)


def with_matches(lines: Mapping[str, Line], matches: Matches) -> list[Line]:
    copies, look_alikes = ({name: ids[0] for ids in groups for name in ids} for groups in matches)
    return [
        lines[name]._replace(copy_group=copies.get(name), look_alike_group=look_alikes.get(name))
        for name in sorted(lines)
    ]


def matches_in(lines: Sequence[Line]) -> Matches:
    copies = grouped((line.copy_group, line.id) for line in lines)
    look_alikes = grouped((line.look_alike_group, line.id) for line in lines)
    return Matches(list(copies.values()), list(look_alikes.values()))


def selection_in(
    lines: Sequence[Line], spec: HubSpec, photos: Sequence[Photo], rebalance: bool = False
) -> Selection:
    """Return the photos as a ledger has split them.

    With `rebalance`, the undersampled ones get another chance.
    """
    by_id = {photo.id: photo for photo in photos}
    usable = [line for line in lines if line.id in by_id]
    placed = {line.id: line for line in usable if (line.was_split if rebalance else line.splits)}
    selection = arrange(
        spec,
        [replace(by_id[name], patient=placed[name].split_group) for name in sorted(placed)],
        {name: (line.splits or ["train"])[0] for name, line in placed.items()},
        {name: line.fold for name, line in placed.items() if line.fold is not None},
        [Rejected(line.id, line.reason) for line in usable if line.id not in placed],
    )
    return replace(selection, split_groups={line.id: line.split_group for line in usable if line.was_split})


def count_without_patient(lines: Sequence[Line]) -> dict[SplitName, int]:
    return {split: sum(split in line.splits and not line.patient for line in lines) for split in SPLITS}


def count_left_out(lines: Sequence[Line]) -> dict[str, int]:
    """Count the photos that have no row by their reason, commonest first, and without any photo's name."""
    return dict(Counter(line.reason.partition(":")[0] for line in lines if not line.splits).most_common())


def write_ledger(store: Store, fingerprint: str, lines: Sequence[Line]) -> None:
    rows = [line._asdict() | {"attributes": json.dumps(line.attributes)} for line in lines]
    store.write(ledger_key(fingerprint), parquet.encode(rows))


def read_ledger(store: Store, fingerprint: str) -> list[Line]:
    """Read the line of every listed photo. Patients are named `cohort/id`, also in a hub from 0.1.0.

    Args:
        store: The store that holds the hub.
        fingerprint: The hub's fingerprint.

    Example:
        tested = [line.id for line in read_ledger(store, fingerprint) if "test" in line.splits]
    """
    rows = _rows(store, fingerprint)
    if rows is None:
        mark_damaged(store, ledger_key(fingerprint))
        raise Damaged(
            f"{store}/{ledger_key(fingerprint)} is missing or damaged. Prepare that hub again with its "
            "photos at hand, which mends it. Finished runs stay valid."
        )
    lines = _lines(rows)
    if "split_group" in rows[0]:
        return lines
    sources = {each["alias"] or each["name"]: each for each in read_hub(store, fingerprint).spec["sources"]}
    return [line._replace(patient=line.patient and _in_cohort(line.patient, sources)) for line in lines]


def find_ledger(store: Store, fingerprint: str) -> list[Line] | None:
    """Return the ledger with its patients named as they were stored, or None if it is missing or damaged."""
    rows = _rows(store, fingerprint)
    return None if rows is None else _lines(rows)


def _rows(store: Store, fingerprint: str) -> list[Json] | None:
    try:
        return list(parquet.decode(store.read(ledger_key(fingerprint))).to_pylist())
    except (MissingKey, Damaged):
        return None


def _lines(rows: Sequence[Json]) -> list[Line]:
    if "split_group" in rows[0]:
        return [Line(**row | {"attributes": json.loads(row["attributes"])}) for row in rows]
    # Version 0.1.0 did not store the groups that it split by, but they follow from what it did store.
    lines = [Line(**row) for row in rows]
    owners = {line.id: line.patient or line.id for line in lines}
    joined = linked([owners[name] for name in ids] for groups in matches_in(lines) for ids in groups)
    return [line._replace(split_group=joined.get(owners[line.id], line.patient)) for line in lines]


def _in_cohort(patient: str, sources: Mapping[str, Json]) -> str:
    """Rename a patient whom version 0.1.0 named after the source's title."""
    title, _, own_id = patient.partition("/")
    name = sources[title]["name"]
    if name == Phantom.name:
        return f"{Phantom(seed=sources[title]['seed']).cohort_name}/{own_id}"
    return f"{name}/{own_id}" if Source.registry[name].public else patient_id(USERS_COHORT, own_id)
