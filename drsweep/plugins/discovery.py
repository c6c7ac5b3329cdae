"""Finding all that a sweep's plug-ins import and declare, by running them once where they lie."""

import hashlib
import importlib
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType

from drsweep.errors import InputError, located
from drsweep.files import expanded
from drsweep.options import Component, kind_of, registered_components
from drsweep.plugins.loading import (
    PLUGINS,
    code_key,
    forget,
    import_all,
    option_key,
    owner_of,
    texts_in,
    undeclared,
)
from drsweep.plugins.modules import UserModule, is_library, plugin_of, read_modules
from drsweep.plugins.source import module_of, source_of, top_level
from drsweep.plugins.watch import WATCH
from drsweep.store import Store, open_store
from drsweep.store.keys import data_key

MAX_DATA_BYTES = 2 * 2**30


class Discovery:
    """A launch's first look at its plug-ins: they are imported, then tried, then copied for good.

    The originals run, and not a copy, so that paths which start from `__file__` lead where the user means.
    """

    current: "Discovery | None" = None

    def __init__(self, paths: Sequence[Path], sweep_folder: Path) -> None:
        self._paths, self._sweep_folder = paths, sweep_folder
        self._modules = read_modules(paths)
        self.plugins = [plugin_of(path.stem, self._modules) for path in paths]
        """At first as their source shows them. `finish` completes this list in place."""
        _check_nothing_is_patched(self._modules)
        self._files = {
            str(path.resolve()) for module in self._modules.values() for path in module.paths.values()
        }
        self._ran: dict[Path, tuple[str, str]] = {}  # to the module that ran it, and the place
        self._data: dict[str, dict[str, str]] = defaultdict(dict)  # by module
        self._option_data: dict[str, dict[str, str]] = defaultdict(dict)
        self._option_files: dict[str, Path] = {}
        self._declared: set[Path] = set()
        self._refusal: InputError | None = None
        PLUGINS.activate([])
        self._hidden, self._path_before = _take_user_modules(), list(sys.path)
        self._earlier = [each for each in registered_components() if owner_of(each, self._hidden)]
        for component in self._earlier:
            del component.registry[component.name]
        forget(self._modules)
        self._declare_before, PLUGINS.declare = PLUGINS.declare, self._declare
        self._bytecode_before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path[:0] = dict.fromkeys(str(path.parent) for path in paths if not is_library(path))
        importlib.invalidate_caches()
        Discovery.current = self
        WATCH.tell(self)
        import_all((path.stem for path in paths), self.place)
        self._check_kinds()

    @staticmethod
    @contextmanager
    def ending() -> Iterator[None]:
        """Around the reading of a sweep: if that fails halfway, the process is left as it was found."""
        try:
            yield
        finally:
            if Discovery.current:
                Discovery.current.end()

    def end(self) -> None:
        """Remove the originals, and bring back the user's modules that were imported before."""
        Discovery.current = None
        WATCH.tell(None)
        PLUGINS.declare, sys.dont_write_bytecode = self._declare_before, self._bytecode_before
        sys.path[:] = self._path_before
        forget({*self._modules, *_take_user_modules()})
        sys.modules.update(self._hidden)
        for component in self._earlier:
            component.registry[component.name] = component
        if self._refusal:  # even if the plug-in caught it
            raise self._refusal from None

    def owns(self, component: Component) -> bool:
        return owner_of(type(component), self._modules) is not None

    def place(self, filename: str, line: int | None) -> str | None:
        return f"{filename}:{line}" if self.is_plugin_code(filename) else None

    def declare_options(self, component: Component, folder: Path | None = None) -> None:
        """Take in the files that its options name, as it may read them only once training is under way."""
        owner = top_level(type(component).registered_by[0])
        texts = (text for module in self._modules.values() for text in module.files.values())
        if not any("data_file" in text for text in texts):
            return
        for text in texts_in(component):
            places = (each / expanded(text) for each in (folder or self._sweep_folder, self._paths[0].parent))
            if len(text) < 256 and (file := next(filter(Path.is_file, places), None)):
                if option_key(text) not in self._option_data[owner]:
                    self._option_data[owner][option_key(text)] = self._keep(file)
                self._option_files[text] = file.resolve()

    def finish(self) -> None:
        """Fill `plugins` with those that are listed or that register something, and activate their copies."""
        ran = [name for name in list(sys.modules) if "." not in name and _is_user_module(name)]
        modules = read_modules(self._paths, [Path(entry) for entry in sys.path], also=ran)
        _check_nothing_is_patched(modules)
        module_at = {path.resolve(): name for name in modules for path in modules[name].paths.values()}
        imports: dict[str, set[str]] = defaultdict(set)
        for path, (importer, place) in self._ran.items():
            if path not in module_at:
                raise InputError(f"{place}: {undeclared(path)}")
            imports[importer].add(module_at[path])
        for name, module in modules.items():
            self._declare_literals(name, module)
            if any(source_of(text).imports_by_name() for text in module.files.values()):
                # Python runs a module once, so only the first to import it is heard.
                imports[name] |= {each for found in imports.values() for each in found} - self._listed
        owners = {owner_of(component, modules) for component in registered_components()}
        self.plugins.clear()
        for name in sorted(self._listed | set(filter(None, owners))):
            plugin = plugin_of(name, modules, imports)
            parts = set(map(module_of, plugin.files))
            data = {key: checksum for part in sorted(parts) for key, checksum in self._data[part].items()}
            named = {key: each for part in sorted(parts) for key, each in self._option_data[part].items()}
            plugin = plugin.model_copy(update={"data": data, "option_data": named})
            self.plugins.append(plugin.with_data_in(_kept_files()[0]))
        self.end()
        PLUGINS.activate(self.plugins, {name: module.folder for name, module in modules.items()})
        PLUGINS.option_files = self._option_files

    def is_plugin_code(self, filename: str) -> bool:
        return _resolved(filename) in self._files

    def on_read(self, path: Path, caller: FrameType) -> None:
        if path not in self._declared and str(path) not in self._files:
            raise self._refuse(caller, undeclared(path))

    def on_run(self, path: Path, caller: FrameType) -> None:
        if path not in self._declared:
            self._ran[path] = (_module_of(caller), f"{caller.f_code.co_filename}:{caller.f_lineno}")
            self._files.add(str(path))

    @property
    def _listed(self) -> set[str]:
        return {path.stem for path in self._paths}

    def _declare(self, text: str, caller: FrameType) -> Path:
        file = self._option_files.get(text)
        if file is None:
            try:
                file = self._declare_in_code(_module_of(caller), Path(caller.f_code.co_filename), text)
            except InputError as error:
                raise self._refuse(caller, str(error)) from None
        # A copy, so that reading the original without `data_file` is refused here as on a worker.
        copy = Path(_kept_files()[0].url, "read", self._keep(file), file.name)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.hardlink_to(Path(_kept_files()[0].url, data_key(copy.parent.name)))
        self._declared.add(copy)
        return copy

    def _declare_literals(self, name: str, module: UserModule) -> None:
        """Declare the files of `data_file` calls that were not reached, where those files exist."""
        for file, path in module.paths.items():
            for text in source_of(module.files[file]).texts_passed_to("data_file"):
                if (path.parent / expanded(text)).is_file():
                    with located(path):
                        self._declare_in_code(name, path, text)

    def _declare_in_code(self, module: str, source: Path, text: str) -> Path:
        file = source.parent / expanded(text)
        checksum = self._keep(file)
        if self._data[module].setdefault(code_key(module, text), checksum) != checksum:
            raise InputError(f"two different files are declared as {file.name}. Rename one.")
        return file

    def _keep(self, file: Path) -> str:
        """Copy the file as it is now, so that a later edit changes nothing, and return its checksum."""
        with WATCH.paused():
            try:
                if file.stat().st_size > MAX_DATA_BYTES:
                    raise InputError(f"{file} is above the limit of {MAX_DATA_BYTES >> 30} GiB for one file.")
                content = file.read_bytes()
            except OSError as error:
                raise InputError(f"data_file: {file}: {error.strerror}. Name one file that exists.") from None
            checksum, store = hashlib.sha256(content).hexdigest(), _kept_files()[0]
            if not store.exists(data_key(checksum)):
                store.write(data_key(checksum), content)
        return checksum

    def _refuse(self, caller: FrameType, problem: str) -> InputError:
        self._refusal = self._refusal or InputError(
            f"{caller.f_code.co_filename}:{caller.f_lineno}: {problem}"
        )
        return self._refusal

    def _check_kinds(self) -> None:
        for component in registered_components():
            kind = next(base for base in component.__mro__ if "registry" in vars(base))
            owner = owner_of(component, self._modules)
            if owner and kind.__module__.startswith("drsweep.search."):
                raise InputError(
                    f'{owner} registers the {kind_of(component)} "{component.name}", whose code would not '
                    "count in the id of a revision. A plug-in can supply what goes under `base`, such as a "
                    "model or a loss, and a hub's sources and recipe steps."
                )


