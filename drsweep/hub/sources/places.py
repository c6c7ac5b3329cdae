"""Finding a dataset in a folder or under an S3 prefix, whatever its own folder is called."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from drsweep.errors import InputError
from drsweep.store import ListedFile, Store, StoreError, open_store
from drsweep.text import one_line

MAX_DEPTH = 4
_MAX_SUBFOLDERS = 200  # a folder with more holds photos or patients, not datasets
_FILE_NAME = re.compile(
    r"\.(jpe?g|png|tiff?|bmp|dcm|csv|txt|xlsx?|npz|json|parquet|zip(\.\d+)?)$", re.IGNORECASE
)
_UNPACK = {
    r"\.zip": "unzip {file} -d {folder}",
    r"\.(zip\.0*1|7z(\.0*1)?|rar)": "7z x {file} -o{folder}",
    r"\.(tar(\.(gz|bz2|xz))?|tgz)": "tar -xf {file} -C {folder}",
    r"\.(csv|txt)\.gz": "gunzip -k {file}",
}


class NotFound(Exception):
    """None of a dataset's files is there. The message says what was looked for, and where."""


class Incomplete(InputError):
    """A dataset's labels are there and its photos are not, or the reverse."""


@dataclass(frozen=True)
class Folder:
    store: Store
    key: str = ""

    @cached_property
    def names(self) -> dict[str, str]:
        """What is in it, by the name in lower case."""
        return {name.lower(): name for name in self.store.children(self.key) if not is_clutter(name)}

    def has(self, *names: str) -> bool:
        return all(name.lower() in self.names for name in names)

    def key_of(self, name: str) -> str:
        return f"{self.key}/{self.names.get(name.lower(), name)}".lstrip("/")

    def read(self, name: str) -> bytes:
        return self.store.read(self.key_of(name))

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.store, self.key_of(name))

    @property
    def parent(self) -> Self:
        """The folder above it. The top of a store is its own parent."""
        return type(self)(self.store, self.key.rpartition("/")[0])

    def files(self) -> dict[str, ListedFile]:
        """Return everything below it, by the path from here."""
        below = {entry.key[len(self.key) :].lstrip("/"): entry for entry in self.store.entries(self.key)}
        return {
            path.encode(errors="backslashreplace").decode(): entry  # a file's name need not be UTF-8
            for path, entry in below.items()
            if not any(map(is_clutter, path.split("/")))
        }

    def __str__(self) -> str:
        return f"{self.store}/{self.key}".rstrip("/")


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def unpack_command(folder: Folder, name: str) -> str:
    """Return the command that unpacks an archive, or its first volume, where it lies.

    Other files have none.
    """
    for suffix, command in _UNPACK.items():
        if re.search(suffix + "$", name, re.IGNORECASE):
            return command.format(file=shlex.quote(str(folder / name)), folder=shlex.quote(str(folder)))
    return ""


def packed_hint(*folders: Folder, about: Sequence[str] = ("",)) -> str:
    """Return a sentence on the folders' archives whose paths hold a word of `about`, if there are any."""
    commands = {
        name: command
        for folder in folders
        for name in folder.names.values()
        if any(word.lower() in f"{folder.key}/{name}".lower() for word in about)
        and (command := unpack_command(folder, name))
    }
    if not commands:
        return ""
    names = list(commands)[:4]
    state = "is still packed. Unpack it" if len(names) == 1 else "are still packed. Unpack them"
    return one_line(f"{' and '.join(names)} {state} with `{' && '.join(commands[name] for name in names)}`.")


@dataclass(frozen=True)
class Layout:
    """How a public dataset's folder is recognised."""

    name: str
    what: str
    """What `is_it` looks for, in words."""
    is_it: Callable[[Folder], bool]
    own: tuple[str, ...] = ()
    """Files and folders that only this dataset has. Any one of them shows that a part of it is here."""
    common: tuple[str, ...] = ()
    """Those that show it only at the source's `path`, or in a folder that is named after the dataset."""
    archives: tuple[str, ...] = ()
    """Words in the names of its downloads, besides its own name."""


