import json

import pytest

from drsweep.store import open_store
from tests.results import factory


@pytest.fixture(scope="session")
def sweeps(tmp_path_factory):
    """A store with one sweep of each kind, for tests that only read."""
    store = open_store(str(tmp_path_factory.mktemp("sweeps")))
    factory.search(store)
    factory.ladder(store)
    factory.switch_grid(store, hubs=[factory.Hub("merged", 200, ("north", "south"), split_seed=1)])
    factory.ablation(store)
    return store


@pytest.fixture
def leaderboard(drsweep):
    """What the command prints, which must succeed."""

    def run(store, *arguments):
        finished = drsweep("leaderboard", "--store", store, *arguments)
        assert finished.code == 0, finished.err
        return finished.out

    return run


@pytest.fixture
def rows(leaderboard):
    return lambda store, *arguments: json.loads(leaderboard(store, "--format", "json", *arguments))
