"""Connecting to a Ray cluster, or starting one on this machine.

Ray is imported inside the functions: a local one must be prepared first, and many launches need none.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from drsweep.backends.ray.local import local_limits, private_start, token_hint
from drsweep.errors import InputError
from drsweep.progress import Progress

_WORKER_SETTINGS = {
    "NO_ALBUMENTATIONS_UPDATE": "1",  # or importing it calls out
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # Train moves from one state to the next only this often
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connect(address: str | None, progress: Progress) -> Iterator[None]:
    """Be connected to Ray inside the block. A connection that the caller already has is used as it is."""
    try:
        import ray
    except ImportError:
        raise InputError("Ray is not installed. Install it, or add --address inline to do without.") from None

    if ray.is_initialized():
        yield
        return
    # Ray prints each worker's death to standard output, whatever `log_to_driver` says. drsweep reports those.
    ray._private.worker.print_to_stdstream = lambda data, ignore_prefix: None
    with ExitStack() as on_exit:
        try:
            progress.note(_start(on_exit) if address in (None, "", "local") else _join(str(address)))
            yield
        finally:
            ray.shutdown()


def log_to_dashboard() -> None:
    """Send a worker's log to its standard output, which the dashboard shows."""
    logger = logging.getLogger("drsweep")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
    logger.setLevel(logging.INFO)


def on_this_node() -> Any:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def this_node_resource() -> str:
    import ray

    return f"node:{ray.util.get_node_ip_address()}"


def _start(on_exit: ExitStack) -> str:
    import psutil
    import ray

    from drsweep.backends.ray.reaper import watching

    runtime_env = {"env_vars": {**_WORKER_SETTINGS, "HOME": str(Path.home())}}
    others = set(psutil.Process().children(recursive=True))
    with private_start():
        context = ray.init(
            address="local",
            dashboard_host="127.0.0.1",
            runtime_env=runtime_env,
            # Workers that Ray starts in advance lack the runtime_env, so it would never use them.
            _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
            **local_limits(),
            **_QUIET,
        )
    on_exit.enter_context(watching(set(psutil.Process().children(recursive=True)) - others))
    return f"Ray dashboard: http://{context.dashboard_url} (its token is in {token_hint()})"


def _join(address: str) -> str:
    import ray
    from ray.exceptions import RayError

    if "://" in address:
        raise InputError(f"--address {address}: use auto, HOST:PORT, or the dashboard's http:// address.")
    try:
        context = ray.init(address=address, runtime_env={"env_vars": _WORKER_SETTINGS}, **_QUIET)
    except (OSError, RayError, RuntimeError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"--address {address}: cannot join the cluster. {cause} Try `drsweep doctor`."
        ) from None
    return (
        f"Ray dashboard: http://{context.dashboard_url}" if context.dashboard_url else "Joined the cluster."
    )
