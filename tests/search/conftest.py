import json

import pytest

from drsweep.config.sweep import Request, load_sweep
from drsweep.plugins.loading import PLUGINS


@pytest.fixture(autouse=True, scope="module")
def leave_no_plugin_behind():
    yield
    PLUGINS.activate([])


@pytest.fixture
def sweep_of(tmp_path):
    def load(search, **keys):
        path = tmp_path / "sweep.yaml"
        path.write_text(json.dumps({"hub": "phantom", "search": search, **keys}))
        return load_sweep(Request(str(path)))

    return load
