"""The stages of a build. Each keeps its work in the store, so a killed build goes on where it stopped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.build.contact_sheet import samples_of, write_contact_sheet
from drsweep.hub.build.mend import ledger_from_shards, sound_pieces
from drsweep.hub.build.notes import note_gaps, note_split
from drsweep.hub.build.shards import in_pieces, write_piece
from drsweep.hub.build.upgrade import HubUpgrade
from drsweep.hub.ledger import (
    Line,
    count_left_out,
    count_without_patient,
    find_ledger,
    ledger_of,
    matches_in,
    selection_in,
    write_ledger,
)
from drsweep.hub.matching import Matches, find_matches
from drsweep.hub.photos import Photo, Rejected
from drsweep.hub.plan import HubPlan, check_losses, damage_in_words, note_cautions
from drsweep.hub.recall import mark_as_latest
from drsweep.hub.recipes import as_built
from drsweep.hub.selection import Selection, select
from drsweep.hub.spec import HubSpec
from drsweep.hub.split import keeps_own_split
from drsweep.hub.survey import Survey, earlier_findings, survey, survey_key
from drsweep.options import resolved
from drsweep.progress import Progress, TaskRunner
from drsweep.store import MissingKey, Store
from drsweep.store.hubs import (
    HubRecord,
    HubSummary,
    Piece,
    Shard,
    SplitName,
    damaged_files,
    file_sizes,
    find_hub,
    remember_hub,
    write_hub,
)
from drsweep.store.keys import contact_sheet_key, damage_mark_key, ledger_key, piece_key

_PHOTOS_PER_SURVEY = 128


def run_stages(plan: HubPlan, store: Store, run_tasks: TaskRunner, progress: Progress) -> HubRecord:
    """Build, check or mend the hub."""
    spec = plan.spec
    findings = _survey(plan.photos, store, run_tasks, progress)
    usable = [photo for photo in plan.photos if not findings[photo.id].problem]
    unusable = [Rejected(name, found.problem, lost=True) for name, found in findings.items() if found.problem]
    rejected = plan.rejected + unusable
    check_losses(usable, rejected)
    checksums = {photo.id: findings[photo.id].sha256 for photo in usable}
    is_own = keeps_own_split(spec.split, usable)
    files = [
        [p.id, checksums[p.id], p.label, p.patient, p.version_of, is_own and p.official_split] for p in usable
    ]
    contents = digest([spec.identity(), files])
    fingerprint, matches, selection = _select(plan, usable, findings, contents, store, run_tasks, progress)
    ledger = ledger_of(plan.photos, findings, matches, selection, rejected)
    note_gaps(spec, selection, ledger, progress)

    stored = find_hub(store, fingerprint)
    if stored and (damaged := damaged_files(store, stored)):
        progress.note(
            f"hub {spec.name}: making again {damage_in_words(damaged)}. Its rows stay, and so do its runs."
        )
    any_surround = fingerprint == _fingerprint(contents, selection)  # any other is from version 0.1.0
    write_ledger(store, fingerprint, ledger)
    built_as = replace(spec, recipe=as_built(spec.steps, any_surround))
    shards = _preprocess(built_as, fingerprint, stored, selection, checksums, store, run_tasks, progress)
    summary = stored.summary if stored else _summary(spec, fingerprint, selection, checksums)
    record = HubRecord(
        summary=_with_counts(summary, ledger),
        spec=stored.spec if stored else resolved(spec),
        shards=shards,
        folds=selection.folds(spec),
        any_surround=any_surround,
        contents=contents,
        details=plan.details,
        sizes=_settle(store, fingerprint, shards, len(in_pieces(selection.members, spec))),
    )
    write_hub(store, record)
    record = record.named(spec.name).found_at(plan.provenance)
    mark_as_latest(spec, record, store)
    remember_hub(store, "inputs", plan.inputs, record)
    note_cautions(record, progress)
    return record


def _select(
    plan: HubPlan,
    photos: Sequence[Photo],
    findings: Mapping[str, Survey],
    contents: str,
    store: Store,
    run_tasks: TaskRunner,
    progress: Progress,
) -> tuple[str, Matches, Selection]:
    """Return the hub's fingerprint and rows.

    Those of a stored hub with these contents are never drawn again.
    """
    spec, names = plan.spec, store.children("hubs")
    records = dict(zip(names, store.map(partial(find_hub, store), names), strict=True))
    same = [each for each in (plan.stored, *records.values()) if each and each.contents == contents]
    stored = next((each for each in same if not each.faults), None)
    if stored and not plan.stored:
        progress.note(f"hub {spec.name}: it is still {stored.summary.fingerprint}. Indexing it again.")
    if stored and (lines := find_ledger(store, stored.summary.fingerprint)):
        return stored.summary.fingerprint, matches_in(lines), selection_in(lines, spec, photos)
    matches = find_matches({photo.id: findings[photo.id].marks for photo in photos}, spec.dedupe)
    selection = select(spec, photos, matches)
    if stored and stored.summary.fingerprint == _fingerprint(contents, selection):
        return stored.summary.fingerprint, matches, selection
    if stored and (lines := ledger_from_shards(store, stored, photos, selection)):
        return stored.summary.fingerprint, matches, selection_in(lines, spec, photos)
    upgrade = HubUpgrade(spec, photos, findings, matches, selection, contents, store, run_tasks, progress)
    if kept := upgrade.inheritance(records):
        return kept.fingerprint or _fingerprint(contents, kept.selection), matches, kept.selection
    if (
        plan.stored
        and records.get(plan.stored.summary.fingerprint)
        and not _was_set_aside(plan.stored, store)
    ):
        progress.note(
            f"hub {spec.name}: {plan.stored.summary.fingerprint} is not of these photos and labels, or "
            "cannot be mended. A new one is built with its own split, and its runs are trained anew."
        )
    note_split(spec, photos, progress)
    return _fingerprint(contents, selection), matches, selection


def _was_set_aside(record: HubRecord, store: Store) -> bool:
    return bool((now := find_hub(store, record.summary.fingerprint)) and now.faults)


def _fingerprint(contents: str, selection: Selection) -> str:
    rows = [[photo.id, photo.patient, rows, fold] for photo, rows, fold, _ in selection.members]
    return digest([contents, rows])


def _survey(
    photos: Sequence[Photo], store: Store, run_tasks: TaskRunner, progress: Progress
) -> dict[str, Survey]:
    keys = {photo.id: survey_key(photo.origin) for photo in photos}
    found = dict(earlier_findings(store, {photo.source for photo in photos}))
    unseen = [photo for photo in photos if keys[photo.id] not in found]
    tasks, sizes = [], []
    for source, group in groupby(unseen, key=lambda photo: photo.source):
        origins = [photo.origin for photo in group]
        for start in range(0, len(origins), _PHOTOS_PER_SURVEY):
            batch = origins[start : start + _PHOTOS_PER_SURVEY]
            tasks.append(partial(survey, store, source, batch))
            sizes.append(len(batch))
    done = len(photos) - len(unseen)
    progress.stage("Checking photos", done, len(photos))
    for number, findings in run_tasks("drsweep-check-photos", tasks):
        found.update(findings)
        done += sizes[number]
        progress.stage("Checking photos", done, len(photos))
    return {photo_id: found[key] for photo_id, key in keys.items()}


def _preprocess(
    spec: HubSpec,
    fingerprint: str,
    record: HubRecord | None,
    selection: Selection,
    checksums: Mapping[str, str],
    store: Store,
    run_tasks: TaskRunner,
    progress: Progress,
) -> tuple[Shard, ...]:
    pieces = in_pieces(selection.members, spec)
    keys = [piece_key(fingerprint, number) for number in range(len(pieces))]
    stored = file_sizes(store, fingerprint)
    finished = sound_pieces(store, record, keys, stored)
    tasks: list[Callable[[], None]] = []
    sizes, sheet = [], contact_sheet_key(fingerprint)
    if not record or stored.get(sheet, -1) != record.sizes.get(sheet):
        samples = [(photo, checksums[photo.id]) for photo in samples_of(selection.members)]
        tasks.append(partial(write_contact_sheet, store, fingerprint, spec, samples))
        sizes.append(0)
    for number, piece in enumerate(pieces):
        if number not in finished:
            members = [(member, checksums[member.photo.id]) for member in piece]
            tasks.append(partial(write_piece, store, fingerprint, number, spec, members))
            sizes.append(len(piece))
    total = len(selection.members)
    done = total - sum(sizes)
    if done and not record:
        progress.note(f"hub {spec.name}: going on from an earlier build, with {done:,} photos done.")
    progress.stage("Preprocessing", done, total)
    for number, _ in run_tasks(f"drsweep-preprocess-{spec.name}", tasks):
        if sizes[number]:
            done += sizes[number]
            progress.stage("Preprocessing", done, total)
    try:
        return tuple(shard for piece in Piece.read_many(store, keys) for shard in piece.shards)
    except MissingKey:
        raise InputError(
            f"What the workers wrote to {store} cannot be seen here. Use a shared folder or an s3:// store."
        ) from None


def _settle(store: Store, fingerprint: str, shards: Sequence[Shard], pieces: int) -> dict[str, int]:
    """Remove the marks of damage that is now mended, and give the sizes of the files beside the shards."""
    sizes = file_sizes(store, fingerprint)
    others = [ledger_key(fingerprint), contact_sheet_key(fingerprint)]
    others += [piece_key(fingerprint, number) for number in range(pieces)]
    for mark in sizes.keys() & map(damage_mark_key, [*others, *(shard.key for shard in shards)]):
        store.delete(mark)
    return {key: sizes[key] for key in others if key in sizes}


def _summary(
    spec: HubSpec, fingerprint: str, selection: Selection, checksums: Mapping[str, str]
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
        folds=spec.folds,
        rotation=spec.split.rotation,
        fold_counts=selection.fold_counts(spec),
    )


def _with_counts(summary: HubSummary, ledger: Sequence[Line]) -> HubSummary:
    # A patient who was recognised only after the split was made is not in the hub's rows.
    as_split = [line if line.split_group else line._replace(patient=None) for line in ledger]
    counts = {"without_patient": count_without_patient(as_split), "left_out": count_left_out(ledger)}
    return summary.model_copy(update=counts)
