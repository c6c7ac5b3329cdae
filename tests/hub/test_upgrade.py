import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from drsweep.config.hub_file import load_hub_file
from drsweep.digest import digest
from drsweep.hub import parquet
from drsweep.hub.build import stages
from drsweep.hub.build.shards import write_piece
from drsweep.hub.ledger import Line, read_ledger
from drsweep.hub.overlap import overlapping_ids
from drsweep.hub.photos import SPLITS
from drsweep.hub.plan import MissingDatasets, plan_hub, read_sources
from drsweep.hub.recall import _released_file_key
from drsweep.hub.recipes import as_built
from drsweep.hub.selection import arrange
from drsweep.hub.spec import as_in_0_1_0
from drsweep.options import resolved
from drsweep.store.hubs import HubPointer, Piece, read_hub
from drsweep.store.keys import hub_key, ledger_key, piece_key, pointer_key
from tests.hub.trees import Log, build, encoded, eye, lines, put, spec_of

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
FOLDERS = "sources: [{name: folders, path: eyes}]\nsize: 16\n"
VISIT = "{{name: table, alias: {0}, file: {0}.csv, path: photos}}"


def store_as_0_1_0(spec, store, dropped=()):
    """Writes a hub in format 1 that deals its photos to the splits in turn, and gives its fingerprint."""
    photos = sorted(read_sources(spec, None, Log()), key=lambda photo: photo.id)
    photos = [replace(p, patient=p.patient and f"{p.source}/{p.patient.split('/')[1]}") for p in photos]
    sums = {photo.id: hashlib.sha256(photo.origin.read()).hexdigest() for photo in photos}
    contents = [[p.id, sums[p.id], p.label, p.patient, p.official_split] for p in photos]
    fingerprint = digest([as_in_0_1_0(spec.identity()), contents])
    splits = {photo.id: SPLITS[number % 3] for number, photo in enumerate(photos) if photo.id not in dropped}
    selection = arrange(spec, [photo for photo in photos if photo.id in splits], splits, {}, [])
    then = replace(spec, recipe=as_built(spec.steps, any_surround=False))
    write_piece(store, fingerprint, 0, then, [(each, sums[each.photo.id]) for each in selection.members])
    ledger = [
        Line(p.id, p.label, p.patient, rows, "" if any(rows) else "copy: another is kept", sha256=sums[p.id])
        for p in photos
        for rows in [[int(splits.get(p.id) == split) for split in SPLITS]]
    ]
    rows = [dict(list(line._asdict().items())[:10]) for line in ledger]
    store.write(ledger_key(fingerprint), parquet.encode(rows))
    shards = Piece.read(store, piece_key(fingerprint, 0)).shards
    record = {
        "summary": stages._summary(spec, fingerprint, selection, sums).model_dump(),
        "spec": resolved(spec),
        "shards": [shard.model_dump(exclude={"size"}) for shard in shards],
    }
    store.write(hub_key(fingerprint), json.dumps(record).encode())
    pointer = HubPointer(name=spec.name, fingerprint=fingerprint)
    pointer.write(store, pointer_key("files", _released_file_key(spec)))
    return fingerprint


def folders(tmp_path, extra=()):
    for number in range(12):
        put(tmp_path / "eyes" / str(number % 2) / f"eye{number:02}.jpg", number)
    for name, content in dict(extra).items():
        put(tmp_path / "eyes" / "0" / name, content)
    return spec_of(tmp_path, FOLDERS)


def visits(tmp_path, more=""):
    for first, name in ((0, "one"), (10, "two")):
        rows = [f"{put(tmp_path / 'photos' / f'{first + n}.jpg', first + n).name},0,P{n}" for n in range(7)]
        put(tmp_path / f"{name}.csv", lines("photo,grade,patient", *rows))
    return spec_of(
        tmp_path, f"sources: [{VISIT.format('one')}, {VISIT.format('two')[:-1]}{more}}}]\nsize: 16"
    )


