import subprocess
import sys
import threading
import uuid
from datetime import timedelta

import pytest

from drsweep.errors import InputError
from drsweep.progress import Progress
from drsweep.store import leases
from drsweep.store.leases import Lease, hold_lease, live_lease, stop_launcher
from drsweep.store.records import now


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.1)


def hold(store, on_stop=print):
    return hold_lease(store, "cct", on_stop, Progress())


def test_a_second_launcher_is_refused_until_the_first_lets_go(store):
    with hold(store), pytest.raises(InputError, match="already running"), hold(store):
        pass
    assert live_lease(store, "cct") is None
    with hold(store):
        assert live_lease(store, "cct")


def test_a_launcher_killed_on_this_machine_is_known_dead_at_once(store):
    script = (
        "import sys; from drsweep.store import open_store, leases\n"
        "with leases.hold_lease(open_store(sys.argv[1]), 'cct', print, leases.Progress()):\n"
        "    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, store.url], **pipes) as launcher:
        launcher.stdout.readline()
        assert live_lease(store, "cct")
        launcher.kill()
    assert live_lease(store, "cct") is None


def test_a_silent_launcher_elsewhere_is_passed_over_even_if_its_clock_runs_ahead(store, monkeypatch):
    monkeypatch.setattr(leases, "SILENCE_SECONDS", 0.5)
    Lease(host="far", token=uuid.uuid4().hex, beat=now() + timedelta(hours=1)).write(
        store, "leases/cct/000001.json"
    )
    with hold(store):
        assert live_lease(store, "cct").host != "far"


def test_a_launcher_that_was_passed_over_is_told_to_stop(store):
    told = threading.Event()
    with hold(store, lambda reason: told.set()):
        Lease(host="far", token=uuid.uuid4().hex, beat=now()).create(store, "leases/cct/000002.json")
        assert told.wait(10)


def test_stop_reaches_the_launcher_and_waits_for_it(store):
    told, stopper = threading.Event(), threading.Thread(target=stop_launcher, args=(store, "cct"))
    with hold(store, lambda reason: told.set()):
        stopper.start()
        assert told.wait(10)
        assert stopper.is_alive()
    stopper.join(10)
    assert not stopper.is_alive()


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_launcher_whose_clock_is_off_is_alive_while_it_beats(store, hours):
    lease = Lease(host="far", token=uuid.uuid4().hex, beat=now())

    def beat():
        skewed = lease.model_copy(update={"beat": now() + timedelta(hours=hours)})
        skewed.write(store, "leases/cct/000001.json")

    beat()
    with leases.beating(beat, release=beat):
        assert live_lease(store, "cct").host == "far"
        with pytest.raises(InputError, match="already running"), hold(store):
            pass
    assert live_lease(store, "cct") is None
