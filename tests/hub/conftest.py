import pytest

from drsweep.backends.inline import InlineBackend


@pytest.fixture
def one_worker(monkeypatch):
    """Runs every build's tasks in this process, last first."""

    def in_reverse(self, name, tasks):
        return ((number, tasks[number]()) for number in reversed(range(len(tasks))))

    monkeypatch.setattr(InlineBackend, "run_tasks", in_reverse)
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")
