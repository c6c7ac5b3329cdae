"""Two Ray nodes and an S3 server on this machine, on loopback alone, to try a cluster without paying for one.

    python cluster/local.py

It prints the settings to use it with, and runs until Ctrl-C. S3 is SeaweedFS: `weed` must be on the PATH.
"""

import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import boto3
import typer
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from drsweep.backends.ray.local import private_start

BUCKET = "drsweep"


class S3Server:
    """What it stores stays in `folder`, so it can be stopped and started again."""

    def __init__(self, folder: Path, host: str = "127.0.0.1") -> None:
        self._folder, self._host = folder, host
        master, volume, filer, s3, *grpc = _free_ports(8)
        self._ports = {"master": master, "volume": volume, "filer": filer, "s3": s3}
        self._grpc_ports = dict(zip(self._ports, grpc, strict=True))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{s3}",
            "AWS_ACCESS_KEY_ID": "drsweep",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        key, secret = self.environment["AWS_ACCESS_KEY_ID"], self.environment["AWS_SECRET_ACCESS_KEY"]
        identity = {
            "name": "drsweep",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *["weed", "server", "-dir=.", f"-ip={self._host}", f"-ip.bind={self._host}"],
            "-master.telemetry=false",
            *["-master.volumeSizeLimitMB=256", "-volume.max=200", "-s3", "-s3.port.iceberg=0"],
            *["-s3.config=s3.json", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"],
            *[f"-{part}.port={port}" for part, port in self._ports.items()],
            *[f"-{part}.port.grpc={port}" for part, port in self._grpc_ports.items()],
        ]
        with (self._folder / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        client = boto3.session.Session(key, secret, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            config=Config(retries={"max_attempts": 0}),
        )
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(BotoCoreError, ClientError):
                if not client.list_buckets().get("Buckets"):
                    client.create_bucket(Bucket=BUCKET)
                client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
                return
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"SeaweedFS did not start. See {self._folder / 'weed.log'}.")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class RayNodes:
    """A head and more nodes, each with one core and a cache folder of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        with private_start(folder / "home"):
            from ray.cluster_utils import Cluster

            self.cluster: Any = Cluster()
            port = _free_ports(1)[0]
            self.add_node(include_dashboard=True, dashboard_host="127.0.0.1", dashboard_port=port)
        names = ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN_PATH", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
        self.environment = {name: os.environ[name] for name in names if name in os.environ}
        self.environment["DRSWEEP_ADDRESS"] = f"http://127.0.0.1:{port}"

    def add_node(self, **settings: Any) -> Any:
        self._count += 1
        os.environ["DRSWEEP_CACHE"] = str(self._folder / f"cache-{self._count}")
        return self.cluster.add_node(
            num_cpus=1,
            node_name=f"node-{self._count}",
            object_store_memory=2**29,
            runtime_env_dir_name=f"runtime-{self._count}",  # or one node unpacks a job over another's
            include_log_monitor=self._count == 1,
            dashboard_agent_listen_port=_free_ports(1)[0],  # the dashboard reads a node's logs through it
            **settings,
        )


@contextmanager
def s3_server(folder: Path, host: str = "127.0.0.1") -> Iterator[S3Server]:
    server = S3Server(folder, host)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def two_nodes(folder: Path) -> Iterator[RayNodes]:
    # Jobs run as `python -m drsweep`, so they must find this interpreter.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    nodes = RayNodes(folder)
    try:
        nodes.add_node()
        yield nodes
    finally:
        nodes.cluster.shutdown()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def main(
    folder: Annotated[Path, typer.Option(help="Holds the bucket and the nodes' caches.")] = Path(
        "local-cluster"
    ),
) -> None:
    if not shutil.which("weed"):
        raise typer.BadParameter("`weed` is not on the PATH. Install SeaweedFS, from conda-forge for one.")
    folder = folder.resolve()
    with s3_server(folder / "s3") as s3:
        os.environ.update(s3.environment)
        with two_nodes(folder) as nodes, suppress(KeyboardInterrupt):
            settings = s3.environment | nodes.environment | {"DRSWEEP_STORE": f"s3://{BUCKET}/lab"}
            script = folder / "env.sh"
            script.touch(mode=0o600)
            script.write_text(
                "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
            )
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            print(
                f"Two nodes and S3 are up, at {settings['DRSWEEP_ADDRESS']}. In another shell:\n"
                f"  source {shlex.quote(str(script))}\n"
                "  drsweep launch cct --hub phantom --set search.trials=4 --set base.epochs=5",
                flush=True,
            )
            while True:
                signal.pause()


if __name__ == "__main__":
    typer.run(main)
