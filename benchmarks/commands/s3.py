"""A copy of a store on a real S3 server on loopback, behind a proxy that delays and counts each request."""

import os
import re
import socket
import socketserver
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

DELAY_SECONDS = 0.02

_REQUEST_LINE = re.compile(rb"[A-Z]+ /\S* HTTP/1\.1\r\n")
_NOT_READ_BY_TABLES = re.compile(r"(weights\.safetensors|history\.json|log\.txt|\.pt)$|^surveys/|/train/")


class SlowBucket(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._port = int(settings["AWS_ENDPOINT_URL"].rpartition(":")[2])
        self.settings = settings | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_address[1]}"}
        """The environment in which a command uses the bucket as its store."""
        self.requests, self._counting = 0, threading.Lock()

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=self._pass_on, args=(server, request), daemon=True).start()
            self._pass_on(request, server)

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                if _REQUEST_LINE.match(chunk):
                    with self._counting:
                        self.requests += 1
                    time.sleep(DELAY_SECONDS)
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)


@contextmanager
def slow_bucket(folder: Path) -> Iterator[SlowBucket]:
    from cluster.local import BUCKET, s3_server
    from drsweep.store import open_store

    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch)) as server:
        local, remote = open_store(str(folder)), open_store(f"s3://{BUCKET}/store")
        keys = [entry.key for entry in local.entries() if not _NOT_READ_BY_TABLES.search(entry.key)]
        with patch.dict(os.environ, server.environment):
            remote.check_writable()  # a store that has answered is waited for while its server is busy
            remote.map(lambda key: remote.write(key, local.read(key)), keys)
        with SlowBucket(server.environment | {"DRSWEEP_STORE": remote.url}) as bucket:
            threading.Thread(target=bucket.serve_forever, daemon=True).start()
            try:
                yield bucket
            finally:
                bucket.shutdown()
