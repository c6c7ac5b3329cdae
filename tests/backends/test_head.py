"""The local Ray's own process."""

import urllib.error
import urllib.request
from contextlib import closing

import psutil
import pytest

from drsweep.backends.ray import local
from drsweep.backends.ray.cluster import need_dashboard
from drsweep.backends.ray.head import Head, starting_ahead
from drsweep.errors import DrsweepError
from drsweep.progress import Progress
from tests.sweeps import wait_for


@pytest.fixture
def no_head(monkeypatch):
    monkeypatch.setattr(Head, "current", None)


def test_the_late_dashboard_listens_on_loopback_and_asks_for_the_token(ray_cluster):
    from ray._private.services import get_webui_url_from_internal_kv

    need_dashboard()
    wait_for(get_webui_url_from_internal_kv)
    address = get_webui_url_from_internal_kv()
    assert address.startswith("127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/api/jobs/")


def test_a_ray_that_was_started_ahead_in_vain_leaves_nothing(no_head, monkeypatch):
    scratch, before = local.new_scratch_folder(), set(psutil.Process().children())
    monkeypatch.setattr(local, "new_scratch_folder", lambda: scratch)
    with starting_ahead():
        started = set(psutil.Process().children()) - before
    assert started
    assert not any(process.is_running() for process in started)
    assert (scratch.exists(), Head.current) == (False, None)


def test_a_ray_that_cannot_start_gives_the_cause(no_head, monkeypatch):
    monkeypatch.setenv("RAY_ROTATION_MAX_BYTES", "many")
    with closing(Head()) as head, pytest.raises(DrsweepError, match=r"did not start.*'many'.*inline"):
        head.wait_for_address(Progress())
