"""A local Ray, which starts in a process of its own while this one goes on."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from drsweep.backends.ray import local
from drsweep.backends.ray.reaper import Reaper, shielded_from_signals
from drsweep.errors import DrsweepError, InputError
from drsweep.progress import Progress

SECONDS_TO_DASHBOARD = 30
"""The dashboard takes seconds of CPU to start, which a shorter command is spared."""


class Head:
    """The one node of a local Ray. It starts at once, and `close` ends it at any stage."""

    current: ClassVar["Head | None"] = None

    def __init__(self) -> None:
        scratch = local.new_scratch_folder()
        self._reaper, self._errors = Reaper(scratch), scratch / "errors.txt"
        try:
            self._process = self._spawn(scratch)
        except BaseException:
            self._reaper.close()
            raise
        self._herald: threading.Thread | None = None
        Head.current = self

    def wait_for_address(self, progress: Progress) -> str:
        """Return Ray's address once it is up. The dashboard's is noted later, when that is."""
        if not (address := self._next_line()):
            lines = self._errors.read_text(errors="replace").strip().splitlines()
            raise DrsweepError(
                f"Ray did not start on this machine. {' '.join(lines[-1:])} Set RAY_TMPDIR to a folder "
                "that keeps its logs, or add --address inline to do without Ray."
            )
        self._reaper.adopt(self._process.pid)  # with the children that it has by now
        self._herald = threading.Thread(target=self._announce_dashboard, args=(progress,), daemon=True)
        self._herald.start()
        return address

    def start_dashboard(self) -> None:
        """Start the dashboard without further delay."""
        print(file=self._process.stdin, flush=True)

    def close(self) -> None:
        """Kill Ray's processes. Ray would give each a second to end by itself."""
        if Head.current is self:
            Head.current = None
            self._reaper.close()
            self._process.kill()
            if self._herald:
                self._herald.join()
            self._process.communicate()

    def _spawn(self, scratch: Path) -> subprocess.Popen[str]:
        parameters = {
            "dashboard_host": "127.0.0.1",
            "temp_dir": local.ray_folder(scratch),
            # Workers that Ray starts in advance lack the runtime_env, so it would never use them.
            "_system_config": {"enable_worker_prestart": False, "prestart_worker_first_driver": False},
            **local.local_limits(),
        }
        script = Path(__file__).with_name("head_process.py")
        with (
            self._errors.open("w") as errors,
            shielded_from_signals(),
            local.private_start(scratch / "home"),
            local.environment({"TMPDIR": str(scratch)}),
        ):
            process = subprocess.Popen(
                [sys.executable, "-P", script, json.dumps(parameters), str(SECONDS_TO_DASHBOARD)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
            self._reaper.adopt(process.pid)
        return process

    def _next_line(self) -> str:
        """The process's next answer, which is empty if it has ended."""
        assert self._process.stdout
        return str(self._process.stdout.readline().strip())

    def _announce_dashboard(self, progress: Progress) -> None:
        if address := self._next_line():
            progress.note(f"Ray dashboard: http://{address} (its token is in {local.token_hint()})")


@contextmanager
def starting_ahead() -> Iterator[None]:
    """Start the local Ray that the block will probably connect to, and end it with the block."""
    head = None
    with suppress(InputError):  # `connect` raises it again, if Ray is needed after all
        head = Head()
    try:
        yield
    finally:
        if head:
            head.close()
