"""A store that only the driver or the submitter sees stops the work before it starts."""

import shlex
import subprocess
import sys

import pytest

import drsweep
from drsweep.backends.ray.nodes import check_shared
from drsweep.errors import InputError
from drsweep.store.local import LocalStore


def test_a_node_that_cannot_see_the_store_is_named(ray_cluster, tmp_path):
    class OnOneDisk(LocalStore):
        def __reduce__(self):  # another machine has its own folder of that name
            return LocalStore, (self.root.with_name("elsewhere"),)

    check_shared(LocalStore(tmp_path / "shared"), None, {"num_cpus": 0})
    with pytest.raises(InputError, match=r"The node .* cannot see the store"):
        check_shared(OnOneDisk(tmp_path / "private"), None, {"num_cpus": 0})


def test_a_job_that_cannot_see_its_submitters_store_does_no_work(tmp_path, monkeypatch, capfd):
    def run_on_another_disk(address, job, entrypoint, folder, progress, may_leave):
        (tmp_path / "store").rename(tmp_path / "away")
        code = subprocess.run([sys.executable, *shlex.split(entrypoint)[1:]], cwd=folder).returncode
        assert not (tmp_path / "store").exists()
        (tmp_path / "away").rename(tmp_path / "store")
        return code

    monkeypatch.setattr("drsweep.backends.ray.jobs.run_job", run_on_another_disk)
    with pytest.raises(InputError, match="for the reason above"):
        drsweep.prepare("phantom", store=tmp_path / "store", address="http://127.0.0.1:9")
    assert "The cluster cannot see the store" in capfd.readouterr().err
