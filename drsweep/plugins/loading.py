"""Running plug-ins from a copy of their source, so that an edit changes nothing in a running sweep."""

import dataclasses
import importlib
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.options import Component, components_in, kind_of, registered_components
from drsweep.plugins.modules import is_library
from drsweep.plugins.source import module_of, source_of, top_level
from drsweep.plugins.watch import WATCH
from drsweep.redact import config_without_paths
from drsweep.store.plugins import Plugin


class Plugins:
    """The plug-ins that this process has imported. One set at a time, as they share the registries."""

    def __init__(self) -> None:
        self._active: dict[str, Plugin] = {}
        self._modules: set[str] = set()
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._folder = Path()
        self._origins: Mapping[str, Path] = {}
        self._added_to_path: list[str] = []
        self._in_every_run: list[Plugin] = []
        self.option_files: Mapping[str, Path] = {}
        """The files that options name, by the options' texts, as the launch found them."""
        self.declare: Callable[[str, FrameType], Path] = self._declared_file
        """Answers `data_file`. A launch puts its own here while it finds out what is declared."""

    def activate(self, plugins: Iterable[Plugin], origins: Mapping[str, Path] | None = None) -> None:
        """Import these and no others. `origins` gives the folder that each module came from, for messages."""
        wanted = {plugin.module: plugin for plugin in plugins}
        self._origins, self.option_files = origins or {}, {}
        self._unload()
        try:
            self._load(wanted)
        except BaseException:
            self._unload()
            raise

    def provide(self, plugins: Iterable[Plugin]) -> None:
        """Like `activate`, but leaves alone a set that has them among others that cannot affect them."""
        needed = list(plugins)
        texts = {plugin.digest: plugin.files for plugin in self._active.values()}
        if not all(texts.get(plugin.digest) == plugin.files for plugin in needed) or not {
            plugin.digest for plugin in self._in_every_run
        } <= {plugin.digest for plugin in needed}:
            self.activate(needed)

    def used_by(self, config: object) -> tuple[Plugin, ...]:
        """Those that register a component anywhere in the config, and those that may affect any run."""
        modules = {plugin.module for plugin in self._in_every_run}
        for component in components_in(config):
            if owner := owner_of(type(component), self._active):
                modules.add(owner)
            elif _is_the_users(type(component)):
                raise InputError(
                    f'{kind_of(component)} "{component.name}" is registered by {type(component).__module__}, '
                    "whose code would not count in the run's id. List its file under `plugins:`."
                )
        return tuple(self._active[module] for module in sorted(modules))

    def identity(self, config: object) -> list[str] | None:
        """What a run's id needs besides its components' versions, or None if that is nothing."""
        named = {key: checksum for each in self.used_by(config) for key, checksum in each.option_data.items()}
        keys = [option_key(text) for component in components_in(config) for text in texts_in(component)]
        parts = [plugin.version for plugin in self._in_every_run]
        return parts + [named[key] for key in keys if key in named] or None

    def option_naming(self, file: Path) -> str | None:
        """The option's text, if a plug-in's option names this file, which then travels with the plug-in."""
        return next((text for text, path in self.option_files.items() if path == file.resolve()), None)

    def named(self, module: str) -> Plugin | None:
        return self._active.get(module)

    def defined_in(self, plugin: Plugin) -> list[str]:
        owned = [each for each in registered_components() if owner_of(each, self._active) == plugin.module]
        return [f'{kind_of(each)} "{each.name}"' for each in owned]

    def counts_in_every_run(self, plugin: Plugin) -> bool:
        return any(plugin.module == each.module for each in self._in_every_run)

    def set_version(self, module: str, version: str) -> None:
        """Give a plug-in's components this version, joined to those of the built-in ones they derive from."""
        for component in registered_components():
            if owner_of(component, self._active) == module:
                bases = [
                    base for base in component.__mro__ if top_level(base.__module__) not in self._modules
                ]
                raised = [vars(base)["version"] for base in bases if vars(base).get("version", 1) != 1]
                component.version = digest([version, *raised]) if raised else version

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        """As the first of Python's finders, this serves the copy whatever a plug-in does to `sys.path`."""
        if name not in self._modules:
            return None
        spec = PathFinder.find_spec(name, [str(self._folder)])
        if spec and spec.origin is None:  # a namespace package would take in the originals too
            spec.submodule_search_locations = [str(self._folder / name)]
        return spec

    def is_plugin_code(self, filename: str) -> bool:
        return filename.startswith(f"{self._folder}{os.sep}")

    def on_read(self, path: Path, caller: FrameType) -> None:
        if not path.is_relative_to(self._folder) and not self._is_from_0_1_0:
            raise InputError(f"{self._place(caller.f_code.co_filename, caller.f_lineno)}: {undeclared(path)}")

    def on_run(self, path: Path, caller: FrameType) -> None:
        if not path.is_relative_to(self._folder) and not self._is_from_0_1_0:
            raise InputError(
                f"{self._place(caller.f_code.co_filename, caller.f_lineno)}: it runs {path}, which the "
                "launch did not see, so it is not in the run's id. Import it at the top of the plug-in."
            )

    @property
    def _is_from_0_1_0(self) -> bool:
        """Whether an active plug-in is from 0.1.0, which could declare no file and so may read any."""
        return any(plugin.by_text for plugin in self._active.values())

    def _declared_file(self, text: str, caller: FrameType) -> Path:
        if not self.is_plugin_code(caller.f_code.co_filename):  # the user's own import, as in a notebook
            return Path(caller.f_code.co_filename).parent / Path(text).expanduser()
        in_code = code_key(top_level(caller.f_globals["__name__"]), text)
        plugins = self._active.values()
        found = [(each, each.option_data.get(key)) for key in (option_key(text), text) for each in plugins]
        found += [(each, each.data.get(in_code)) for each in plugins]
        for plugin, checksum in found:
            if checksum:
                file = self._folder / ".declared" / checksum / re.sub(r"#\w{4}$", "", Path(text).name)
                if not file.exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with WATCH.paused():
                        file.write_bytes(plugin.read_data(checksum))
                return file
        raise InputError(
            f"{self._place(caller.f_code.co_filename, caller.f_lineno)}: the launch did not see {text} "
            f"declared, so it is not in the run's id. Call data_file({text!r}) at the top of the plug-in."
        )

    def _place(self, filename: str, line: int | None) -> str | None:
        if not self.is_plugin_code(filename):
            return None
        file = Path(filename).relative_to(self._folder)
        return f"{self._origins.get(module_of(file.as_posix()), Path()) / file}:{line}"

    def _load(self, wanted: dict[str, Plugin]) -> None:
        if not wanted:
            return
        self._copy = tempfile.TemporaryDirectory(prefix="drsweep-plugins-")
        self._folder = Path(self._copy.name).resolve()
        files = {name: text for plugin in wanted.values() for name, text in plugin.files.items()}
        for name, text in files.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(text, encoding="utf-8")
        self._active, self._modules = wanted, set(map(module_of, files))
        forget(self._modules)  # a notebook may have imported an older copy
        sys.meta_path.insert(0, self)
        WATCH.tell(self)
        path_before = list(sys.path)
        try:
            import_all(wanted, self._place)
        finally:
            self._added_to_path = [entry for entry in sys.path if entry not in path_before]
        for plugin in wanted.values():
            self.set_version(plugin.module, plugin.version)
        owners = {owner_of(component, wanted) for component in registered_components()}
        counted = {file for plugin in wanted.values() if plugin.module in owners for file in plugin.files}
        self._in_every_run = [
            each for _, each in sorted(wanted.items()) if _may_affect_any_run(each, counted)
        ]

    def _unload(self) -> None:
        WATCH.tell(None)
        if self._copy is None:
            return
        forget(self._modules)
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        sys.path[:] = [entry for entry in sys.path if entry not in self._added_to_path]
        self._copy.cleanup()
        self._active, self._modules, self._copy, self._in_every_run = {}, set(), None, []


