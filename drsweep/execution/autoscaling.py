"""What a cluster may grow to. Ray does not publish that, so it is read where the autoscaler reads it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray

from drsweep.config.yaml_file import parse_yaml
from drsweep.options import Json

_HEAD = "node:__internal_head__"
_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def autoscaler_config() -> Json | None:
    """In the form of a cluster launcher's file. None for a cluster of a fixed size."""
    context = ray.get_runtime_context()
    port = str(context.gcs_address).rpartition(":")[2]
    if any(node["NodeID"] == context.get_node_id() and _HEAD in node["Resources"] for node in ray.nodes()):
        return _config_on_head(port)
    on_head: Any = ray.remote(num_cpus=0, resources={_HEAD: 0.001})(_config_on_head)
    config: Json | None = ray.get(on_head.remote(port))
    return config


def _config_on_head(gcs_port: str) -> Json | None:
    for process in psutil.process_iter(["cmdline"]):
        options = dict(word.split("=", 1) for word in process.info["cmdline"] or () if "=" in word)
        if options.get("--gcs-address", "").endswith(f":{gcs_port}") and "--autoscaling-config" in options:
            config: Json = parse_yaml(Path(options["--autoscaling-config"]).expanduser().read_bytes())
            return config
    if "RAY_CLUSTER_NAME" in os.environ and _NAMESPACE.exists():
        from ray.autoscaler._private.kuberay.autoscaling_config import AutoscalingConfigProducer

        with suppress(OSError):  # KubeRay lets the head read its RayCluster only if autoscaling is on
            return dict(AutoscalingConfigProducer(os.environ["RAY_CLUSTER_NAME"], _NAMESPACE.read_text())())
    return None
