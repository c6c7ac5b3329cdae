"""Reading the files that `plugins:` names, without running them."""

import ast
import tokenize
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from drsweep.errors import InputError
from drsweep.paths import expanded
from drsweep.store.plugins import Plugin

MAX_BYTES = 5 * 2**20


def locate_plugin(reference: str, relative_to: Path) -> Path:
    """A `.py` file, a package's folder, or the name of an installed package."""
    path = relative_to / expanded(reference)
    if not path.exists() and reference.isidentifier():
        path = _beside(relative_to, reference) or _installed(reference) or path
    if not (path.is_file() and path.suffix == ".py") and not (path / "__init__.py").is_file():
        raise InputError(f"there is no Python file, or package with an __init__.py, at {path}.")
    if not path.stem.isidentifier():
        raise InputError(f"{path}: Python cannot import that name. Use letters, digits and _ alone.")
    return path.resolve()


def read_plugins(path: Path) -> list[Plugin]:
    """The one at `path` first, then one for each module beside it that it needs, which may register too."""
    sources: dict[str, dict[str, str]] = {}
    needs: dict[str, set[str]] = {}
    waiting = [path]
    while waiting:
        module = waiting.pop()
        if module.stem not in sources:
            sources[module.stem] = _read_sources(module)
            # What lies beside an installed package is all the other installed ones.
            names = (
                set() if path.parent.name == "site-packages" else _imported(sources[module.stem], path.parent)
            )
            neighbours = [found for name in sorted(names) if (found := _beside(path.parent, name))]
            needs[module.stem] = {neighbour.stem for neighbour in neighbours}
            waiting += neighbours
    return [
        Plugin(
            module=name,
            files={file: text for each in _closure(name, needs) for file, text in sources[each].items()},
        )
        for name in sources
    ]


def _closure(name: str, needs: dict[str, set[str]]) -> list[str]:
    reached = [name]
    for each in reached:
        reached += sorted(needs[each] - set(reached))
    return reached


def _beside(folder: Path, name: str) -> Path | None:
    if name == "drsweep":  # a checkout may lie there
        return None
    if (folder / name / "__init__.py").is_file():
        return folder / name
    return folder / f"{name}.py" if (folder / f"{name}.py").is_file() else None


def _installed(name: str) -> Path | None:
    spec = PathFinder.find_spec(name)
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def _read_sources(module: Path) -> dict[str, str]:
    sources, size = {}, 0
    for file in module.rglob("*.py") if module.is_dir() else [module]:
        if any(part.startswith(".") for part in file.relative_to(module.parent).parts):
            continue  # such as Jupyter's checkpoints
        size += file.stat().st_size
        if size > MAX_BYTES:
            raise InputError(
                f"{module}: more than the limit of {MAX_BYTES >> 20} MiB of code. Name a smaller part."
            )
        try:
            with tokenize.open(file) as text:
                sources[file.relative_to(module.parent).as_posix()] = text.read()
        except (OSError, SyntaxError, UnicodeError) as error:
            raise InputError(f"{file}: cannot be read as Python source: {error}.") from None
    return sources


def _imported(sources: dict[str, str], folder: Path) -> set[str]:
    return {
        name.partition(".")[0] for file, text in sources.items() for name in _imports(folder / file, text)
    }


def _imports(file: Path, text: str) -> Iterator[str]:
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}: SyntaxError: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
