"""Running a command on a cluster through Ray's Jobs API."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from drsweep.backends.ray.local import bypass_proxy_for_loopback, environment
from drsweep.errors import DrsweepError, InputError
from drsweep.progress import Progress

_POLL_SECONDS = 0.5


def run_job(
    address: str, job: str, entrypoint: str, folder: Path, progress: Progress, may_leave: Callable[[], bool]
) -> int | None:
    """Submit a job and relay its log. Return its exit code, or None as soon as `may_leave` says so."""
    try:
        client = _client(address)
        client.submit_job(submission_id=job, entrypoint=entrypoint, runtime_env={"working_dir": str(folder)})
    except AuthenticationError as error:
        raise InputError(f"--address {address}: {_token_problem(error)}") from None
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"--address {address}: {str(error).splitlines()[0].rstrip('.')}. Is the cluster up, and its "
            "dashboard's port forwarded (`ray dashboard`, `kubectl port-forward`)?"
        ) from None
    progress.note(f"Submitted. Its page in the dashboard: {address.rstrip('/')}/#/jobs/{job}")
    try:
        with closing(_JobLog(client, job, progress)):
            return _exit_code(client, job, may_leave)
    except (KeyboardInterrupt, OSError, RuntimeError) as error:
        why = "Left the job" if isinstance(error, KeyboardInterrupt) else f"Lost touch with {address}"
        raise DrsweepError(
            f"{why}. `drsweep status` tells how it goes on, and `drsweep stop` ends it."
        ) from None


def _token_problem(error: AuthenticationError) -> str:
    """Ray cannot tell a missing token from a cluster that wants none, so both remedies are given."""
    cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
    return (
        f"{cause}. Put the cluster's token (`ray get-auth-token` on its head, or KubeRay's Secret) in "
        "RAY_AUTH_TOKEN, as ~/.ray/auth_token may be that of a local Ray. If the cluster has no tokens, set "
        "RAY_AUTH_MODE=disabled."
    )


def _client(address: str) -> Any:
    bypass_proxy_for_loopback()
    for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with environment({"RAY_API_SERVER_ADDRESS": address}):  # or RAY_ADDRESS would win over --address
        return JobSubmissionClient(address)


def _exit_code(client: Any, job: str, may_leave: Callable[[], bool]) -> int | None:
    while not (info := client.get_job_info(job)).status.is_terminal():
        if may_leave():
            return None
        time.sleep(_POLL_SECONDS)
    if info.driver_exit_code not in (0, 1, 2):
        raise DrsweepError(f"The job ended early. {info.message.splitlines()[0]} Launch again to go on.")
    return int(info.driver_exit_code)


class _JobLog:
    """Relays a job's log as Ray streams it. The stream lags and may break, so `close` fetches the rest."""

    def __init__(self, client: Any, job: str, progress: Progress) -> None:
        self._client, self._job, self._progress = client, job, progress
        self._lock, self._lines_seen, self._is_closed = threading.Lock(), 0, False
        # A thread of its own, as a notebook's thread already runs an event loop.
        threading.Thread(target=asyncio.run, args=[self._stream()], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        with suppress(OSError, RuntimeError):
            self._show(self._client.get_job_logs(self._job).split("\n")[self._lines_seen : -1])

    async def _stream(self) -> None:
        unfinished = ""
        with suppress(OSError, RuntimeError, aiohttp.ClientError):
            async for text in self._client.tail_job_logs(self._job):
                *lines, unfinished = (unfinished + text).split("\n")
                with self._lock:
                    if self._is_closed:
                        return
                    self._show(lines)

    def _show(self, lines: list[str]) -> None:
        self._lines_seen += len(lines)
        for line in lines:
            if "\tINFO job_manager.py" not in line and not line.startswith("Running entrypoint for job"):
                self._progress.note(line)
