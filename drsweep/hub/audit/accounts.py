"""Accounting for every photo of a hub or of a user's folder, and finding what occurs in two splits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from drsweep.hub.ledger import Line, read_ledger
from drsweep.hub.matching import grouped, linked
from drsweep.hub.photos import SPLITS, source_of
from drsweep.hub.selection import UNDERSAMPLED
from drsweep.options import Json
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, HubSummary, SplitName

Group = list[Line]


@dataclass(frozen=True)
class Audit:
    name: str
    hub: HubSummary | None
    """None for a user's folder."""
    classes: Sequence[str]
    lines: Sequence[Line]
    is_outdated: bool = False
    """Whether its copies are those that version 0.1.0 found, which knew no versions and few turned copies."""
    remarks: Sequence[str] = ()
    """What else limits the audit, each as a sentence."""

    @cached_property
    def held(self) -> list[Line]:
        """The photos that are in use."""
        return [line for line in self.lines if line.splits]

    @cached_property
    def copies(self) -> list[Group]:
        return list(grouped((line.copy_group, line) for line in self.lines).values())

    @cached_property
    def look_alikes(self) -> list[Group]:
        return list(grouped((line.look_alike_group, line) for line in self.lines).values())

    @cached_property
    def leaks(self) -> dict[str, dict[str, Group]]:
        """For each kind of leak, the groups that lie in two splits, by name."""
        return {
            "photos": _in_two_splits(self._same_photos),
            "patients": _in_two_splits(grouped((line.patient, line) for line in self.held)),
            "look_alikes": _in_two_splits(grouped((line.look_alike_group, line) for line in self.held)),
        }

    def as_json(self) -> Json:
        held, knows_patients = self.held, any(line.patient for line in self.held)
        leaks = {kind: list(groups) for kind, groups in self.leaks.items()}
        return {
            "name": self.name,
            "hub": self.hub and self.hub.model_dump(mode="json"),
            "classes": list(self.classes),
            "listed": len(self.lines),
            "photos": len(held),
            "rows": {split: sum(line.rows[number] for line in held) for number, split in enumerate(SPLITS)},
            "counts": self._counts(),
            "duplicates": [[line.id for line in group] for group in self.copies],
            "look_alikes": [[line.id for line in group] for group in self.look_alikes],
            "undersampled": sum(line.reason == UNDERSAMPLED for line in self.lines),
            "rejected": [
                {"id": line.id, "reason": line.reason}
                for line in self.lines
                if line.reason not in ("", UNDERSAMPLED)
            ],
            "leaks": leaks | ({} if knows_patients else {"patients": None}),
            "photos_without_patient": sum(not line.patient for line in held),
            "photos_not_compared": sum(not line.signature for line in held),
            "is_outdated": self.is_outdated,
            "validation_photos": sum("val" in line.splits for line in held),
            "validation_photos_in_training": self._seen_in_training("val"),
            "test_photos": sum("test" in line.splits for line in held),
            "test_photos_in_training": self._seen_in_training("test"),
            "remarks": list(self.remarks),
        }

    @cached_property
    def _same_photos(self) -> dict[str, Group]:
        """Each photo in use with its copies and versions, and with theirs in turn, by the first id."""
        first = linked(
            [f"photo {line.copy_group or line.id}", f"version {line.version_of}"]
            for line in self.lines
            if line.version_of
        )
        names = ((f"photo {line.copy_group or line.id}", line) for line in self.held)
        groups = grouped((first.get(name, name), line) for name, line in names)
        return {group[0].id: group for group in groups.values()}

    def _seen_in_training(self, split: SplitName) -> int:
        """Count the split's photos that training has too. For a fold, that is in another fold."""
        seen = 0
        for group in self._same_photos.values():
            trained = {line.fold for line in group if "train" in line.splits}
            seen += sum(
                split in line.splits and bool(trained if line.fold is None else trained - {line.fold})
                for line in group
            )
        return seen

    def _counts(self) -> list[Json]:
        photos: dict[tuple[str, int], Counter[int | None]] = defaultdict(Counter)
        rows: Counter[tuple[str, int]] = Counter()
        for line in self.held:
            for number, count in enumerate(line.rows):
                if count:
                    place = (source_of(line.id) if self.hub else "folders", number)
                    photos[place][line.label] += 1
                    rows[place] += count
        is_split = any(number for _, number in photos)
        return [
            {
                "source": source,
                "split": SPLITS[number] if is_split else "all",
                "photos": [photos[source, number][label] for label in range(len(self.classes))],
                "rows": rows[source, number],
            }
            for source, number in sorted(photos)
        ]


def audit_hub(store: Store, record: HubRecord) -> Audit:
    hub = record.summary
    remarks = [f"The newer checks found faults in this hub: {'; '.join(record.faults)}."] * bool(
        record.faults
    )
    if not record.contents and not record.faults:
        remarks.append(
            "Version 0.1.0 built this hub. Prepare it again with its photos, for the newer checks."
        )
    lines = read_ledger(store, hub.fingerprint)
    return Audit(hub.name, hub, hub.classes.names, lines, is_outdated=bool(remarks), remarks=remarks)


def places_of(line: Line) -> list[str]:
    """Return the photo's splits or, under cross-validation, its fold, which counts as a split."""
    return list(line.splits) if line.fold is None else [f"fold {line.fold}"]


def _in_two_splits(groups: dict[str, Group]) -> dict[str, Group]:
    return {name: group for name, group in sorted(groups.items()) if _is_parted(group)}


def _is_parted(group: Group) -> bool:
    """Whether some run has these photos in two of its splits."""
    uses = {tuple(line.splits) for line in group}
    if uses == {("test",)}:  # also across the folds of `leave_out`, as no run has learned from them
        return False
    # Under `leave_out`, the other folds train on some of a fold's photos and validate on the rest.
    is_divided = {("train", "test"), ("val", "test")} <= uses
    return is_divided or len({place for line in group for place in places_of(line)}) > 1
