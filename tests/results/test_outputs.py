"""drsweep replaces what it wrote, and nothing of the user's."""

import os
import shutil
import subprocess
import sys

import pytest

from drsweep.errors import InputError
from drsweep.outputs import output_file, write_folder
from tests.results.factory import Sweep

LABELS = b"photo,grade\na.png,3\n"


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("DRSWEEP_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def write(path, content=b"ours", force=False):
    with output_file(path, force) as file:
        file.write(content)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        *(f"leaderboard --output a.{end}" for end in ("txt", "csv", "json", "parquet", "md", "tex", "xlsx")),
        "leaderboard --predictions a.csv",
        "leaderboard --predictions a.parquet",
        "report --output a.html",
    ],
)
def test_a_command_replaces_its_own_file_until_the_user_edits_it(store, drsweep, work, command):
    Sweep(store).add(status="failed" if "report" in command else "completed")
    arguments, path = [*command.split(), "--store", store], work / command.split()[-1]
    assert [drsweep(*arguments, *more).code for more in ([], ["--test"])] == [0, 0]
    edited = path.read_bytes() + LABELS
    path.write_bytes(edited)
    refused = drsweep(*arguments)
    assert (refused.code, "--force" in refused.err, contents(work)) == (2, True, {path.name: edited})
    assert drsweep(*arguments, "--force").code == 0
    assert path.read_bytes() != edited


@pytest.mark.parametrize(
    "command",
    [
        "predict no-model no-photos --output grades.csv",
        "leaderboard --output new.md --predictions grades.csv",
    ],
)
def test_the_refusal_comes_before_anything_is_read_or_written(drsweep, work, command):
    (work / "grades.csv").write_bytes(LABELS)
    refused = drsweep(*command.split())
    assert (refused.code, "--force" in refused.err, contents(work)) == (2, True, {"grades.csv": LABELS})


def test_a_copy_is_still_drsweeps_whatever_the_cache(work, monkeypatch):
    write(work / "a.csv")
    shutil.copyfile("a.csv", "b.csv")
    monkeypatch.setenv("DRSWEEP_CACHE", str(work.parent / "other"))
    write(work / "b.csv", b"newer")
    assert contents(work) == {"a.csv": b"ours", "b.csv": b"newer"}


def test_a_rerun_works_where_the_home_cannot_be_written(work, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    write(work / "a.csv")
    shutil.copyfile("a.csv", "b.csv")
    write(work / "b.csv", b"newer")


def test_a_rerun_works_for_another_user_where_files_have_attributes(work, monkeypatch):
    try:
        os.setxattr(work, "user.probe", b"")
    except (OSError, AttributeError):
        pytest.skip("this file system has no extended attributes")
    write(work / "a.csv")
    for name in ("XDG_STATE_HOME", "DRSWEEP_CACHE"):
        monkeypatch.setenv(name, "/dev/null/elsewhere")
    write(work / "a.csv", b"newer")
    write(work / "a.csv", b"newest")


def test_a_link_is_judged_by_what_it_leads_to_and_stays_a_link(work):
    (work / "grades.csv").write_bytes(LABELS)
    (work / "link.csv").symlink_to("grades.csv")
    with pytest.raises(InputError, match="--force"):
        write(work / "link.csv")
    write(work / "link.csv", force=True)
    assert ((work / "link.csv").is_symlink(), (work / "grades.csv").read_bytes()) == (True, b"ours")


def test_an_empty_file_is_filled_and_keeps_its_permissions(work):
    (work / "a.csv").touch(0o600)
    write(work / "a.csv")
    assert (contents(work), (work / "a.csv").stat().st_mode & 0o777) == ({"a.csv": b"ours"}, 0o600)


def test_standard_output_that_the_shell_appends_to_a_file_is_appended_to(work):
    (work / "log").write_bytes(LABELS)
    code = "from drsweep.outputs import *\nwith output_file(Path('/dev/stdout')) as file: file.write(b'ours')"
    with (work / "log").open("ab") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert contents(work) == {"log": LABELS + b"ours"}


def test_drsweeps_folder_is_replaced_whole_even_as_a_copy(work):
    write_folder(work / "model", {"weights": b"1", "plugins/old.py": b"2"})
    shutil.copytree("model", "copy", copy_function=shutil.copyfile)
    for folder in (work / "model", work / "copy"):
        write_folder(folder, {"weights": b"3"})
        assert contents(folder) == {"weights": b"3"}


@pytest.mark.parametrize("name", ["README.md", "notes.txt"])
def test_a_folder_that_the_user_changed_needs_force_which_deletes_nothing(work, name):
    write_folder(work, {"weights": b"1", "README.md": b"2"})
    (work / name).write_bytes(LABELS)
    with pytest.raises(InputError, match="--force"):
        write_folder(work, {"weights": b"3"})
    write_folder(work, {"weights": b"3"}, force=True)
    assert contents(work) == {"weights": b"3", "README.md": b"2", name: LABELS}
    with pytest.raises(InputError, match="--force"):
        write_folder(work, {"weights": b"4"})


def test_a_folder_of_drsweeps_tables_is_not_taken_for_an_exported_model(work):
    write(work / "tables.csv")
    with pytest.raises(InputError, match="--force"):
        write_folder(work, {"weights": b"1"})


def test_init_keeps_an_edited_schema(drsweep, work):
    assert drsweep("init").code == 0
    schema = next((work / "schemas").iterdir())
    schema.write_text("{}")
    assert (drsweep("init").code, schema.read_text()) == (2, "{}")
    assert (drsweep("init", "--force").code, schema.read_text() == "{}") == (0, False)
