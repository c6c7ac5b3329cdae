"""What became of every photo of a hub's sources. It is stored with the hub, and read by `audit`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drsweep.hub import parquet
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
    sha256: str = ""
    signature: bytes = b""

    @property
    def splits(self) -> list[SplitName]:
        return [split for split, count in zip(SPLITS, self.rows, strict=True) if count]


def ledger_of(
    photos: Sequence[Photo],
    findings: Mapping[str, Finding],
    copies: Sequence[Sequence[str]],
    selection: Selection,
    rejected: Sequence[Rejected],
) -> list[Line]:
    groups = {photo_id: ids[0] for ids in copies for photo_id in ids}
    lines = {}
    for photo in photos:
        sha256, signature, _ = findings[photo.id]
        group = groups.get(photo.id)
        lines[photo.id] = Line(photo.id, photo.label, photo.patient, (0, 0, 0), "", group, sha256, signature)
    for photo, rows in selection.members:
        counts = tuple(sum(split == name for _, split in rows) for name in SPLITS)
        lines[photo.id] = lines[photo.id]._replace(rows=counts, patient=photo.patient)
    for photo_id, reason, _ in (*rejected, *selection.rejected):
        lines[photo_id] = lines.get(photo_id, Line(photo_id))._replace(reason=reason)
    return [lines[photo_id] for photo_id in sorted(lines)]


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
