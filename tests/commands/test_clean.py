import io
import shutil
import threading
from pathlib import Path

import pytest

from drsweep.progress import Progress
from drsweep.store import leases, open_store
from drsweep.store.holds import CLEANING, holding, working_in
from drsweep.store.runs import find_run, has_weights
from drsweep.store.sweeps import find_revision
from tests.results.factory import Sweep
from tests.sweeps import write_sweep


@pytest.fixture(autouse=True)
def this_store(store, monkeypatch):
    monkeypatch.setenv("DRSWEEP_STORE", store.url)
    monkeypatch.setenv("DRSWEEP_ADDRESS", "inline")


def test_dropped_weights_are_no_damage_and_come_back_only_when_needed(drsweep, store, tmp_path):
    def launch(name, rates, **base):
        file = write_sweep(
            tmp_path, {"strategy": "grid", "axes": {"optimizer.lr": rates}}, {"epochs": 1} | base, name=name
        )
        return drsweep("launch", file)

    assert launch("first", [1e-3, 2e-3]).code == 0
    table = drsweep("leaderboard", "first", "--test", "--format", "csv").out
    assert "weights outside the top: 1" in drsweep("clean", "--top", 1, "--yes").out
    trials = find_revision(store, "first").trials()
    (loser,) = [each for each in trials if not has_weights(store, find_run(store, each.runs[0]))]
    assert drsweep("leaderboard", "first", "--test", "--format", "csv").out == table
    assert drsweep("export", "first", "--output", tmp_path / "best").code == 0
    assert "Nothing is left to train" in launch("first", [1e-3, 2e-3]).err

    for refused in (
        drsweep("export", "first", "--trial", loser.number, "--output", tmp_path / "other"),
        drsweep("leaderboard", "first", "--tta"),
        launch("tuned", [1e-4], init_from=f"first/{loser.number}"),
    ):
        assert (refused.code, "clean --top` has removed the weights" in refused.err) == (2, True)
    assert "damaged" not in (best := drsweep("leaderboard", "first", "--tta", "--top", 1)).out
    assert best.code == 0
    assert launch("second", [loser.config["optimizer"]["lr"]]).code == 0  # here it wins
    assert drsweep("export", "second", "--output", tmp_path / "other").code == 0
    assert "weights" not in drsweep("clean", "--top", 1, "--yes").out


def test_it_lists_and_asks_first(drsweep, store, monkeypatch):
    Sweep(store).add()
    before = store.entries()
    assert drsweep("status").out.splitlines()[1].split()[-1] == "kB"
    for answer, code in (("", 2), ("n\n", 1), ("y\n", 0)):
        assert store.entries() == before
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        done = drsweep("delete", "cct")
        assert (done.code, "revisions: cct@1" in done.err, "runs: 1" in done.err) == (code, True, True)
    assert "hubs: " in drsweep("clean", "--dry-run").out
    assert drsweep("clean", "--yes").code == 0
    assert [key for key, *_ in store.entries() if not key.startswith("surveys/")] == []
    assert store.children("sweeps") == store.children("runs") == []


def test_what_turned_into_garbage_while_the_user_thought_is_asked_about(drsweep, store, monkeypatch):
    def answers():
        store.write("runs/0123456789abcdef/run.json", b"")
        yield from "yn"

    monkeypatch.setattr("builtins.input", answers().__next__)
    assert "has changed meanwhile" in drsweep("clean").err
    assert store.children("hubs")


@pytest.mark.parametrize("name", ["cxt", "cct@2", "cct@", "../cct", ""])
def test_a_name_that_is_no_sweep_deletes_nothing(drsweep, store, name):
    Sweep(store).add()
    before = store.entries()
    assert (drsweep("delete", name, "--yes").code, store.entries()) == (2, before)


def test_a_command_that_is_getting_ready_keeps_everything(drsweep, store):
    Sweep(store).add()
    with working_in(store, "prepare", Progress()):
        assert "`drsweep prepare`" in drsweep("delete", "cct", "--yes").err
        assert "nothing to remove" in drsweep("clean", "--yes").out
    with leases.hold_lease(store, "cct", print, Progress()):
        assert "drsweep stop cct" in drsweep("delete", "cct", "--yes").err


def test_a_command_waits_for_a_cleaner(drsweep, store, monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.1)
    waits, began, progress = threading.Event(), threading.Event(), Progress()
    progress.stage = lambda *_: waits.set()

    def work():
        with working_in(store, "launch", progress):
            began.set()

    with holding(store, CLEANING):
        (thread := threading.Thread(target=work)).start()
        assert waits.wait(10)
        assert not began.is_set()
        assert "being cleaned already" in drsweep("clean", "--yes").err
    thread.join(10)
    assert began.is_set()


def test_a_lost_trial_keeps_the_runs_on_its_hub_and_a_link_what_lies_behind_it(drsweep, store, tmp_path):
    sweep = Sweep(store)
    sweep.add(), sweep.add({"epochs": 5}), sweep.save()
    store.delete("sweeps/cct/1/trials/000001.json")
    (store.root / "hubs").rename(tmp_path / "shared")
    (store.root / "hubs").symlink_to(tmp_path / "shared")
    (store.root / "runs" / ".unfinished-1").write_bytes(b"half")
    before = store.entries()
    assert "Freed 4 B" in drsweep("clean", "--yes").out
    assert store.entries() == before


def test_a_released_store_loses_nothing_and_can_be_emptied(drsweep, tmp_path):
    released = Path(__file__).parents[1] / "released" / "format-1" / "store"
    store = open_store(str(shutil.copytree(released, tmp_path / "old")))
    table = drsweep("leaderboard", "released", "--test", "--store", store).out
    assert "nothing to remove" in drsweep("clean", "--yes", "--store", store).out
    assert "Freed" in drsweep("clean", "--top", 1, "--yes", "--store", store).out
    assert drsweep("leaderboard", "released", "--test", "--store", store).out == table
    assert drsweep("delete", "released", "--yes", "--store", store).code == 0
    assert store.entries("runs") == store.entries("sweeps") == []


def test_a_users_own_files_stay_wherever_they_lie(drsweep, store, tmp_path):
    assert (
        drsweep("launch", write_sweep(tmp_path, {"strategy": "grid"}, {"epochs": 1}, name="mine")).code == 0
    )
    folders = {entry.key.rpartition("/")[0] for entry in store.entries()}
    own = {f"{folder}/notes.txt" for folder in folders}
    own |= {"runs/2024010112000000/best/checkpoint.pt", "sweeps/old/1/results.json"}
    store.map(lambda key: store.write(key, b"mine"), own)
    assert drsweep("delete", "mine", "--yes").code == drsweep("clean", "--yes").code == 0
    left = {entry.key for entry in store.entries()}
    assert own <= left
    assert not [key for key in left - own if key.startswith(("runs/", "hubs/", "sweeps/"))]
    assert drsweep("delete", "old", "--yes").code == drsweep("delete", "mine", "--yes").code == 2
    assert "It holds no sweeps" in drsweep("leaderboard", "mine").err
