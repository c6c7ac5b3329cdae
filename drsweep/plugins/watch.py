"""Noticing when a plug-in's code reads or runs a file of the user's, through Python's audit events."""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from drsweep.files import expanded
from drsweep.plugins.modules import is_library

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/usr/local/cuda", "/var/cache")
_CACHES = ("DRSWEEP_CACHE", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR")
_SETTINGS = ("TORCHINDUCTOR_CACHE_DIR", "MPLCONFIGDIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_IN_HOME = (".cache", ".config", ".netrc", ".triton", ".matplotlib", "Library/Caches")
_NATIVE_READERS = (
    ("safetensors", "safe_open"),
    ("safetensors.torch", "safe_open"),
    ("safetensors.numpy", "safe_open"),
    ("cv2", "imread"),
    ("pyarrow.parquet", "read_table"),
    ("pyarrow.csv", "read_csv"),
    ("pyarrow.feather", "read_table"),
    ("torch", "from_file"),
    ("torch.jit", "load"),
)
"""These open files outside Python, which raises no audit event."""


class Listener(Protocol):
    def is_plugin_code(self, filename: str) -> bool: ...

    def on_read(self, path: Path, caller: FrameType) -> None: ...

    def on_run(self, path: Path, caller: FrameType) -> None: ...


class Watch:
    """Tells a listener of each user's file that is read or run while a plug-in's code is on the stack."""

    def __init__(self) -> None:
        self._listener: Listener | None = None
        self._temporary: set[Path] = set()

    def tell(self, listener: Listener | None) -> None:
        if listener:
            _install_once()
        self._listener, self._temporary = listener, set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        listener, self._listener = self._listener, None
        try:
            yield
        finally:
            self._listener = listener

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (listener := self._listener) is None or event not in ("open", "exec", "tempfile.mkdtemp"):
            return
        name = getattr(arguments[0], "co_filename", None) if event == "exec" else arguments[0]
        if not isinstance(name, str | bytes | os.PathLike):
            return
        for caller, _ in traceback.walk_stack(sys._getframe(1)):
            filename = caller.f_code.co_filename
            if listener.is_plugin_code(filename):
                break
            if event == "open" and filename.startswith("<frozen importlib"):
                return  # importing is heard as `exec`, and a library may read what it likes as it starts
        else:
            return
        if event == "open" and _is_reading_a_dataset(caller):
            return
        path = Path(os.fsdecode(name)).resolve()
        flags = arguments[2] if event == "open" else 0
        if event == "tempfile.mkdtemp" or flags & (os.O_TRUNC | os.O_EXCL):
            self._temporary.add(path)
        elif not flags & os.O_WRONLY and path.is_file() and self._is_the_users(path):
            (listener.on_run if event == "exec" else listener.on_read)(path, caller)

    def _is_the_users(self, path: Path) -> bool:
        folders = [
            *_SYSTEM,
            *(f"~/{name}" for name in _IN_HOME),
            *filter(None, map(os.environ.get, _CACHES + _SETTINGS)),
        ]
        return not (
            is_library(path)
            or not self._temporary.isdisjoint([path, *path.parents])
            or any(path.is_relative_to(expanded(folder).resolve()) for folder in folders)
            or str(path).startswith(str(Path(tempfile.gettempdir(), "torchinductor").resolve()))
        )


def _is_reading_a_dataset(frame: FrameType) -> bool:
    """Whether a plug-in runs as a source, whose labels and photos count in a hub by their content."""
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    caller = next((module for module in modules if module.startswith("drsweep.hub.")), None)
    return caller not in (None, "drsweep.hub.recipes")


@cache
def _install_once() -> None:
    """Install the audit hook. It cannot be removed, so a process without plug-ins never gets it."""
    for module, name in _NATIVE_READERS:
        setattr(import_module(module), name, _audited(getattr(import_module(module), name)))
    sys.addaudithook(WATCH.hear)


def _audited(reader: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(reader, updated=())
    def read(*arguments: Any, **keywords: Any) -> Any:
        named = (keywords[name] for name in ("filename", "f", "source", "input_file") if name in keywords)
        file = arguments[0] if arguments else next(named, None)
        WATCH.hear("open", (file, "r", os.O_RDONLY))
        return reader(*arguments, **keywords)

    return read


WATCH = Watch()
