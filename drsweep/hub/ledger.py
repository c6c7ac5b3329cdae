"""What became of every photo of a hub's sources. It is stored with the hub, and read by `audit`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drsweep.hub import parquet
from drsweep.hub.matching import Matches
from drsweep.hub.photos import SPLITS, Photo, Rejected
from drsweep.hub.selection import Selection
from drsweep.hub.survey import Finding
from drsweep.store import Store, StoreError
from drsweep.store.hubs import SplitName, hub_folder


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

    @property
    def splits(self) -> list[SplitName]:
        return [split for split, count in zip(SPLITS, self.rows, strict=True) if count]


def ledger_of(
    photos: Sequence[Photo],
    findings: Mapping[str, Finding],
    matches: Matches,
    selection: Selection,
    rejected: Sequence[Rejected],
) -> list[Line]:
    lines = {}
    for photo in photos:
        sha256, signature, _ = findings[photo.id]
        lines[photo.id] = Line(photo.id, photo.label, photo.patient, sha256=sha256, signature=signature)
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


def count_without_patient(lines: Sequence[Line]) -> dict[SplitName, int]:
    return {split: sum(split in line.splits and not line.patient for line in lines) for split in SPLITS}


def count_left_out(lines: Sequence[Line]) -> dict[str, int]:
    """The commonest reason comes first. What follows a colon names photos, and is cut off."""
    return dict(Counter(line.reason.partition(":")[0] for line in lines if not line.splits).most_common())


def write_ledger(store: Store, fingerprint: str, lines: Sequence[Line]) -> None:
    store.write(_key(fingerprint), parquet.encode([line._asdict() for line in lines]))


def read_ledger(store: Store, fingerprint: str) -> list[Line]:
    try:
        return [Line(**row) for row in parquet.decode(store.read(_key(fingerprint))).to_pylist()]
    except parquet.Damaged:
        raise StoreError(
            f"{store}/{_key(fingerprint)} is damaged. Delete its folder, and prepare the hub again."
        ) from None


def _key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/photos.parquet"