@cache
def _kept_files() -> tuple[Store, tempfile.TemporaryDirectory[str]]:
    """Holds declared files until a launch stores them. The folder lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="drsweep-declared-")
    return open_store(folder.name), folder


@cache
def _resolved(filename: str) -> str:
    """Resolve a frame's file name, which keeps a spelling such as `folder/../lib`."""
    return str(Path(filename).resolve())


def _module_of(frame: FrameType) -> str:
    return top_level(frame.f_globals.get("__name__", ""))


def _is_user_module(name: str) -> bool:
    if name.startswith("__") or name in sys.stdlib_module_names:
        return False
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    places = [attributes["__file__"]] if attributes.get("__file__") else attributes.get("__path__", [])
    return bool(places) and not any(is_library(Path(_resolved(place))) for place in places)


def _take_user_modules() -> dict[str, ModuleType]:
    """Remove the user's own modules from `sys.modules`, and return them."""
    own = {name for name in list(sys.modules) if "." not in name and _is_user_module(name)}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if top_level(name) in own}


def _check_nothing_is_patched(modules: dict[str, UserModule]) -> None:
    """Refuse code that patches a library, which would reach other plug-ins' runs and later launches."""
    from_outside = ("torch", "timm", "torchvision", "numpy", "drsweep")
    for module in modules.values():
        for file, text in module.files.items():
            for line, target in source_of(text).patches():
                if top_level(target) in from_outside and not target.startswith("torch.backends."):
                    raise InputError(
                        f"{module.paths[file]}:{line}: it changes {target}, which would also change runs "
                        "that do not use this plug-in. Derive a class, or change one instance in `build`."
                    )
