"""Finding a dataset in a folder or under an S3 prefix, whatever its own folder is called."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from drsweep.errors import InputError
from drsweep.store import Entry, Store, StoreError, open_store

MAX_DEPTH = 4
_MAX_SUBFOLDERS = 200  # a folder with more holds photos or patients, not datasets
_FILE_NAME = re.compile(r"\.(jpe?g|png|tiff?|bmp|csv|txt|xlsx?|npz|json|parquet|zip(\.\d+)?)$", re.IGNORECASE)


class NotFound(Exception):
    """None of a dataset's files is there. The message says what was looked for, and where."""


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

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.store, self.key_of(name))

    def files(self) -> dict[str, Entry]:
        """Everything below it, by the path from here."""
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


class Places:
    """Where sources look: under --data, or at a path that the hub file gives."""

    def __init__(self, data: str | None, root: str = "") -> None:
        self._data, self._root = data, root
        self._trees: dict[str, list[Folder]] = {}

    def folder(self, path: str) -> Folder:
        for url in self._urls(path):
            if (folder := Folder(open_store(url))).names:
                return folder
        raise NotFound(f"no folder with files at {' or '.join(self._urls(path))}")

    def file(self, path: str) -> tuple[Folder, str]:
        """The folder that holds the file, and its name."""
        for url in self._urls(path):
            parent, _, name = url.rpartition("/")
            if (folder := Folder(open_store(parent or "/"))).has(name):
                return folder, name
        raise NotFound(f"no file at {' or '.join(self._urls(path))}")

    def search(self, dataset: str, path: str, what: str, is_it: Callable[[Folder], bool]) -> Folder:
        """The one folder, at `path` or else under --data, that `is_it` accepts. `what` describes it."""
        if not path and not self._data:
            raise NotFound("neither --data nor DRSWEEP_DATA names a folder to look in")
        top = self.folder(path) if path else Folder(open_store(str(self._data)))
        if str(top) not in self._trees:
            self._trees[str(top)] = _tree(top)
        found = [folder for folder in self._trees[str(top)] if is_it(folder)]
        found = [folder for folder in found if dataset in folder.key.lower()] or found
        if not found:
            raise NotFound(f"no {what} under {top}")
        if len(found) > 1:
            raise InputError(
                f"{dataset}: both {found[0]} and {found[1]} hold {what}. Choose one with the source's `path`."
            )
        return found[0]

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
