"""Running plug-ins from a copy of their source, so that an edit changes nothing in a running sweep."""

import importlib
import site
import sys
import tempfile
import traceback
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from drsweep.errors import InputError
from drsweep.options import Component
from drsweep.store.plugins import Plugin
from drsweep.training.config import Loss, Model, RunConfig


class Plugins:
    """The plug-ins that this process has imported. One set at a time, as they share the registries."""

    def __init__(self) -> None:
        self._active: dict[str, Plugin] = {}
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._origins: Mapping[str, Path] = {}

    def activate(self, plugins: Iterable[Plugin], origins: Mapping[str, Path] | None = None) -> None:
        """`origins` gives the folder that each module came from, for messages."""
        wanted = {plugin.module: plugin for plugin in plugins}
        self._origins = origins or {}
        if wanted == self._active:
            return
        self._unload()
        try:
            self._load(wanted)
        except BaseException:
            self._unload()
            raise

    def provide(self, plugins: Iterable[Plugin]) -> None:
        """Like `activate`, but leaves alone a set that has them among others."""
        needed = list(plugins)
        if not all(plugin in self._active.values() for plugin in needed):
            self.activate(needed)

    def used_by(self, config: RunConfig) -> tuple[Plugin, ...]:
        modules = {_top_module(type(component)) for component in (config.model, config.loss)}
        return tuple(self._active[module] for module in sorted(modules) if module in self._active)

    def owns(self, component: Component) -> bool:
        return _top_module(type(component)) in self._active

    def place_of(self, error: BaseException) -> str | None:
        """The user's own file and line that an error last passed through."""
        frames = traceback.extract_tb(error.__traceback__)
        places = [self.place(frame.filename, frame.lineno) for frame in frames]
        return next(filter(None, reversed(places)), None)

    def place(self, filename: str, line: int | None) -> str | None:
        if self._copy is None or not Path(filename).is_relative_to(self._copy.name):
            return None
        file = Path(filename).relative_to(self._copy.name)
        return f"{self._origins.get(Path(file.parts[0]).stem, Path()) / file}:{line}"

    def _load(self, wanted: dict[str, Plugin]) -> None:
        if not wanted:
            return
        self._copy = tempfile.TemporaryDirectory(prefix="drsweep-plugins-")
        for plugin in wanted.values():
            for name, text in plugin.files.items():
                file = Path(self._copy.name, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, encoding="utf-8")
        for module in wanted:
            self._make_room_for(module)
        self._active = wanted
        sys.path.insert(0, self._copy.name)
        for module in wanted:
            try:
                importlib.import_module(module)
            except Exception as error:
                raise InputError(
                    f"{self.place_of(error) or module}: {type(error).__name__}: {error}"
                ) from error
        for kind in (Model, Loss):
            for component in kind.registry.values():
                if owner := wanted.get(_top_module(component)):
                    component.version = owner.digest

    def _make_room_for(self, module: str) -> None:
        """A notebook may have imported the user's own file already. A library of that name must stay."""
        installed = PathFinder.find_spec(module, site.getsitepackages())
        origin = self._origins.get(module)
        if module in sys.stdlib_module_names or (installed and origin and origin.name != "site-packages"):
            raise InputError(f'a plug-in named "{module}" would hide the library of that name. Rename it.')
        _forget({module})

    def _unload(self) -> None:
        if self._copy is None:
            return
        _forget({Path(Path(file).parts[0]).stem for plugin in self._active.values() for file in plugin.files})
        if self._copy.name in sys.path:
            sys.path.remove(self._copy.name)
        self._copy.cleanup()
        self._active, self._copy = {}, None


def defined_in(plugin: Plugin) -> list[str]:
    components = [*Model.registry.values(), *Loss.registry.values()]
    return [f'{each.kind} "{each.name}"' for each in components if _top_module(each) == plugin.module]


def _forget(modules: set[str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
        del sys.modules[name]
    for registry in (Model.registry, Loss.registry):
        for name in [name for name, component in registry.items() if _top_module(component) in modules]:
            del registry[name]


def _top_module(component: type) -> str:
    return component.__module__.partition(".")[0]


PLUGINS = Plugins()
