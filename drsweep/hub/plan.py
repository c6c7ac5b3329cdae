"""Reading a hub's labels, and seeing whether the store has the hub already. No photo is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.matching import Matches
from drsweep.hub.photos import Photo, Rejected, source_of
from drsweep.hub.recall import (
    file_key,
    is_indexed,
    provenance_of,
    released_hub,
    remembered_hub,
)
from drsweep.hub.selection import select
from drsweep.hub.sources.base import Listing, Setting, Source, rejections_of
from drsweep.hub.sources.places import NotFound, Places
from drsweep.hub.spec import HubSpec
from drsweep.progress import Progress
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, Provenance, SplitName, damaged_files, recall_hub

MAX_LOST = 0.02

_TO_BE_UPDATED = "in the store. Its list of photos will be brought up to date, which retrains nothing"
_CHANGED = "to be compared with its last build, and built anew if a photo, a grade or a patient has changed"
_FAULTY = "to be built anew, as the one that version 0.1.0 built has faults ({})"
_FROM_0_1_0 = (
    "in the store from version 0.1.0. It will be checked once, and kept unless its inputs have changed or "
    "the new checks find a fault"
)


class MissingDatasets(InputError):
    def __init__(self, spec: HubSpec, missing: Sequence[tuple[Source, NotFound]], advice: str = "") -> None:
        lines = [f"hub {spec.name}: {len(missing)} of its {len(spec.used_sources)} sources cannot be found."]
        lines += [f"  {source.title}: {absence}.\n    {source.where_to_get}" for source, absence in missing]
        absent = {source.title for source, _ in missing}
        self.present = [source.title for source in spec.used_sources if source.title not in absent]
        if self.present:
            lines.append(f"To use the others alone, set the hub's key only={','.join(self.present)}")
        super().__init__("\n".join(lines) + advice)


@dataclass(frozen=True)
class HubPlan:
    """A hub that has yet to be built, checked or mended."""

    spec: HubSpec
    photos: list[Photo]
    rejected: list[Rejected]
    inputs: str
    """A digest of the spec, the labels and the files' stamps. The store remembers what it gave."""
    counts: dict[SplitName, tuple[int, ...]]
    """Rows of each class in each split, if no photo turns out to be a copy or unreadable."""
    details: str
    """A digest of what the ledger holds that changes no row."""
    provenance: Provenance
    state: str
    """How the hub stands, as the end of a sentence that begins "The hub is"."""
    stored: HubRecord | None
    """The hub in the store that the build will keep, unless it finds something wrong with it."""


def plan_hub(
    spec: HubSpec, data: str | None, store: Store, progress: Progress, download: bool = True
) -> HubRecord | HubPlan:
    """Return the hub if the store has it whole, or else what `build_hub` needs. It writes nothing.

    Args:
        spec: What `load_hub_file` returned.
        data: The folder or s3:// prefix that holds the datasets.
        store: Where the hub is looked for.
        progress: Receives notes and counts.
        download: Whether a source may fetch a dataset that is absent.

    Example:
        plan = plan_hub(spec, "~/datasets", open_store("drsweep-store"), Progress())
    """
    remembered = remembered_hub(spec, store, data)
    try:
        listings, missing = _read_all(spec, data, progress, may_download=download and remembered is None)
        photos = sorted((p for each in listings.values() for p in each.photos), key=lambda photo: photo.id)
        rejected = rejections_of(listings.values())
        check_losses(photos, rejected)
    except InputError as error:
        raise InputError(f"{error}{_outright(spec, remembered, store)}") from None
    digests = {title: _digest_of(listing) for title, listing in listings.items()}
    if missing:
        return _without_sources(spec, remembered, digests, missing, store, progress)
    if spec.split.official and not any(photo.official_split == "test" for photo in photos):
        raise InputError(
            f"hub {spec.name}: `split: official` needs a test set, and its sources name none. Leave `split` "
            "out, which keeps what split they have, or give shares, as in `split: {val: 0.1, test: 0.1}`."
        )
    provenance = provenance_of(spec, data, photos, digests)
    inputs = digest([file_key(spec), digests])
    details = digest([[_details(photo) for photo in photos], rejected])
    stored = recall_hub(store, "inputs", inputs)
    damaged = damaged_files(store, stored) if stored else []
    if stored and not damaged and stored.details == details:
        if not is_indexed(spec, provenance, store):
            progress.note(
                f"hub {spec.name}: the store's index lacks a sound entry for it, and gets a new one."
            )
        note_cautions(stored, progress)
        return stored.found_at(provenance)
    if stored:
        state = (
            f"in the store, but {damage_in_words(damaged)} will be made again" if damaged else _TO_BE_UPDATED
        )
    elif stored := released_hub(spec, store):
        state = _FAULTY.format("; ".join(stored.faults)) if stored.faults else _FROM_0_1_0
    else:
        state = _CHANGED if remembered else "not built yet"
    counts = select(spec, photos, Matches()).counts(len(spec.classes))
    kept = stored if stored and not stored.faults else None
    return HubPlan(spec, photos, rejected, inputs, counts, details, provenance, state, kept)


