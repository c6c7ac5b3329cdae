"""The files in cluster/ that cannot run here, against their schemas and linters."""

import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

from drsweep.backends.ray.capacity import allocate, nodes_allowed_by
from drsweep.config.sweep_file import Resources
from drsweep.runs.spec import Allocation

FOLDER = Path(__file__).parents[2] / "cluster"


def test_the_aws_file_passes_rays_schema_and_opens_no_port():
    config = yaml.safe_load((FOLDER / "aws.yaml").read_text())
    validate_config(prepare_config(config))
    # Without one, Ray picks an image whose driver is too old for the pinned torch.
    assert all("ImageId" in kind["node_config"] for kind in config["available_node_types"].values())
    assert "security_group" not in config["provider"]
    assert allocate(Resources(workers=4), nodes_allowed_by(config)) == Allocation(4, 1, gpus=1, parallel=2)


def test_the_kuberay_manifest_passes_kubernetes_schemas_and_rays_autoscaler():
    *resources, ray_cluster = yaml.safe_load_all((FOLDER / "kuberay.yaml").read_text())
    groups = [ray_cluster["spec"]["headGroupSpec"], *ray_cluster["spec"]["workerGroupSpecs"]]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, **g["template"]} for g in groups
    ]
    for resource in resources + pods:
        kubernetes_validate.validate(resource, "1.32", strict=True)
    ray_cluster["metadata"]["namespace"] = "default"
    nodes = nodes_allowed_by(_derive_autoscaling_config_from_ray_cr(ray_cluster))
    assert allocate(Resources(), nodes) == Allocation(1, 1, gpus=1, parallel=8)


def test_the_slurm_script_passes_shellcheck():
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not on the PATH")
    done = subprocess.run(["shellcheck", FOLDER / "slurm.sbatch"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("file", ["aws.yaml", "kuberay.yaml", "Dockerfile"])
def test_the_images_have_the_tested_ray(file):
    assert version("ray") in (FOLDER / file).read_text()
