"""Workers divide a table among them, on one node and on several, and none waits for one that has died."""

import multiprocessing
import os
import shutil
import signal
from functools import partial

import numpy as np
import pytest

from drsweep import pieces
from drsweep.cache import entry_path, make_room
from drsweep.commands.clean import clean
from drsweep.pieces import FeatureTable, filled
from drsweep.store.features import StoreExchange
from drsweep.store.holds import holding

VALUES = np.arange(20 * 3, dtype=np.float32).reshape(20, 3)
STARTS = [0, 6, 12, 18]
fork = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(pieces, "_SECONDS_BETWEEN_REQUESTS", 0.01)


@pytest.fixture
def exchange(store):
    return StoreExchange(store, "1" * 16, "22222222-16px")


def fill(node="a", exchange=None, wanted=range(20), before=lambda start: None):
    """Return the first rows of the pieces that this worker computed, once the table has proved right."""
    computed, wanted = [], np.array(wanted)

    def compute(rows):
        before(rows.start)
        computed.append(rows.start)
        return np.array_split(VALUES[rows], 2)

    (array,) = filled([FeatureTable("3" * 16, VALUES.shape, 6, compute, wanted)], entry_path(node), exchange)
    assert np.array_equal(array[wanted], VALUES[wanted])
    return computed


@pytest.mark.parametrize("other_node", ["a", "b"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_two_workers_compute_each_piece_once_unless_one_dies(other_node, is_killed, exchange, monkeypatch):
    monkeypatch.setattr(pieces, "_LEAST_PATIENCE", 0.05 if is_killed else 60)
    exchange = exchange if other_node == "b" else None
    has_claimed, may_end = fork.Event(), fork.Event()

    def hold(start):
        assert start == 0
        has_claimed.set()
        assert may_end.wait(30)

    def release(start):
        if start == STARTS[-1]:
            os.kill(other.pid, signal.SIGKILL) if is_killed else may_end.set()

    other = fork.Process(target=partial(fill, other_node, exchange, before=hold), daemon=True)
    other.start()
    assert has_claimed.wait(30)
    assert fill("a", exchange, before=release) == STARTS[1:] + [0] * is_killed
    other.join()
    assert other.exitcode == (-signal.SIGKILL if is_killed else 0)


def test_only_missing_and_damaged_pieces_are_computed():
    assert fill(wanted=[7, 19]) == [6, 18]
    assert make_room(0)
    assert (fill(), fill()) == ([0, 12], [])
    (file,) = entry_path("a").glob("*.table")
    file.write_bytes(b"junk" + file.read_bytes()[4:])
    assert fill() == [0]
    file.write_bytes(file.read_bytes()[:100])
    assert fill() == STARTS


def test_a_table_is_evicted_like_any_entry_and_a_full_disk_costs_only_time(monkeypatch):
    fill()
    monkeypatch.setenv("DRSWEEP_CACHE_GB", "0")
    make_room(0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real("/")._replace(free=10))
    assert fill() == fill() == STARTS
    assert not list(entry_path().rglob("*.table"))


def test_a_late_node_fetches_what_is_sound_and_clean_removes_it_all(store, exchange):
    assert (fill("a", exchange), fill("b", exchange)) == (STARTS, [])
    key = next(entry.key for entry in store.entries("features") if entry.key.endswith("-6.piece"))
    store.write(key, store.read(key)[:-4] + b"junk")
    assert (fill("c", exchange), fill("d", exchange)) == ([6], [])
    with holding(store, "evaluate"):
        assert not clean(store=store.url, yes=True).keys
    assert "frozen features of hubs: 1" in str(clean(store=store.url, yes=True))
    assert not store.entries("features")