def _not_found(what: str, hint: str) -> NotFound:
    return NotFound(f"{what}. {hint}".rstrip(". "))


class Places:
    """Where sources look: under --data, or at a path that the hub file gives."""

    def __init__(self, data: str | None, root: str = "") -> None:
        self._data, self._root = data, root
        self._trees: dict[str, list[Folder]] = {}

    def folder(self, path: str) -> Folder:
        for url in self._urls(path):
            if (folder := Folder(open_store(url))).names:
                return folder
        raise _not_found(f"no folder with files at {' or '.join(self._urls(path))}", self._packed(path))

    def file(self, path: str) -> tuple[Folder, str]:
        """Return the folder that holds the file, and its name."""
        for folder, name in self._parents(path):
            if folder.has(name):
                return folder, name
        raise _not_found(f"no file at {' or '.join(self._urls(path))}", self._packed(path))

    def tree(self, path: str) -> list[Folder]:
        """Return the folder at `path`, or else --data, and the folders below it."""
        if not path and not self._data:
            raise NotFound("neither --data nor DRSWEEP_DATA names a folder to look in")
        top = self.folder(path) if path else Folder(open_store(str(self._data)))
        if str(top) not in self._trees:
            self._trees[str(top)] = _tree(top)
        return self._trees[str(top)]

    def search(self, layout: Layout, path: str) -> Folder:
        """Return the one folder, at `path` or else under --data, that holds a public dataset."""
        tree = self.tree(path)
        found = [folder for folder in tree if layout.is_it(folder)]
        found = [folder for folder in found if layout.name in folder.key.lower()] or found
        if len(found) > 1:
            raise InputError(
                f"{layout.name}: both {found[0]} and {found[1]} hold {layout.what}. "
                "Choose one with the source's `path`."
            )
        if found:
            return found[0]
        names = (layout.name, *layout.archives)
        for folder in tree:
            is_named = path or any(name.lower() in folder.key.lower() for name in names)
            for present in filter(folder.has, (*layout.own, *(layout.common if is_named else ()))):
                raise Incomplete(
                    f"{layout.name}: {folder} has {present}, but there is no {layout.what}. "
                    + (
                        packed_hint(folder)
                        or "Put the labels and the photos together, as they were unpacked."
                    )
                )
        about = ("",) if path else (*names, *layout.own)
        raise _not_found(f"no {layout.what} under {tree[0]}", packed_hint(*tree, about=about))

    def _parents(self, path: str) -> list[tuple[Folder, str]]:
        parts = (url.rstrip("/").rpartition("/") for url in self._urls(path))
        return [(Folder(open_store(parent or "/")), name) for parent, _, name in parts if parent != "s3:/"]

    def _packed(self, path: str) -> str:
        hints = (packed_hint(folder, about=[name.partition(".")[0]]) for folder, name in self._parents(path))
        return next(filter(None, hints), "")

    def _urls(self, path: str) -> list[str]:
        if "://" in path or path.startswith(("/", "~")):
            return [path]
        bases = dict.fromkeys(base for base in (self._root or str(Path.cwd()), self._data) if base)
        return [f"{base.rstrip('/')}/{path}".removesuffix("/.") for base in bases]


def _tree(top: Folder) -> list[Folder]:
    found, level = [top], [top]
    for _ in range(MAX_DEPTH):
        level = [child for folder in level for child in _subfolders(folder)]
        found += level
    return found


def _subfolders(folder: Folder) -> list[Folder]:
    names = [name for name in folder.names.values() if not _FILE_NAME.search(name)]
    children = [folder / name for name in names] if len(names) <= _MAX_SUBFOLDERS else []
    return list(filter(_can_be_searched, children))


def _can_be_searched(folder: Folder) -> bool:
    try:
        return bool(folder.names)
    except StoreError:  # lost+found, or a colleague's folder
        return False
