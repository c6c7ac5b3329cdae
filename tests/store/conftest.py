import uuid

import pytest

from cluster.local import BUCKET
from drsweep.store import open_store


@pytest.fixture(params=["folder", "s3"])
def new_store(request, tmp_path):
    """Makes an empty store, of each kind in turn."""
    if request.param == "s3":
        request.getfixturevalue("s3")
    parent = tmp_path if request.param == "folder" else f"s3://{BUCKET}"
    return lambda: open_store(f"{parent}/{uuid.uuid4().hex}/")


@pytest.fixture
def any_store(new_store):
    return new_store()
