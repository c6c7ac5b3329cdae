"""Connecting to a Ray cluster, or starting one on this machine.

Ray is imported inside the functions: a local one must be prepared first, and many launches need none.
"""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from drsweep.backends.ray import local
from drsweep.backends.ray.head import Head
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
    # Under `uv run`, Ray would pack the working folder, photos included, and start its workers through uv.
    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    with ExitStack() as on_exit:
        with _keeping_sigterm_handler():
            if address in (None, "", "local"):
                _start(on_exit, progress)
            else:
                on_exit.callback(ray.shutdown)
                progress.note(_join(str(address)))
        yield


def need_dashboard() -> None:
    """Have a local Ray start its dashboard now. Ray Train asks it whether its actors are alive."""
    if Head.current:
        Head.current.start_dashboard()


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


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` sets a handler of its own."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _start(on_exit: ExitStack, progress: Progress) -> None:
    import ray

    head = Head.current or Head()
    on_exit.callback(head.close)
    address = head.wait_for_address(progress)
    on_exit.callback(ray.shutdown)
    settings = {**_WORKER_SETTINGS, "HOME": str(Path.home())}  # for ~/.aws and the caches
    ray.init(address=address, runtime_env={"env_vars": settings}, **_QUIET)


def _join(address: str) -> str:
    import ray
    from ray.exceptions import RayError

    if "://" in address:
        raise InputError(f"--address {address}: use auto, HOST:PORT, or the dashboard's http:// address.")
    local.bypass_proxy_for_loopback()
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
