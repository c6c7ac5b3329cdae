"""The stages of a build. Each keeps its work in the store, so a killed build goes on where it stopped."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.build.workers import on_cluster
from drsweep.hub.contact_sheet import samples_of, write_contact_sheet
from drsweep.hub.ledger import Line, count_left_out, count_without_patient, ledger_of, write_ledger
from drsweep.hub.matching import find_matches
from drsweep.hub.photos import Photo, Rejected
from drsweep.hub.plan import HubPlan, check_losses, mark_as_latest
from drsweep.hub.selection import Selection, select
from drsweep.hub.shards import in_pieces, write_piece
from drsweep.hub.spec import HubSpec
from drsweep.hub.survey import Finding, earlier_findings, survey, survey_key
from drsweep.options import resolved
from drsweep.progress import Progress
from drsweep.store import MissingKey, Store
from drsweep.store.hubs import (
    HubRecord,
    HubSummary,
    Piece,
    Shard,
    SplitName,
    hub_folder,
    hub_key,
    piece_key,
    read_hub,
    remember_hub,
)

_PHOTOS_PER_SURVEY = 128


def build_hub(plan: HubPlan, store: Store, progress: Progress) -> HubRecord:
    """Build the hub on the Ray that the caller is connected to."""
    spec = plan.spec
    findings = _survey(plan.photos, store, progress)
    usable = [photo for photo in plan.photos if not findings[photo.id].problem]
    unusable = [Rejected(name, found.problem, lost=True) for name, found in findings.items() if found.problem]
    rejected = plan.rejected + unusable
    check_losses(usable, rejected)
    matches = find_matches({photo.id: findings[photo.id].marks for photo in usable}, spec.dedupe)
    selection = select(spec, usable, matches)
    _note_gaps(spec, selection, rejected + selection.rejected, progress)

    checksums = {photo.id: findings[photo.id].sha256 for photo in usable}
    contents = [[p.id, checksums[p.id], p.label, p.patient, p.official_split] for p in usable]
    fingerprint = digest([spec.identity(), contents])
    ledger = ledger_of(plan.photos, findings, matches, selection, rejected)
    write_ledger(store, fingerprint, ledger)
    if not store.exists(hub_key(fingerprint)):
        shards = _preprocess(spec, fingerprint, selection, checksums, store, progress)
        summary = _summary(spec, fingerprint, selection, checksums, ledger)
        folds = selection.folds(spec.split.folds or 0)
        HubRecord(summary=summary, spec=resolved(spec), shards=shards, folds=folds, any_surround=True).create(
            store, hub_key(fingerprint)
        )
    record = read_hub(store, fingerprint).named(spec.name)
    mark_as_latest(spec, record, store)
    remember_hub(store, "inputs", plan.inputs, record)
    return record


def _survey(photos: Sequence[Photo], store: Store, progress: Progress) -> dict[str, Finding]:
    keys = {photo.id: survey_key(photo.origin) for photo in photos}
    found = dict(earlier_findings(store, {photo.source for photo in photos}))
    unseen = [photo for photo in photos if keys[photo.id] not in found]
    jobs, sizes = [], []
    for source, group in groupby(unseen, key=lambda photo: photo.source):
        origins = [photo.origin for photo in group]
        for start in range(0, len(origins), _PHOTOS_PER_SURVEY):
            batch = origins[start : start + _PHOTOS_PER_SURVEY]
            jobs.append(partial(survey, store, source, batch))
            sizes.append(len(batch))
    done = len(photos) - len(unseen)
    progress.stage("Checking photos", done, len(photos))
    for number, findings in on_cluster("drsweep-check-photos", jobs):
        found.update(findings)
        done += sizes[number]
        progress.stage("Checking photos", done, len(photos))
    return {photo_id: found[key] for photo_id, key in keys.items()}


def _preprocess(
    spec: HubSpec,
    fingerprint: str,
    selection: Selection,
    checksums: Mapping[str, str],
    store: Store,
    progress: Progress,
) -> tuple[Shard, ...]:
    pieces = in_pieces(selection.members, spec)
    keys = [piece_key(fingerprint, number) for number in range(len(pieces))]
    stored = {entry.key for entry in store.entries(hub_folder(fingerprint))}
    samples = [(photo, checksums[photo.id]) for photo in samples_of(selection.members)]
    jobs: list[Callable[[], None]] = [partial(write_contact_sheet, store, fingerprint, spec, samples)]
    sizes = [0]
    for number, piece in enumerate(pieces):
        if keys[number] not in stored:
            members = [(member, checksums[member.photo.id]) for member in piece]
            jobs.append(partial(write_piece, store, fingerprint, number, spec, members))
            sizes.append(len(piece))
    total = len(selection.members)
    done = total - sum(sizes)
    if done:
        progress.note(f"hub {spec.name}: going on from an earlier build, with {done:,} photos done.")
    progress.stage("Preprocessing", done, total)
    for number, _ in on_cluster(f"drsweep-preprocess-{spec.name}", jobs):
        if sizes[number]:
            done += sizes[number]
            progress.stage("Preprocessing", done, total)
    try:
        return tuple(shard for piece in Piece.read_many(store, keys) for shard in piece.shards)
    except MissingKey:
        raise InputError(
            f"What the workers wrote to {store} cannot be seen here. Use a shared folder or an s3:// store."
        ) from None


def _summary(
    spec: HubSpec,
    fingerprint: str,
    selection: Selection,
    checksums: Mapping[str, str],
    ledger: Sequence[Line],
) -> HubSummary:
    def digest_of(wanted: SplitName) -> str:
        rows = [
            [
                photo.id,
                checksums[photo.id],
                photo.label,
                photo.patient,
                variant,
                fold if wanted == "val" else None,
            ]
            for photo, rows, fold, _ in selection.members
            for variant, split in rows
            if split == wanted
        ]
        return digest(rows)

    return HubSummary(
        name=spec.name,
        fingerprint=fingerprint,
        sources=tuple(source.title for source in spec.used_sources),
        classes=spec.classes,
        size=spec.size,
        counts=selection.counts(len(spec.classes)),
        val_digest=digest_of("val"),
        test_digest=digest_of("test"),
        synthetic=any(source.synthetic for source in spec.used_sources),
        leaky=spec.protocol == "paper",
        folds=spec.split.folds,
        without_patient=count_without_patient(ledger),
        left_out=count_left_out(ledger),
    )


def _note_gaps(spec: HubSpec, selection: Selection, rejected: Sequence[Rejected], progress: Progress) -> None:
    trained = zip(spec.classes.names, selection.counts(len(spec.classes))["train"], strict=True)
    if absent := [name for name, rows in trained if not rows]:
        progress.note(f"hub {spec.name}: no training photo is {' or '.join(absent)}. Check `classes`.")
    if reasons := Counter(rejection.reason.partition(":")[0] for rejection in rejected):
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        progress.note(f"hub {spec.name}: left out {len(rejected):,} ({counts}). `drsweep audit` lists them.")
