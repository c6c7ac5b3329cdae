"""Running a drsweep command on a cluster through Ray's Jobs API, with this copy of drsweep's code."""

import logging
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import drsweep
from drsweep.config.bundled import FOLDERS, bundled_files
from drsweep.config.hub_file import reference_for_job
from drsweep.errors import DrsweepError, InputError
from drsweep.progress import Progress
from drsweep.store import Store, open_store
from drsweep.store.local import LocalStore
from drsweep.store.records import new_attempt

_POLL_SECONDS = 0.5


class Parcel:
    """The folder that travels with a job. It holds nothing from the environment, so no credentials."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: dict[Path, str] = {}
        package = folder / "drsweep"
        shutil.copytree(Path(drsweep.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
        for bundle in FOLDERS:
            (package / "bundled" / bundle).mkdir(parents=True, exist_ok=True)
            for path in bundled_files(bundle).values():
                shutil.copyfile(path, package / "bundled" / bundle / path.name)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def add(self, path: Path) -> str:
        """Pack a file, and give its path from the job's working folder."""
        path = path.resolve()
        if path not in self._names:
            self._names[path] = f"files/{len(self._names)}/{path.name}"
            target = self.folder / self._names[path]
            target.parent.mkdir(parents=True)
            shutil.copyfile(path, target)
        return self._names[path]


@contextmanager
def new_parcel() -> Iterator[Parcel]:
    with tempfile.TemporaryDirectory(prefix="drsweep-job-") as folder:
        yield Parcel(Path(folder))


@contextmanager
def location_arguments(store: Store, data: str | None) -> Iterator[list[str]]:
    """`--store` and `--data` for a job. With a folder as the store, the job must prove that it sees ours."""
    arguments = ["--store", store.url, *(["--data", open_store(data).url] if data else [])]
    if not isinstance(store, LocalStore):
        yield arguments
        return
    store.check_writable()
    with store.probe() as probe:
        yield [*arguments, "--probe", probe]


def check_probe(store: Store, probe: str | None) -> None:
    if probe and not store.exists(probe):
        raise InputError(
            f"The cluster cannot see the store {store}. Use an s3:// prefix, or a shared file system."
        )


def run_as_job(
    address: str,
    title: str,
    arguments: Sequence[str],
    parcel: Parcel,
    progress: Progress,
    leave_at: Callable[[str], bool] = lambda _line: False,
    show: Callable[[str], None] | None = None,
) -> int | None:
    """Follow the job's log, and give its exit code; or None after a line that `leave_at` accepts."""
    job = f"drsweep-{title}-{new_attempt()}"
    with _reaching(address):
        client = _client(address)
        client.submit_job(
            submission_id=job,
            metadata={"job_name": title},
            entrypoint=shlex.join(["python", "-m", "drsweep", *arguments, "--address", "auto"]),
            runtime_env={"working_dir": str(parcel.folder)},
        )
    progress.note(f"Submitted. Its page in the dashboard: {address.rstrip('/')}/#/jobs/{job}")
    try:
        return _follow(client, job, show or progress.note, leave_at)
    except (KeyboardInterrupt, OSError, RuntimeError) as error:
        why = "Left the job" if isinstance(error, KeyboardInterrupt) else f"Lost touch with {address}"
        raise DrsweepError(
            f"{why}. `drsweep status` tells how it goes on, and `drsweep stop` ends it."
        ) from None


def submit_for_hub(
    command: Sequence[str],
    hub: str,
    overrides: Sequence[str],
    store: Store,
    data: str | None,
    address: str,
    progress: Progress,
) -> None:
    """Run a command whose next argument is a hub."""
    with new_parcel() as parcel, location_arguments(store, data) as locations:
        arguments = [*command, reference_for_job(hub, parcel.add), *locations]
        arguments += [f"--set={override}" for override in overrides]
        raise_for(run_as_job(address, command[0], arguments, parcel, progress))


def raise_for(exit_code: int | None) -> None:
    if exit_code:
        error = InputError if exit_code == InputError.exit_code else DrsweepError
        raise error("The job ended, for the reason above.")


def _client(address: str) -> Any:
    os.environ["RAY_API_SERVER_ADDRESS"] = address  # or RAY_ADDRESS would win over --address
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.ERROR)
    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
    try:
        return JobSubmissionClient(address)
    finally:
        del os.environ["RAY_API_SERVER_ADDRESS"]


def _follow(
    client: Any, job: str, show: Callable[[str], None], leave_at: Callable[[str], bool]
) -> int | None:
    shown = 0
    while True:
        info = client.get_job_info(job)
        *lines, _unfinished = client.get_job_logs(job).split("\n")
        for line in lines[shown:]:
            if "\tINFO job_manager.py" not in line and not line.startswith("Running entrypoint for job"):
                show(line)
            if leave_at(line):
                return None
        shown = len(lines)
        if info.status.is_terminal():
            if info.driver_exit_code not in (0, 1, 2):
                raise DrsweepError(
                    f"The job ended early. {info.message.splitlines()[0]} Launch again to go on."
                )
            return int(info.driver_exit_code)
        time.sleep(_POLL_SECONDS)


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    from ray.exceptions import AuthenticationError

    try:
        yield
    except AuthenticationError:
        raise InputError(
            f"--address {address}: it wants a token. Put that in RAY_AUTH_TOKEN or ~/.ray/auth_token."
        ) from None
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"--address {address}: {str(error).splitlines()[0].rstrip('.')}. Is the cluster up, and its "
            "dashboard's port forwarded (`ray dashboard`, `kubectl port-forward`)?"
        ) from None
