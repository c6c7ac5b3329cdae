import pytest

from drsweep.hub.build import stages


@pytest.fixture
def one_worker(monkeypatch):
    """Runs a build's jobs in this process, last first."""

    def in_reverse(name, jobs):
        return ((number, jobs[number]()) for number in reversed(range(len(jobs))))

    monkeypatch.setattr(stages, "on_cluster", in_reverse)
