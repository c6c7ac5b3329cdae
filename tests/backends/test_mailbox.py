import pytest

from drsweep.backends.ray import mailbox


@pytest.mark.parametrize(
    ("every_epoch", "expected"), [(True, ["a1", "a2", "b1", "b2"]), (False, ["a1", "b1"])]
)
def test_the_driver_hears_each_runs_first_epoch_and_all_that_pruning_needs(
    every_epoch, expected, ray_cluster, monkeypatch
):
    monkeypatch.setattr(mailbox, "_SECONDS_BETWEEN_QUESTIONS", 1e6)
    heard, errors = [], []

    def decide(run, curve):
        heard.append(f"{run}{len(curve)}")
        return True

    with mailbox.serve(decide, errors.append, every_epoch) as report:
        answers = [report(run, [0.5] * epochs) for run in "ab" for epochs in (1, 2)]
    assert (heard, answers, errors) == (expected, [True] * 4, [])
