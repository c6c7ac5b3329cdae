"""The process that starts a local Ray, and is the parent of its processes. `head.py` runs it.

It writes two lines: Ray's address, and later the dashboard's. Unlike `ray.init`, it starts what training
needs first, and no log monitor. The dashboard's dozen processes follow when a line arrives, or after a delay.
"""

# mypy: allow-untyped-calls

import json
import os
import resource
import select
import sys
import time
from contextlib import suppress
from typing import Any

from ray._private.node import Node
from ray._private.parameter import RayParams

_SECONDS_TO_REGISTER = 60
_SECONDS_FOR_THE_REAPER = 5


class _NodeWithLateDashboard(Node):
    def start_api_server(self, **_options: Any) -> None:
        """Leave that to `start_dashboard`."""

    def start_dashboard(self) -> None:
        self.start_monitor()  # it gives the dashboard the cluster's status
        super().start_api_server(include_dashboard=None, raise_on_failure=False)

    def start_ray_processes(self) -> None:
        """Start the raylet and wait for it. Ray's own wait keeps a core busy."""
        super().start_ray_processes()
        deadline = time.monotonic() + _SECONDS_TO_REGISTER
        while not self.get_gcs_client().get_all_node_info(timeout=_SECONDS_TO_REGISTER):
            if self.dead_processes() or time.monotonic() > deadline:
                sys.exit("Its raylet did not come up.")
            time.sleep(0.02)


def _run(parameters: dict[str, Any], seconds_to_dashboard: float) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Ray prints too
    _allow_more_open_files()
    node = _NodeWithLateDashboard(
        RayParams(no_monitor=True, include_log_monitor=False, **parameters),  # type: ignore[arg-type]
        head=True,
        shutdown_at_exit=False,
        ray_init_cluster=True,
    )
    print(node.gcs_address, file=answers)
    if not select.select([sys.stdin], [], [], seconds_to_dashboard)[0] or sys.stdin.readline():
        node.start_dashboard()
        print(node.webui_url or "", file=answers)
    sys.stdin.read()
    time.sleep(_SECONDS_FOR_THE_REAPER)  # it finds Ray's processes as this one's descendants


def _allow_more_open_files() -> None:
    """Raise the limit as `ray.init` does, since each worker holds connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


if __name__ == "__main__":
    _run(json.loads(sys.argv[1]), float(sys.argv[2]))