def test_the_released_hub_is_checked_once_and_kept(store):
    shutil.copytree(RELEASED / "store", store.url)
    spec, log = load_hub_file(str(RELEASED / "hub.yaml")), Log()
    old, plan = read_hub(store, "4fcf21ffd09f9d79"), plan_hub(spec, None, store, Log())
    assert plan.stored == old
    assert "checked once" in plan.state
    record = build(spec, store, log=log)
    assert record.summary.model_copy(update={"without_patient": None, "left_out": None}) == old.summary
    assert [shard.sha256 for shard in record.shards] == [shard.sha256 for shard in old.shards]
    assert not record.any_surround
    assert "passed the new checks" in log.notes[0]
    assert plan_hub(spec, None, store, Log()) == record

    other = build(replace(spec, recipe="graham", size=12), store).summary
    assert other.fingerprint != old.summary.fingerprint
    assert (other.val_digest, other.test_digest) == (old.summary.val_digest, old.summary.test_digest)


def test_it_is_kept_after_a_copy_and_not_after_an_edit(tmp_path, store):
    fingerprint = store_as_0_1_0(folders(tmp_path / "here"), store)
    for name, checks in (("there", 1), ("elsewhere", 0)):
        spec, log = spec_of(shutil.copytree(tmp_path / "here", tmp_path / name), FOLDERS), Log()
        assert build(spec, store, log=log).summary.fingerprint == fingerprint
        assert sum("new checks" in note for note in log.notes) == checks
    put(tmp_path / "elsewhere" / "eyes" / "0" / "eye00.jpg", 50)
    assert build(spec, store).summary.fingerprint != fingerprint


ON_WHITE = np.pad(eye(30), ((40, 40), (40, 40), (0, 0)), constant_values=255)
VERSIONS = {f"a_png.rf.{digit * 32}.jpg": 40 + int(digit) for digit in "01"}


@pytest.mark.parametrize(
    ("make", "dropped", "fault", "same_split"),
    [
        (visits, [], "patients in two splits: 7", False),
        (lambda at: folders(at, VERSIONS), [], "versions of one photo in two splits: 1", False),
        (lambda at: folders(at, {"eye01.png": encoded(eye(2) // 3 * 2, "PNG")}), [], "look-alikes", False),
        (folders, ["folders/0/eye04.jpg"], "wrongly left out as copies: 1", False),
        (lambda at: folders(at, {"white.png": encoded(ON_WHITE, "PNG")}), [], "for retina: 1", True),
    ],
)
def test_a_faulty_hub_is_named_and_replaced(tmp_path, store, make, dropped, fault, same_split):
    spec, log = make(tmp_path), Log()
    old = read_hub(store, store_as_0_1_0(spec, store, dropped)).summary
    new = build(spec, store, log=log).summary
    assert fault in log.notes[0]
    assert new.fingerprint != old.fingerprint
    assert (new.test_digest == old.test_digest) == same_split
    assert fault in " ".join(read_hub(store, old.fingerprint).faults)
    next(tmp_path.rglob("*.jpg")).touch()
    log = Log()
    assert build(spec, store, log=log).summary == new
    assert "new checks" not in " ".join(log.notes)


def test_a_rightly_dropped_copy_is_no_fault(tmp_path, store):
    spec = folders(tmp_path, {"twin.jpg": 4})
    fingerprint = store_as_0_1_0(spec, store, ["folders/0/twin.jpg"])
    assert build(spec, store).summary.fingerprint == fingerprint


def test_a_released_ledger_names_its_patients_by_cohort(tmp_path, store):
    old = read_ledger(store, store_as_0_1_0(visits(tmp_path), store))
    now = [Line("table/new.jpg", patient="table/p0"), Line("table/other.jpg", patient="abroad/p0")]
    assert overlapping_ids(now, old, ["train"]) == {"table/new.jpg"}


def test_without_the_photos_a_released_hub_serves_only_the_file_that_built_it(tmp_path, store):
    spec, log = folders(tmp_path / "own"), Log()
    fingerprint = store_as_0_1_0(spec, store)
    shutil.rmtree(tmp_path / "own" / "eyes")
    assert plan_hub(spec, None, store, log).summary.fingerprint == fingerprint
    assert "newer checks" in log.notes[-1]
    with pytest.raises(MissingDatasets):
        plan_hub(spec_of(tmp_path / "colleague", FOLDERS), None, store, Log())