def read_sources(spec: HubSpec, data: str | None, progress: Progress) -> list[Photo]:
    """Return the labelled photos of those sources that are at hand. Nothing is downloaded."""
    listings, _ = _read_all(spec, data, progress, may_download=False)
    return [photo for listing in listings.values() for photo in listing.photos]


def note_cautions(record: HubRecord, progress: Progress) -> None:
    """Say what anyone who trains on this hub must know about its split."""
    hub = record.summary
    if record.faults:
        progress.note(f"hub {hub.name}: {hub.fingerprint} has faults ({'; '.join(record.faults)}).")
    elif not record.contents:
        progress.note(
            f"hub {hub.name}: version 0.1.0 built it, and the newer checks for leaks need its photos. "
            "Prepare it once where they are at hand."
        )
    if hub.without_patient and any(hub.without_patient.values()):
        counts = ", ".join(f"{split} {count:,}" for split, count in hub.without_patient.items())
        progress.note_on_split(
            f"hub {hub.name}: patients are unknown for some or all photos ({counts}), so one person's eyes "
            "may be in two splits. A source's `patient` or `patient_pattern` names them."
        )


def _read_all(
    spec: HubSpec, data: str | None, progress: Progress, may_download: bool
) -> tuple[dict[str, Listing], list[tuple[Source, NotFound]]]:
    official = bool(spec.split.official)
    places = Places(data, spec.root)
    setting = Setting(places, spec.classes, spec.relabel, official, may_download, progress, size=spec.size)
    listings, missing = {}, []
    for source in spec.used_sources:
        try:
            listings[source.title] = _read(source, setting)
        except NotFound as absence:
            missing.append((source, absence))
    return listings, missing


def _digest_of(listing: Listing) -> str:
    rows = [
        [p.id, p.label, p.patient, p.version_of, p.official_split, p.origin.stamp] for p in listing.photos
    ]
    return digest(sorted(rows, key=lambda row: str(row[0])))


def _details(photo: Photo) -> list[object]:
    return [photo.id, photo.eye, dict(photo.attributes), photo.own_id, photo.own_patient]


def _without_sources(
    spec: HubSpec,
    remembered: HubRecord | None,
    digests: dict[str, str],
    missing: Sequence[tuple[Source, NotFound]],
    store: Store,
    progress: Progress,
) -> HubRecord:
    """Return the hub that this same file built, if those of its sources that are at hand are unchanged."""
    then = remembered.provenance.listings if remembered and remembered.provenance else {}
    if not remembered or remembered.faults or not digests.items() <= then.items():
        raise MissingDatasets(spec, missing, _outright(spec, remembered, store))
    progress.note(
        f"hub {spec.name}: the photos of {', '.join(source.title for source, _ in missing)} are not at "
        f"hand. Using {remembered.summary.fingerprint}, as last built. The sources were not checked again."
    )
    if damaged := damaged_files(store, remembered):
        progress.note(
            f"hub {spec.name}: found {damage_in_words(damaged)}. It goes on, unless that is needed."
        )
    note_cautions(remembered, progress)
    return remembered


def _outright(spec: HubSpec, remembered: HubRecord | None, store: Store) -> str:
    """Return the last line of an error, for a store that has a hub which the user may mean."""
    if not (record := remembered or recall_hub(store, "names", spec.name)):
        return ""
    fingerprint = record.summary.fingerprint
    whose = "This file last built" if remembered else "Perhaps from other photos, a file of this name built"
    faults = f", which has faults ({'; '.join(record.faults)})" if record.faults else ""
    return f"\n{whose} {fingerprint}{faults}. To use a stored hub as it is, launch with --hub {fingerprint}"


def damage_in_words(damaged: Sequence[str]) -> str:
    return (
        f"a missing or damaged file ({damaged[0]}{f', and {len(damaged) - 1:,} more' * (len(damaged) > 1)})"
    )


def check_losses(usable: Sequence[Photo], rejected: Sequence[Rejected]) -> None:
    kept = Counter(photo.source for photo in usable)
    lost = [rejection for rejection in rejected if rejection.lost]
    for source, count in Counter(source_of(rejection.id) for rejection in lost).items():
        total = count + kept[source]
        if count > MAX_LOST * total:
            examples = [f"  {item.id}: {item.reason}" for item in lost if source_of(item.id) == source][:10]
            raise InputError(
                f"{source}: {count:,} of {total:,} photos ({count / total:.1%}) are missing or unusable. The "
                f"limit is {MAX_LOST:.0%}. Unpack the dataset again, or take them out of its labels.\n"
                + "\n".join(examples + [f"  and {count - 10:,} more"] * (count > 10))
            )


def _read(source: Source, setting: Setting) -> Listing:
    listing = source.read(setting)
    if not listing.photos and not any(rejection.lost for rejection in listing.rejected):
        reasons = Counter(rejection.reason for rejection in listing.rejected).most_common(1)
        why = "".join(f" ({count:,} files: {reason})" for reason, count in reasons)
        raise InputError(f"{source.title}: has no graded photos{why}. Check its labels, `path` and `part`.")
    return listing
