"""Reading a hub's labels, and seeing whether the store has the hub already. No photo is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.matching import Matches
from drsweep.hub.photos import Photo, Rejected, source_of
from drsweep.hub.selection import select
from drsweep.hub.sources.base import Listing, Setting, Source
from drsweep.hub.sources.places import NotFound, Places
from drsweep.hub.spec import HubSpec
from drsweep.options import identity
from drsweep.progress import Progress
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, SplitName, recall_hub, remember_hub

MAX_LOST = 0.02


class MissingDatasets(InputError):
    def __init__(self, spec: HubSpec, missing: Sequence[tuple[Source, NotFound]]) -> None:
        lines = [f"hub {spec.name}: {len(missing)} of its {len(spec.used_sources)} sources cannot be found."]
        lines += [f"  {source.title}: {absence}.\n    {source.where_to_get}" for source, absence in missing]
        absent = {source.title for source, _ in missing}
        self.present = [source.title for source in spec.used_sources if source.title not in absent]
        if self.present:
            lines.append(f"To use the others alone, set the hub's key only={','.join(self.present)}")
        super().__init__("\n".join(lines))


@dataclass(frozen=True)
class HubPlan:
    """A hub that has yet to be built."""

    spec: HubSpec
    photos: list[Photo]
    rejected: list[Rejected]
    inputs: str
    """A digest of the spec, the labels and the files' stamps. The store remembers what it gave."""
    counts: dict[SplitName, tuple[int, ...]]
    """Rows of each class in each split, if no photo turns out to be a copy or unreadable."""


def plan_hub(
    spec: HubSpec, data: str | None, store: Store, progress: Progress, download: bool = True
) -> HubRecord | HubPlan:
    """The hub if the store has it, or else what `build_hub` needs. It writes nothing."""
    remembered = remembered_hub(spec, store)
    may_download = download and remembered is None
    setting = Setting(
        Places(data, spec.root), spec.classes, spec.relabel, spec.split.official, may_download, progress
    )
    listings, missing = [], []
    for source in spec.used_sources:
        try:
            listings.append(_read(source, setting))
        except NotFound as absence:
            missing.append((source, absence))
    if missing and remembered:
        progress.note(
            f"hub {spec.name}: the photos of {', '.join(source.title for source, _ in missing)} are not at "
            f"hand. Using {remembered.summary.fingerprint}, as last built. "
            "The sources were not checked again."
        )
        return remembered
    if missing:
        raise MissingDatasets(spec, missing)
    photos = sorted((photo for listing in listings for photo in listing.photos), key=lambda photo: photo.id)
    rejected = sorted(rejection for listing in listings for rejection in listing.rejected)
    files = [[p.id, p.label, p.patient, p.official_split, p.origin.stamp] for p in photos]
    inputs = digest([_file_key(spec), files, rejected])
    if built := recall_hub(store, "inputs", inputs):
        return built
    check_losses(photos, rejected)
    if spec.split.official and not any(photo.official_split == "test" for photo in photos):
        raise InputError(
            f"hub {spec.name}: `split: official` needs a test set, and its sources name none. "
            "Give shares instead, as in `split: {val: 0.1, test: 0.1}`."
        )
    return HubPlan(spec, photos, rejected, inputs, select(spec, photos, Matches()).counts(len(spec.classes)))


def remembered_hub(spec: HubSpec, store: Store) -> HubRecord | None:
    """What this hub file last built in the store. Its sources are not looked at."""
    return recall_hub(store, "files", _file_key(spec))


def mark_as_latest(spec: HubSpec, record: HubRecord, store: Store) -> None:
    """From now on the hub's name, and its file where the photos are not at hand, stand for this hub."""
    remember_hub(store, "names", spec.name, record)
    remember_hub(store, "files", _file_key(spec), record)


def _file_key(spec: HubSpec) -> str:
    """Names a hub file by what it says, wherever it lies."""
    return digest([spec.identity(), identity(replace(spec, root="", only=(), sources=spec.used_sources))])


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