def data_file(path: str | os.PathLike[str]) -> Path:
    """Declare a file that a plug-in reads, and return the path to read it from.

    The file's content then counts in the id of each run that uses it, and a copy travels to the workers and
    with an export. A plug-in that reads any other file of yours is refused.

    Args:
        path: The file, relative to the source file that makes this call. Where it is the value of an
            option, it is relative to the sweep file.

    Example:
        WIDTH = int(data_file("width.txt").read_text())

        def build(self, task):
            prior = numpy.load(data_file(self.prior))
    """
    return PLUGINS.declare(os.fspath(path), sys._getframe(1))


def undeclared(path: Path) -> str:
    return (
        f"it reads {path}, which would not count in the run's id or reach the workers. Declare it: import "
        f"data_file from drsweep.plugin, and read data_file({path.name!r}), with the path from this file."
    )


def code_key(module: str, text: str) -> str:
    """The name of a file that a module declares. It does not depend on where the folder lies."""
    return f"{module}:/{Path(text).name}" if Path(text).is_absolute() else f"{module}:{Path(text).as_posix()}"


def option_key(text: str) -> str:
    """The name of a file that an option names: the option's text as an export has it, which is no path."""
    return str(config_without_paths(text))


def texts_in(value: object) -> Iterator[str]:
    """The texts among options, at any depth, but for those that drsweep's own classes declare and read."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif dataclasses.is_dataclass(value):
        built_in = [base for base in type(value).__mro__ if top_level(base.__module__) == "drsweep"]
        for field in dataclasses.fields(value):
            if not any(field.name in getattr(base, "__dataclass_fields__", ()) for base in built_in):
                yield from texts_in(getattr(value, field.name))


def import_all(modules: Iterable[str], place: Callable[[str, int | None], str | None]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{place_of(error, place) or module}: {type(error).__name__}: {error}"
            ) from error


def place_of(error: BaseException, place: Callable[[str, int | None], str | None]) -> str | None:
    """The user's own file and line that an error last passed through."""
    places = [place(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next(filter(None, reversed(places)), None)


def owner_of(component: type[Component], modules: Collection[str]) -> str | None:
    """The module among these whose import registers the component. A library's component has none."""
    if not _is_the_users(component) and top_level(component.registered_by[0]) not in modules:
        return None
    return next((module for module in component.registered_by if module in modules), None)


def forget(modules: Collection[str]) -> None:
    """Remove these top-level modules, and the components that they have registered, of whatever kind."""
    for name in [name for name in sys.modules if top_level(name) in modules]:
        del sys.modules[name]
    for component in registered_components():
        if top_level(component.registered_by[0]) in modules:
            del component.registry[component.name]


def _is_the_users(component: type[Component]) -> bool:
    if top_level(component.registered_by[0]) == "drsweep":
        return False
    file = getattr(sys.modules.get(component.registered_by[0]), "__file__", None)
    return file is None or not is_library(Path(file).resolve())


def _may_affect_any_run(plugin: Plugin, counted: set[str]) -> bool:
    """Whether a plug-in changes the process, or has code that can only serve as a side effect."""
    sources = {file: source_of(text) for file, text in plugin.files.items()}
    return (
        counted.isdisjoint(sources)
        or any(file not in counted and not source.only_imports() for file, source in sources.items())
        or any(source.changes_the_process() for source in sources.values())
    )


PLUGINS = Plugins()
