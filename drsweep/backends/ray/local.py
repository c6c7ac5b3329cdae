"""Starting a Ray that calls nobody, keeps to this process's limits, and leaves nothing behind."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from drsweep.backends.limits import usable_cores, usable_memory
from drsweep.errors import InputError

_LONGEST_FOLDER = 32  # Ray adds up to 71 bytes for a socket, whose path may have 103 on macOS
_SMALLEST_OBJECT_STORE = 80 * 2**20  # Ray refuses less than 75 MiB
_LARGEST_OBJECT_STORE = 2 * 2**30  # and, on macOS, more than this. Photos do not pass through it.


@contextmanager
def private_start(home: Path) -> Iterator[None]:
    """Ray processes that are started inside this block stay on this machine and ask for a token."""
    # It works on Linux too. Without it, 127.0.0.1 becomes the routable address.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if "ray" in sys.modules:  # it has read that variable already
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False
    with quiet_start(home):
        yield


@contextmanager
def quiet_start(home: Path) -> Iterator[None]:
    """Ray processes that are started inside this block call no outside address, and ask for a token.

    The dashboard asks three clouds' metadata services where it is, unless it finds a certain file in its
    home. It looks some time after it starts, so the folder `home` has to outlive it.
    """
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",  # one report is posted even with statistics off
        RAY_AUTH_MODE="token",
    )
    os.environ.setdefault("RAY_worker_niceness", "0")
    if "RAY_AUTH_TOKEN" not in os.environ:
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(_ensure_token())
    bypass_proxy_for_loopback()
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with environment({"HOME": str(home)}):
        yield


def bypass_proxy_for_loopback() -> None:
    """Or Ray's metrics, and the token for a forwarded dashboard, would go to the user's proxy."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    for name in ("no_proxy", "no_grpc_proxy"):
        if (hosts := os.environ.get(name, listed)) != "*":
            os.environ[name] = ",".join(
                dict.fromkeys(filter(None, [*hosts.split(","), "127.0.0.1", "localhost"]))
            )


def new_scratch_folder() -> Path:
    """A private folder whose path is short enough for Ray's sockets."""
    for parent in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        if len(os.fsencode(parent)) + len("/drsweep-12345678/r") <= _LONGEST_FOLDER:
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="drsweep-", dir=parent))
    raise InputError(
        "Ray needs a folder for its sockets. Set TMPDIR to a writable one of at most 13 characters."
    )


def ray_folder(scratch: Path) -> str:
    """Where Ray keeps its logs and sockets. Only under RAY_TMPDIR do they outlast it."""
    chosen = os.environ.get("RAY_TMPDIR")
    # Ray makes its folder writable for all, so that must not be the private one itself.
    folder = Path(chosen, "ray").absolute() if chosen else scratch / "r"
    if len(os.fsencode(folder)) > _LONGEST_FOLDER:
        raise InputError(
            f"RAY_TMPDIR: {chosen} is too long for Ray's sockets. Unset it, or name a folder of at most "
            f"{_LONGEST_FOLDER - len('/ray')} characters."
        )
    return str(folder)


def local_limits() -> dict[str, Any]:
    """The parameters of a node that keep it to this process's limits. Ray alone would take the machine."""
    memory, shared = usable_memory(), Path("/dev/shm")
    room = shutil.disk_usage(shared).free // 2 if shared.is_dir() else _LARGEST_OBJECT_STORE
    objects = max(_SMALLEST_OBJECT_STORE, min(memory // 10, room, _LARGEST_OBJECT_STORE))
    return {
        "num_cpus": usable_cores(),
        "object_store_memory": objects,
        "memory": max(memory - objects, objects),
    }


def token_hint() -> str:
    return "$RAY_AUTH_TOKEN" if "RAY_AUTH_TOKEN" in os.environ else os.environ["RAY_AUTH_TOKEN_PATH"]


def _ensure_token() -> Path:
    """The token file that Ray itself would use, so that a browser is asked for it only once."""
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Set RAY_AUTH_TOKEN_PATH to a writable file.") from None
    return path


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables inside the block."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
