import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drsweep import cache
from drsweep.cache import CacheError, Content, array_chunks, cached_arrays, entry_path, make_room, open_entry
from drsweep.errors import InputError
from drsweep.progress import Stage, hearing_stages


@pytest.fixture(autouse=True)
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path))
    monkeypatch.setenv("DRSWEEP_CACHE_GB", "0.000035")  # three entries
    monkeypatch.setattr(cache, "_FREE_BYTES", 0)


def array(number, size=10_000):
    chunks = array_chunks((size,), np.uint8, [np.full(size, number)])
    return cached_arrays(entry_path(f"entry-{number}"), Content(chunks, size))[0]


def present():
    return {int(path.name.removeprefix("entry-")) for path in entry_path().glob("entry-?")}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 7), st.booleans()), max_size=20))
def test_eviction_keeps_to_the_limit_and_spares_what_is_in_use(uses):
    held = {}
    for number, holds in uses:
        is_new = number not in present()
        held[number] = array(number)
        assert (held[number] == number).all()
        assert held.keys() <= present()
        assert not is_new or len(present()) <= max(3, len(held))
        if not holds:
            del held[number]


def test_the_entry_used_longest_ago_goes_first(monkeypatch):
    ticks, utime = iter(range(100)), cache.os.utime
    monkeypatch.setattr(cache.os, "utime", lambda file: utime(file, (0, next(ticks))))
    for number in (0, 1, 2, 0, 3):
        array(number)
    assert present() == {0, 2, 3}


def test_another_process_keeps_its_entries_until_it_is_killed(monkeypatch):
    script = (
        "from drsweep.cache import *\n"
        "def chunks():\n    yield bytes(9000); print(flush=True); input()\n"
        "held = open_entry(entry_path('entry-0'), Content([b'whole']))\n"
        "open_entry(entry_path('entry-1'), Content(chunks(), 10_000))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        assert not make_room(10**6)
        assert present() == {0, 1}
        writer.kill()
    assert make_room(0)
    assert sorted(path.name for path in entry_path().iterdir()) == ["entry-0", "entry-0.receipt"]


def test_a_large_entry_is_checked_again_only_if_it_changed_or_a_day_has_passed(monkeypatch):
    checks, crc, size = [], cache._crc, 5 << 20
    monkeypatch.setattr(cache, "_crc", lambda path: checks.append(path) or crc(path))
    array(1, size), array(1, size)
    assert not checks
    entry_path("entry-1").write_bytes(bytes(size))
    assert array(1, size).all()
    monkeypatch.setattr(cache, "_TRUST_SECONDS", 0)
    array(1, size)
    assert len(checks) == 2


def test_the_maker_and_those_who_wait_for_it_say_what_they_wait_for():
    heard, waits = [], threading.Event()
    waiter = threading.Thread(target=lambda: open_entry(entry_path("x"), content([b"again"])).close())

    def content(chunks):
        return Content(chunks, 20_000, "computing", 50)

    def chunks():
        yield bytes(10_000)
        waiter.start()
        assert waits.wait(10)
        yield bytes(10_000)

    def hear(stage):
        waits.set() if threading.current_thread() is waiter else heard.append(stage)

    with hearing_stages(hear):
        open_entry(entry_path("x"), content(chunks())).close()
        waiter.join()
    assert heard == [Stage("computing", done, 50) for done in (0, 25, 49, 50)]
    assert entry_path("x").read_bytes() == bytes(20_000)


def test_an_entry_larger_than_the_disk_is_refused_before_it_is_computed():
    size = cache.cache_capacity() + 10**10
    with pytest.raises(CacheError, match=r"needs room for a file of .* GB"):
        open_entry(entry_path("x"), Content(map(pytest.fail, ["it was computed"]), size))


@pytest.mark.parametrize("text", ["50GB", "-1", "nan", "inf"])
def test_a_bad_limit_is_named(text, monkeypatch):
    monkeypatch.setenv("DRSWEEP_CACHE_GB", text)
    with pytest.raises(InputError, match="DRSWEEP_CACHE_GB"):
        array(0)
