"""What every store must do."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.local import BUCKET
from drsweep.errors import InputError
from drsweep.store import MissingKey, StoreError, open_store
from drsweep.store.runs import History


def test_write_read_replace_delete(any_store):
    key = "a b/grün, 1%.bin"
    assert not any_store.exists(key)
    any_store.write(key, b"one")
    (before,) = any_store.entries()
    any_store.write(key, b"two")
    (after,) = any_store.entries("a b")
    assert (any_store.read(key), after.key, after.size) == (b"two", key, 3)
    assert after.stamp != before.stamp
    any_store.delete(key)
    any_store.delete(key)
    with pytest.raises(MissingKey):
        any_store.read(key)


def test_a_race_to_create_has_one_winner(any_store):
    with ThreadPoolExecutor(16) as pool:
        won = list(pool.map(lambda racer: any_store.create("prize", bytes([racer])), range(16)))
    assert won.count(True) == 1
    assert any_store.read("prize") == bytes([won.index(True)])


def test_listings_go_past_one_page_and_keep_to_their_folder(any_store):
    keys = [f"runs/{number:04}/run.json" for number in range(1050)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: any_store.write(key, key.encode()), [*keys, "runs-old/x", "top"]))
    assert [entry.key for entry in any_store.entries("runs")] == keys
    assert any_store.children("runs") == [key.split("/")[1] for key in keys]
    assert any_store.children() == ["runs", "runs-old", "top"]
    assert any_store.children("nothing") == any_store.entries("nothing") == []
    assert any_store.read_many(keys[::50]) == [key.encode() for key in keys[::50]]


def test_a_store_travels_without_credentials(any_store, s3):
    any_store.write("key", b"value")
    pickled = pickle.dumps(any_store)
    assert s3.environment["AWS_SECRET_ACCESS_KEY"].encode() not in pickled
    assert pickle.loads(pickled).read("key") == b"value"


def test_a_folder_that_cannot_be_written_is_the_users_to_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot be written.*--store"):
        open_store(str(tmp_path / "file" / "store")).check_writable()


def test_wrong_credentials_are_named_without_being_shown(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(InputError, match="SignatureDoesNotMatch") as refusal:
        open_store(f"s3://{BUCKET}/lab").check_writable()
    assert "not-the-secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"), [(b'{"format": 2}', "has format 2.*Upgrade"), (b'{"format": 1, "ep', "damaged")]
)
def test_a_record_that_cannot_be_read_says_why(store, content, message):
    store.write("history.json", content)
    with pytest.raises(StoreError, match=message):
        History.read(store, "history.json")


def test_a_folders_listing_follows_links_but_not_round_a_loop(store, tmp_path):
    store.write("a/b/file", b"1")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "photo").touch()
    (store.root / "a/b/up").symlink_to(store.root / "a")
    (store.root / "a/out").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(store.root)
    assert [entry.key for entry in store.entries()] == ["a/b/file", "a/out/photo"]
    assert [entry.key for entry in store.entries("a")] == ["a/b/file", "a/out/photo"]
