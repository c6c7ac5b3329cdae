import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from drsweep.errors import DrsweepError
from drsweep.hub.imaging.pixels import resized
from drsweep.hub.load import load_hub, load_images, splits_of_fold
from drsweep.store.local import LocalStore
from tests.hub.trees import build, spec_of


@pytest.fixture
def node_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def record(one_worker, node_cache, tmp_path, store):
    return build(spec_of(tmp_path, "sources: [{name: phantom, patients: 20}]\nsize: 32"), store)


def test_trials_share_one_read_only_copy_of_each_size(record, store, monkeypatch):
    reads, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, key: reads.append(key) or read(store, key))
    with ThreadPoolExecutor(4) as pool:
        full, small, again, large = pool.map(lambda size: load_hub(store, record, size), (32, 16, 16, 48))
    assert sorted(reads) == sorted(shard.key for shard in record.shards)
    train = small["train"]
    assert train.images.filename == again["train"].images.filename
    assert not train.images.flags.writeable
    assert (train.labels.dtype, train.photo.dtype.kind, large["val"].images.shape) == (
        np.int64,
        "U",
        (4, 48, 48, 3),
    )
    np.testing.assert_array_equal(train.images[5], resized(full["train"].images[5], 16, 16))
    assert train.images[..., 0].mean() > 2 * train.images[..., 2].mean(), "a retina is red"
    assert tuple(np.bincount(train.labels, minlength=5)) == record.summary.counts["train"]


@pytest.mark.parametrize(("split", "fold"), [("{}", None), ("{folds: 3}", 1), ("{folds: 3, test: each}", 2)])
def test_a_few_rows_are_those_of_the_whole_hub_from_their_own_shards(
    one_worker, node_cache, tmp_path, store, monkeypatch, split, fold
):
    monkeypatch.setattr("drsweep.hub.build.shards._MAX_PHOTOS", 3)
    text = f"sources: [{{name: phantom, patients: 20, photo_size: 48}}]\nsize: 32\nsplit: {split}"
    record = build(spec_of(tmp_path, text), store)
    reads, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, key: reads.append(key) or read(store, key))
    load_images(store, record, 16, "val", fold, [0])
    assert len(reads) == 1
    whole = load_hub(store, record, 16)
    for name in ("val", "test"):
        images = (whole if fold is None else splits_of_fold(fold, record, whole))[name].images
        rows = list(range(len(images)))[::-1]
        np.testing.assert_array_equal(load_images(store, record, 16, name, fold, rows), images[rows])


def flip_a_bit(content):
    return content[:-20] + bytes([content[-20] ^ 1]) + content[-19:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:-20], lambda content: b""])
@pytest.mark.parametrize("files", ["*px", "*.receipt", "*[xt]"])
def test_a_damaged_cache_is_made_again(record, store, node_cache, files, damage):
    def snapshot():
        return [
            (rows.images.tobytes(), rows.labels.tolist()) for rows in load_hub(store, record, 16).values()
        ]

    before = snapshot()
    paths = list(node_cache.rglob(files))
    assert paths
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    assert snapshot() == before


def test_a_damaged_or_missing_stored_shard_is_an_error(record, store):
    key = record.shards[-1].key
    store.write(key, flip_a_bit(store.read(key)))
    with pytest.raises(DrsweepError, match=r"is damaged.*prepare the hub again"):
        load_hub(store, record, 16)
    store.delete(key)
    with pytest.raises(DrsweepError, match=r"is missing.*prepare the hub again"):
        load_hub(store, record, 16)


def test_a_cache_with_no_room_is_an_error_and_leaves_nothing_half_made(record, store, node_cache):
    code = (
        "import sys; from drsweep.hub.load import load_hub; from drsweep.store import open_store\n"
        "from drsweep.store.hubs import read_hub\n"
        "store = open_store(sys.argv[1]); load_hub(store, read_hub(store, sys.argv[2]), 128)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, store.url, record.summary.fingerprint],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
    )
    assert "CacheError: The cache at" in done.stderr
    assert "set DRSWEEP_CACHE" in done.stderr
    assert not list(node_cache.rglob("*px"))
    assert load_hub(store, record, 128)["train"].images[-1].any()


def test_a_cold_node_fetches_shards_at_once_and_a_tight_one_keeps_no_copies(
    one_worker, node_cache, tmp_path, store, monkeypatch
):
    record = build(spec_of(tmp_path, "sources: [{name: phantom, patients: 50}]\nsize: 8"), store)
    both, read = threading.Barrier(2, timeout=10), LocalStore.read
    first_two = [shard.key for shard in record.shards if shard.split == "train"][:2]

    def read_together(store, key):
        if key in first_two:
            both.wait()
        return read(store, key)

    monkeypatch.setattr(LocalStore, "read", read_together)
    monkeypatch.setenv("DRSWEEP_CACHE_GB", "0")
    for size in (8, 6):
        assert len(load_hub(store, record, size)["train"].labels) == sum(record.summary.counts["train"])
    assert [path.name[-3:] for path in node_cache.rglob("*px")] == ["6px"]
    assert not list(node_cache.rglob("*.parquet"))
