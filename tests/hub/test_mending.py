import shutil
from pathlib import Path

import pytest

from drsweep.config.hub_file import load_hub_file
from drsweep.errors import DrsweepError
from drsweep.hub.build import build_hub
from drsweep.hub.ledger import read_ledger
from drsweep.hub.load import load_hub, require_shards
from drsweep.hub.plan import HubPlan, MissingDatasets, plan_hub
from drsweep.hub.recall import mark_as_latest
from drsweep.store import open_store
from drsweep.store.hubs import damaged_files
from tests.hub import trees
from tests.hub.trees import Log, build, spec_of

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
FOLDERS = "sources: [{name: folders, path: eyes}]\nsize: 8\naugment: [gamma]\nbalance: {cap: 1}\n"


def prepared(spec, store, log):
    found = plan_hub(spec, None, store, log)
    if isinstance(found, HubPlan):
        return build_hub(found, store, log, "inline")
    mark_as_latest(spec, found, store)
    return found


def meaning(store, record):
    ledger = read_ledger(store, record.summary.fingerprint)
    return record.summary, record.shards, record.folds, [line[:5] + line[9:11] for line in ledger]


def damaged_copies(store, scratch):
    """A copy of the store for each way to damage each of its hubs' files."""
    keys = [entry.key for folder in ("hubs", "hub-index", "surveys") for entry in store.entries(folder)]
    for number, key in enumerate(keys * 2):
        copy = open_store(str(shutil.copytree(store.url, scratch / str(number))))
        if number < len(keys):
            copy.write(key, store.read(key)[:40])
        else:
            copy.delete(key)
        yield key, copy


@pytest.mark.parametrize("kind", ["new", "folds", "released", "released and checked"])
def test_any_one_damaged_file_is_made_again_with_the_same_rows(tmp_path, store, kind):
    if kind.startswith("released"):
        spec = load_hub_file(str(RELEASED / "hub.yaml"))
        for folder in ("hubs", "hub-index"):
            shutil.copytree(RELEASED / "store" / folder, Path(store.url, folder))
    else:
        trees.class_folders(tmp_path / "eyes", 15)
        spec = spec_of(tmp_path, FOLDERS + "split: {folds: 2}" * (kind == "folds"))
    sound = store
    if kind == "released":
        sound = open_store(str(shutil.copytree(store.url, tmp_path / "sound")))
    expected = meaning(sound, prepared(spec, sound, Log()))
    if kind == "released":  # which saves examining the photos for each copy
        shutil.copytree(Path(sound.url, "surveys"), Path(store.url, "surveys"))
    quiet = Log()
    prepared(spec, sound, quiet)
    for key, copy in damaged_copies(store, tmp_path / "copies"):
        log = Log()
        record = prepared(spec, copy, log)
        assert meaning(copy, record) == expected, key
        assert not damaged_files(copy, record), key
        assert not isinstance(plan_hub(spec, None, copy, Log()), HubPlan), key
        if kind in ("new", "folds") and not key.startswith("surveys"):
            assert [note for note in log.notes if "making again" in note or "index" in note.lower()], key


@pytest.fixture
def without_photos(tmp_path, store, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    trees.class_folders(tmp_path / "eyes", 15)
    spec = spec_of(tmp_path, FOLDERS)
    record = build(spec, store)
    shutil.rmtree(tmp_path / "eyes")
    return spec, record


def test_without_the_photos_only_a_needed_file_stops_a_launch(without_photos, tmp_path, store):
    spec, record = without_photos
    for key, copy in damaged_copies(store, tmp_path / "copies"):
        if key.startswith("hub-index/files"):
            with pytest.raises(MissingDatasets, match=f"--hub {record.summary.fingerprint}"):
                prepared(spec, copy, Log())
            continue
        assert prepared(spec, copy, Log()) == record, key
        if key in [shard.key for shard in record.shards]:
            with pytest.raises(DrsweepError, match="where its photos are at hand"):
                require_shards(copy, record, Log())
        else:
            require_shards(copy, record, Log())


def test_a_lost_shard_comes_back_from_the_nodes_cache(without_photos, store):
    _, record = without_photos
    load_hub(store, record, 8)
    store.delete(record.shards[0].key)
    require_shards(store, record, Log())
    assert not damaged_files(store, record)


def test_damage_that_keeps_the_size_is_mended_once_a_reader_has_met_it(tmp_path, store, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    spec = spec_of(tmp_path, "sources: [{name: phantom, patients: 6}]\nsize: 8")
    record = build(spec, store)
    key = record.shards[0].key
    store.write(key, store.read(key)[::-1])
    with pytest.raises(DrsweepError, match="is damaged"):
        load_hub(store, record, 8)
    assert build(spec, store) == record
    assert not damaged_files(store, record)
    assert len(load_hub(store, record, 8)["train"].labels) == 8
