"""Finding and reading the user's own code, without running it."""

import site
import sys
import sysconfig
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.plugins.source import source_of
from drsweep.store.plugins import Plugin

MAX_BYTES = 5 * 2**20
_ALWAYS_LIBRARIES = ("drsweep", "numpy", "timm", "torch", "torchvision")
"""drsweep itself runs on these, so it cannot load a copy of them, even where they are checkouts."""


@dataclass(frozen=True)
class UserModule:
    """A top-level module or package of the user's. Its files are named as if it lay in the working folder."""

    files: dict[str, str]
    paths: dict[str, Path]

    @property
    def folder(self) -> Path:
        """Where it lies."""
        return next((path.parents[file.count("/")] for file, path in self.paths.items()), Path())

    @property
    def imports(self) -> set[str]:
        return {name for text in self.files.values() for name in source_of(text).imports}


def locate_plugin(reference: str, relative_to: Path) -> Path:
    """A `.py` file, a package's folder, or the name of an installed package."""
    path = relative_to / expanded(reference)
    if not path.exists() and reference.isidentifier():
        path = next(iter(_places(_find(reference, [relative_to]))), path)
    if not (path.is_file() and path.suffix == ".py") and not (path / "__init__.py").is_file():
        raise InputError(f"there is no Python file, or package with an __init__.py, at {path}.")
    if not path.stem.isidentifier():
        raise InputError(f"{path}: Python cannot import that name. Use letters, digits and _ alone.")
    path = path.resolve()
    installed = PathFinder.find_spec(path.stem, site.getsitepackages())
    if path.stem in (*sys.stdlib_module_names, *_ALWAYS_LIBRARIES) or (installed and not is_library(path)):
        raise InputError(f'a plug-in named "{path.stem}" would hide the library of that name. Rename it.')
    return path


def is_library(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        map(path.is_relative_to, _library_folders())
    )


def user_places(name: str, folders: Sequence[Path] = ()) -> list[Path]:
    """The file or folders that `import name` would run, if they are the user's. `folders` come first."""
    if name in sys.stdlib_module_names or name in _ALWAYS_LIBRARIES:
        return []
    places = _places(_find(name, folders))
    return [] if any(map(is_library, places)) else places


def read_modules(
    paths: Sequence[Path], folders: Sequence[Path] = (), also: Iterable[str] = ()
) -> dict[str, UserModule]:
    """The modules at `paths`, with those of the user's that `also` names or that any of these import."""
    modules: dict[str, UserModule] = {}
    for path in paths:
        module = _read_module(path.stem, [path])
        if modules.setdefault(path.stem, module).files != module.files:
            raise InputError(f'two different modules are named "{path.stem}". Rename one.')
    beside = list(dict.fromkeys(path.parent for path in paths if not is_library(path)))
    waiting = [*also, *(name for module in modules.values() for name in module.imports)]
    seen = set(modules)
    for name in waiting:
        if name not in seen and (places := user_places(name, [*folders, *beside])):
            modules[name] = _read_module(name, places)
            waiting += modules[name].imports
            _check_is_unambiguous(name, modules[name], beside)
        seen.add(name)
    return modules


def plugin_of(
    name: str, modules: Mapping[str, UserModule], also: Mapping[str, set[str]] | None = None
) -> Plugin:
    """A module with all that it imports. `also` has the imports that showed only when the code ran."""
    reached = [name]
    for each in reached:
        imports = modules[each].imports | (also or {}).get(each, set())
        reached += sorted((imports & modules.keys()) - set(reached))
    files = {file: text for each in reached for file, text in modules[each].files.items()}
    return Plugin(module=name, files=files, by_text=False)


def _check_is_unambiguous(name: str, module: UserModule, folders: Sequence[Path]) -> None:
    for folder in folders if len(folders) > 1 else ():
        spec = PathFinder.find_spec(name, [str(folder)])
        if spec and spec.origin and _read_module(name, _places(spec)).files != module.files:
            raise InputError(f'two different modules are named "{name}". Rename one.')


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    packages = [place for name in _ALWAYS_LIBRARIES for place in _places(find_spec(name))]
    return [*(Path(folder).resolve() for folder in folders), *packages]


def _find(name: str, folders: Sequence[Path]) -> ModuleSpec | None:
    """Find a module's spec. Unlike `find_spec`, it ignores what is imported, perhaps an older copy."""
    spec = PathFinder.find_spec(name, [*map(str, folders), *sys.path])
    if spec and spec.origin is None:  # a namespace package, whose list of folders would follow sys.path
        portions = (Path(folder, name) for folder in [*map(str, folders), *sys.path])
        spec.submodule_search_locations = [str(portion) for portion in portions if portion.is_dir()]
    others = (finder for finder in sys.meta_path if finder is not PathFinder)  # as for editable installs
    return spec or next(filter(None, (finder.find_spec(name, None) for finder in others)), None)


def _places(spec: ModuleSpec | None) -> list[Path]:
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return list(dict.fromkeys(Path(place).resolve() for place in places))


def _read_module(name: str, places: Sequence[Path]) -> UserModule:
    module, size = UserModule({}, {}), 0
    for place in places:
        if place.is_file() and place.suffix != ".py":
            raise InputError(f"{place}: only Python source can travel with a plug-in. Install this module.")
        for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
            file = f"{name}/{path.relative_to(place).as_posix()}" if place.is_dir() else f"{name}.py"
            if "/." in file or file in module.files:
                continue  # such as Jupyter's checkpoints
            module.files[file], module.paths[file] = _read_source(path, MAX_BYTES - size, place), path
            size += len(module.files[file])
    return module


def _read_source(path: Path, room: int, module: Path) -> str:
    try:
        if path.stat().st_size > room:
            raise InputError(
                f"{module}: more than the limit of {MAX_BYTES >> 20} MiB of code. "
                "Name a smaller part, or install it as a library."
            )
        with tokenize.open(path) as opened:
            text = opened.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"{path}: cannot be read as Python source: {error}.") from None
    try:
        source_of(text)
    except (SyntaxError, ValueError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise InputError(f"{path}:{line}: SyntaxError: {problem}.") from None
    return text
