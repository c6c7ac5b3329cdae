import pytest

from tests.sweeps import begin, notes, store, tiny_hub_files  # noqa: F401


@pytest.fixture(params=["inline", "local"])
def address(request):
    if request.param != "inline":
        request.getfixturevalue("ray_cluster")
    return request.param
