import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from cluster.local import s3_server
from drsweep.backends.ray.cluster import connect
from drsweep.cli.app import main
from drsweep.progress import Progress
from drsweep.store import open_store

settings.register_profile("drsweep", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("drsweep")

# Commands would pick these up, and the tests would then use the developer's own store or cluster.
# The datasets keep another name, under which the test processes inherit them.
REAL_DATA = os.environ.setdefault("DRSWEEP_TEST_DATA", os.environ.pop("DRSWEEP_DATA", ""))
for name in list(os.environ):
    if name.startswith("AWS_") or name in ("DRSWEEP_STORE", "DRSWEEP_ADDRESS", "RAY_ADDRESS"):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-access-key",
    AWS_SECRET_ACCESS_KEY="test-secret-key",
    AWS_DEFAULT_REGION="us-east-1",
    COLUMNS="200",
    DRSWEEP_RETINAMNIST_URL="file:///no-downloads-in-tests",
)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["DRSWEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("DRSWEEP_DATA does not name a folder with RetinaMNIST and IDRiD")
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session")
def ray_cluster(cache):
    """One local Ray for all tests, as it takes seconds to start."""
    with connect(None, Progress()):
        yield


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "store"))


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def drsweep(capsys):
    """Runs a command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Finished(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A real S3 server, which boto3 is pointed at."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        os.environ.update(server.environment)
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("DRSWEEP_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped here: {report.longrepr[2]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all that starts Ray, and begins with it. Each other file stays in one process."""

    def group(item):
        starts_ray = item.path.parent.name in ("backends", "cluster") or item.path.name == "test_launch.py"
        return "ray" if starts_ray or "ray_cluster" in item.fixturenames else item.path.stem

    items.sort(key=lambda item: group(item) != "ray")
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
