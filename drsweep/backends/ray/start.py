"""Running one node of a Ray cluster on a machine that others may share, as under Slurm.

    python -m drsweep.backends.ray.start HEAD:PORT [--head] [--cpus N]
    python -m drsweep.backends.ray.start HEAD:PORT --wait-for NODES

Unlike a bare `ray start`, the node keeps to this process's cores and memory, asks for a token, calls no
outside address, takes any free ports but for PORT, and leaves no files behind.
"""

import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from drsweep.backends.ray import local
from drsweep.backends.ray.reaper import Reaper

_SECONDS_TO_JOIN = 300
# Even when it is given its address, `ray start` looks up the route to a public DNS server to find it.
_RAY_AT_ADDRESS = """\
import sys
from ray._private import services
from ray.scripts.scripts import main
own_address = sys.argv.pop(1)
services.node_ip_address_from_perspective = lambda address=None: own_address
main()
"""


def run_node(
    address: Annotated[str, typer.Argument(metavar="HEAD:PORT")],
    head: Annotated[bool, typer.Option("--head", help="This node is the head.")] = False,
    cpus: Annotated[int | None, typer.Option(min=0, help="Cores for runs. By default all.")] = None,
    wait_for: Annotated[int, typer.Option(help="Run no node, but wait until so many have joined.")] = 0,
) -> None:
    """Run a node until its head is gone, or until SIGTERM."""
    if wait_for:
        _wait_for_nodes(address, wait_for)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    host, _, port = address.rpartition(":")
    own_address = _own_address_towards(host, int(port))
    limits, scratch, real_home = local.local_limits(), local.new_scratch_folder(), Path.home()
    home = scratch / "home"
    if cpus is not None:
        limits["num_cpus"] = cpus
    with closing(Reaper(scratch)) as reaper, suppress(KeyboardInterrupt):
        command = [
            *[sys.executable, "-c", _RAY_AT_ADDRESS, own_address, "start", "--block"],
            *[f"--{name.replace('_', '-')}={value}" for name, value in limits.items()],
            f"--node-ip-address={own_address}",
            f"--temp-dir={local.ray_folder(scratch)}",
            *["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={_free_port()}"],
        ]
        if head:
            command += ["--head", f"--port={port}", "--dashboard-host=127.0.0.1"]
            command += [f"--dashboard-port={_free_port(8265)}", f"--ray-client-server-port={_free_port()}"]
        else:
            command += [f"--address={address}"]
        with reaper.adopting(), local.quiet_start(home), local.environment({"TMPDIR": str(scratch)}):
            for name in (".aws", ".cache"):  # the workers inherit this home
                if (real_home / name).exists():
                    (home / name).symlink_to(real_home / name)
            node = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        raise typer.Exit(node.wait())


def _wait_for_nodes(address: str, count: int) -> None:
    from ray._raylet import GcsClient  # type: ignore[attr-defined]
    from ray.exceptions import RayError

    deadline, joined = time.monotonic() + _SECONDS_TO_JOIN, 0
    host, _, port = address.rpartition(":")
    while joined < count:
        if time.monotonic() > deadline:
            sys.exit(f"Only {joined} of {count} nodes joined the Ray at {address} in {_SECONDS_TO_JOIN} s.")
        time.sleep(0.5)
        with suppress(OSError, RayError):
            socket.create_connection((host, int(port)), timeout=5).close()  # Ray would wait noisily
            nodes = GcsClient(address=address).get_all_node_info(timeout=5).values()
            joined = sum(node.state == node.ALIVE for node in nodes)


def _own_address_towards(host: str, port: int) -> str:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # which sends nothing
        return str(probe.getsockname()[0])


def _free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return _free_port()


if __name__ == "__main__":
    typer.run(run_node)
