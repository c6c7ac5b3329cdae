"""S3's faults, made by a proxy in front of the real server."""

import http.client
import json
import os
import pickle
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from cluster.local import BUCKET
from drsweep.errors import InputError
from drsweep.progress import hearing_stages
from drsweep.store import StoreError, open_store
from drsweep.store import s3 as s3_store


class Relay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path, self.headers))
        fault = proxy.faults.pop(0) if proxy.faults and proxy.only in self.path else None
        if isinstance(fault, tuple):
            return self.answer(fault[0], [], f"<Error><Code>{fault[1]}</Code></Error>".encode())
        if proxy.ignores_conditions and "If-None-Match" in self.headers:
            return self.answer(200, [], b"")
        server = http.client.HTTPConnection(proxy.target)
        server.request(self.command, self.path, body, dict(self.headers))
        response = server.getresponse()
        content = response.read()
        server.close()
        self.close_connection = fault is not None
        if fault != "no answer":
            self.answer(response.status, response.getheaders(), content, fault == "cut short")
        return None

    def answer(self, status, headers, content, is_cut=False):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | dict(headers)).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content[: len(content) - is_cut])

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay


@pytest.fixture(scope="module")
def running_proxy(s3):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.target = s3.environment["AWS_ENDPOINT_URL"].removeprefix("http://")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy(running_proxy, monkeypatch):
    vars(running_proxy).update(requests=[], faults=[], only="", ignores_conditions=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running_proxy.server_port}")
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(s3_store, "time", clock)
    return running_proxy


@pytest.fixture
def store(proxy):
    opened = open_store(f"s3://{BUCKET}/{uuid.uuid4().hex}")
    opened.write("key", b"value")
    proxy.requests.clear()
    return opened


def test_faults_that_pass_are_tried_again(store, proxy):
    codes = ["RequestTimeout", "BadDigest", "IncompleteBody", "KMS.ThrottlingException", "Throttling"]
    faults = [(400, code) for code in codes] + [(503, "SlowDown"), (500, "InternalError"), "no answer"]
    proxy.faults += faults
    store.write("key", b"new")
    proxy.faults += [*faults, "cut short"]
    assert store.read("key") == b"new"
    assert len(proxy.requests) == 2 * len(faults) + 3


def test_a_create_whose_answer_was_lost_has_still_won(store, proxy):
    proxy.faults += ["no answer"]
    assert store.create("prize", b"mine")
    proxy.faults += ["no answer"]
    assert not store.create("prize", b"theirs")


@pytest.mark.parametrize(
    ("fault", "advice"),
    [((403, "AccessDenied"), "s3:ListBucket"), ((501, "NotImplemented"), "If-None-Match")],
)
def test_a_refusal_is_not_tried_again(store, proxy, fault, advice):
    proxy.faults += [fault]
    with pytest.raises(InputError, match=advice):
        store.check_writable()
    assert len(proxy.requests) == 1


def test_an_outage_is_announced_and_waited_out_for_five_minutes(store, proxy):
    proxy.faults += [(503, "ServiceUnavailable")] * 1000
    heard = []
    with hearing_stages(heard.append), pytest.raises(StoreError, match="ServiceUnavailable"):
        store.read("key")
    assert 300 < s3_store.time.now < 306
    assert "waiting for the store" in heard[-1].name


def test_a_process_has_one_client_until_its_credentials_expire(store, proxy):
    client = s3_store._client()
    assert pickle.loads(pickle.dumps(store)).read("key") == b"value"
    assert s3_store._client() is client
    proxy.faults += [(400, "ExpiredToken")]
    assert store.read("key") == b"value"
    assert s3_store._client() is not client


def test_a_large_file_goes_up_in_parts_and_only_a_failed_part_again(store, proxy, monkeypatch):
    monkeypatch.setattr(s3_store, "PART_BYTES", 5 << 20)
    proxy.only, proxy.faults = "partNumber=2", [(500, "InternalError")]
    store.write("large", content := os.urandom(11 << 20))
    parts = re.findall(r"partNumber=(\d)", " ".join(path for _, path, _ in proxy.requests))
    assert sorted(parts) == ["1", "2", "2", "3"]
    assert not [name for _, _, headers in proxy.requests for name in headers if "checksum" in name.lower()]
    assert store.read("large") == content


def test_a_server_that_ignores_conditions_or_refuses_listing_is_refused(store, proxy):
    store.check_writable()
    proxy.only, proxy.faults = "list-type", [(403, "AccessDenied")]
    with pytest.raises(InputError, match="s3:ListBucket"):
        store.check_writable()
    proxy.ignores_conditions = True
    with pytest.raises(InputError, match="ignores conditional writes"):
        store.check_writable()
    assert store.children() == ["key"]


def test_the_documented_policy_allows_what_the_store_needs():
    page = (Path(__file__).parents[2] / "docs" / "storage.md").read_text()
    policy = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    assert {action for each in policy["Statement"] for action in each["Action"]} == set(s3_store.ACTIONS)
