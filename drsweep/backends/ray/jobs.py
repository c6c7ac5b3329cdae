"""Running a command on a cluster through Ray's Jobs API."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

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
    except AuthenticationError:
        raise InputError(
            f"--address {address}: it wants a token. Put that in RAY_AUTH_TOKEN or ~/.ray/auth_token."
        ) from None
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"--address {address}: {str(error).splitlines()[0].rstrip('.')}. Is the cluster up, and its "
            "dashboard's port forwarded (`ray dashboard`, `kubectl port-forward`)?"
        ) from None
    progress.note(f"Submitted. Its page in the dashboard: {address.rstrip('/')}/#/jobs/{job}")
    try:
        return _follow(client, job, progress, may_leave)
    except (KeyboardInterrupt, OSError, RuntimeError) as error:
        why = "Left the job" if isinstance(error, KeyboardInterrupt) else f"Lost touch with {address}"
        raise DrsweepError(
            f"{why}. `drsweep status` tells how it goes on, and `drsweep stop` ends it."
        ) from None


def _client(address: str) -> Any:
    os.environ["RAY_API_SERVER_ADDRESS"] = address  # or RAY_ADDRESS would win over --address
    for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        return JobSubmissionClient(address)
    finally:
        del os.environ["RAY_API_SERVER_ADDRESS"]


def _follow(client: Any, job: str, progress: Progress, may_leave: Callable[[], bool]) -> int | None:
    shown = 0
    while True:
        info = client.get_job_info(job)
        *lines, _unfinished = client.get_job_logs(job).split("\n")
        for line in lines[shown:]:
            if "\tINFO job_manager.py" not in line and not line.startswith("Running entrypoint for job"):
                progress.note(line)
        shown = len(lines)
        if info.status.is_terminal():
            if info.driver_exit_code not in (0, 1, 2):
                cause = info.message.splitlines()[0]
                raise DrsweepError(f"The job ended early. {cause} Launch again to go on.")
            return int(info.driver_exit_code)
        if may_leave():
            return None
        time.sleep(_POLL_SECONDS)
