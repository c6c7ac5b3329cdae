"""Which packages may know of which."""

import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "drsweep"


@cache
def imports_under(folder):
    found = {}
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found.setdefault(path.relative_to(PACKAGE).as_posix(), set()).update(
                    f"{prefix}{alias.name}." for alias in node.names
                )
    return found


def files_importing(folder, *packages):
    prefixes = tuple(f"{package}." for package in packages)
    return {
        file for file, names in imports_under(folder).items() if any(n.startswith(prefixes) for n in names)
    }


def loaded_after(code):
    script = (
        f"import sys\ntry:\n    {code}\nexcept SystemExit as end: assert not end.code\nprint(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


ORDER = "store models training search hub plugins config results runs scheduling deploy backends commands cli"
# Public faces, which the docs show at these paths.
EXCEPTIONS = {"api.py", "plugin.py", "__main__.py", "hub/build/__init__.py"}


def test_each_package_imports_only_those_above_it():
    packages = ORDER.split()
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(packages)
    for place, package in enumerate(packages):
        above = {
            file.partition("/")[0] if "/" in file else "base"
            for file in files_importing(".", f"drsweep.{package}") - EXCEPTIONS
        } - set(packages[place:])
        assert not above, f"{above} import {package}"


def test_only_its_backend_imports_ray():
    files = files_importing(".", "ray")
    assert files
    assert [file for file in files if not file.startswith("backends/ray/")] == []


def test_no_class_name_is_defined_twice():
    trees = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_training_and_models_run_on_a_bare_machine():
    strangers = ("ray", "pydantic", "drsweep.store", "drsweep.hub", "drsweep.config")
    assert files_importing("training", *strangers) == files_importing("models", *strangers) == set()
    assert loaded_after("import drsweep.training.trainer").isdisjoint(strangers)


def test_training_does_not_import_torchs_compiler():
    code = "from tests.training.toys import trained; run = trained(epochs=1); run.restore(run.checkpoint())"
    assert "torch._dynamo" not in loaded_after(code)


def test_search_and_results_load_neither_ray_nor_torch():
    files = [*imports_under("search"), *imports_under("results")]
    modules = [
        f"drsweep.{file.removesuffix('.py').replace('/', '.').removesuffix('.__init__')}" for file in files
    ]
    assert loaded_after(f"import {', '.join(modules)}").isdisjoint({"ray", "torch"})


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"ray", "torch", "numpy"}), (["launch", "cct", "--dry-run"], {"ray"})],
)
def test_commands_load_only_what_they_need(arguments, unwanted):
    assert loaded_after(f"from drsweep.cli.app import main; main({arguments})").isdisjoint(unwanted)


def test_looking_at_a_store_loads_nothing_that_reads_predictions():
    code = "import drsweep.cli.show, drsweep.commands.clean; drsweep.status(store='no-such-store')"
    assert loaded_after(code).isdisjoint({"pyarrow", "pandas", "scipy", "torch"})


def test_exporting_needs_no_torch():
    assert "torch" not in loaded_after("import drsweep.commands.export")
