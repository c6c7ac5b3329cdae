"""Connecting to a Ray cluster, or starting one on this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drsweep.execution.local_ray import private_start, token_hint
from drsweep.progress import Progress


@contextmanager
def connect(address: str | None, progress: Progress) -> Iterator[None]:
    """Be connected to Ray inside the block. A connection that the caller already has is used as it is."""
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
    import ray

    if ray.is_initialized():
        yield
        return
    runtime_env = {"env_vars": {"HOME": str(Path.home())}}
    try:
        with private_start():
            context = ray.init(
                address="local",
                dashboard_host="127.0.0.1",
                runtime_env=runtime_env,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        progress.note(f"Ray dashboard: http://{context.dashboard_url} (its token is in {token_hint()})")
        yield
    finally:
        ray.shutdown()
