"""Starting a Ray on this machine that listens on loopback alone and calls nobody."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from drsweep.errors import InputError


@contextmanager
def private_start() -> Iterator[None]:
    """Ray processes that are started inside this block stay on this machine and ask for a token.

    Their workers must be given the real HOME back, to find ~/.aws and the weights cache.
    """
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too; or 127.0.0.1 becomes the routable address
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",  # one report is posted even with statistics off
        RAY_AUTH_MODE="token",
    )
    os.environ.setdefault("RAY_worker_niceness", "0")
    if "RAY_AUTH_TOKEN" not in os.environ:
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(_ensure_token())
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # read at import, which a notebook may have done already

    # The dashboard asks three clouds' metadata services where it is, unless it finds this file. It looks
    # some time after it starts, so the folder has to outlive this block.
    home = _private_home()
    with _environment({"HOME": str(home)}):
        yield


def local_limits() -> dict[str, Any]:
    """Arguments of `ray.init` that keep to a Slurm allocation. Ray alone would take the whole node."""
    limits = {}
    cores = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    if cores:
        limits["num_cpus"] = int(cores)
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(
        os.environ.get("SLURM_MEM_PER_CPU", 0)
    ) * int(cores or 0)
    if megabytes:
        limits["object_store_memory"] = megabytes * 2**20 // 10
        limits["_memory"] = megabytes * 2**20 - limits["object_store_memory"]
    return limits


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


_homes: list[tempfile.TemporaryDirectory[str]] = []  # removed when the process ends


def _private_home() -> Path:
    if not _homes:
        _homes.append(tempfile.TemporaryDirectory(prefix="drsweep-home-"))
    home = Path(_homes[0].name)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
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
