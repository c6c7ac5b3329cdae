"""A user's plug-in as source text and declared files: stored, sent to workers, and told from its edits."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from pydantic import Field

from drsweep.digest import code_digest, digest
from drsweep.store.base import Store, StoreError
from drsweep.store.keys import data_key, plugin_key
from drsweep.store.records import Record

FOLDER = "plugins"


class Plugin(Record):
    """A module or package, with all the user's own code that it imports."""

    module: str
    files: dict[str, str]
    """Source text, by the path that it would have if all the modules lay in one folder."""
    data: dict[str, str] = Field(default_factory=dict)
    """The checksums of the files that its code declares. They count in every run that uses it."""
    option_data: dict[str, str] = Field(default_factory=dict)
    """The checksums of the files that options name. Each counts only in the runs that name it."""
    by_text: bool = True
    """Whether version 0.1.0 stored it, and so named it after its exact text."""
    _source: Store | None = None

    @property
    def code(self) -> dict[str, str]:
        """A digest for each file that comments, docstrings and formatting do not change."""
        return {name: code_digest(text) for name, text in self.files.items()}

    @property
    def version(self) -> str:
        """What the ids of runs hold of it."""
        return digest([self.module, self.files] if self.by_text else [self.module, self.code, self.data])

    @property
    def digest(self) -> str:
        """Its name in a store."""
        return digest([self.version, self.option_data]) if self.option_data else self.version

    @property
    def entry(self) -> str:
        """The name of its file or folder."""
        return f"{self.module}.py" if f"{self.module}.py" in self.files else self.module

    @property
    def key(self) -> str:
        return plugin_key(self.digest)

    def with_data_in(self, store: Store) -> Self:
        self._source = store
        return self

    def read_data(self, checksum: str) -> bytes:
        assert self._source is not None
        content = _intact_data(self._source, checksum)
        if content is None:
            raise StoreError(
                f"{self._source}/{data_key(checksum)}, a file that {self.entry} declares, is missing or "
                "damaged. The next launch or export writes it again."
            )
        return content

    def stored_files(self) -> Iterator[tuple[str, bytes]]:
        """Its declared files and its record, by their keys. A folder that holds these can be read from."""
        for checksum in self._checksums:
            yield data_key(checksum), self.read_data(checksum)
        yield self.key, self.model_dump_json().encode()

    def save(self, store: Store) -> None:
        """Write what is missing or damaged. New comments replace old ones, so tracebacks match the file."""
        for checksum in self._checksums:
            if _intact_data(store, checksum) is None:
                store.write(data_key(checksum), self.read_data(checksum))
        stored = find_plugin(store, self.digest)
        if stored is None or stored.files != self.files:
            self.write(store, self.key)

    @property
    def _checksums(self) -> list[str]:
        return sorted({*self.data.values(), *self.option_data.values()})


def read_plugin(store: Store, plugin_digest: str) -> Plugin:
    plugin = find_plugin(store, plugin_digest)
    if plugin is None:
        raise StoreError(
            f"{store}/{plugin_key(plugin_digest)} is missing or damaged. Launch the sweep to restore it."
        )
    return plugin


def find_plugin(store: Store, plugin_digest: str) -> Plugin | None:
    """The stored plug-in, or None if it is missing or is not what its name says."""
    plugin = Plugin.find(store, plugin_key(plugin_digest))
    with suppress(SyntaxError):
        if plugin and plugin.digest == plugin_digest:
            return plugin.with_data_in(store)
    return None


def stored_plugin_digests(store: Store) -> list[str]:
    return [name.removesuffix(".json") for name in store.children(FOLDER) if name.endswith(".json")]


def _intact_data(store: Store, checksum: str) -> bytes | None:
    if not store.exists(data_key(checksum)):
        return None
    content = store.read(data_key(checksum))
    return content if hashlib.sha256(content).hexdigest() == checksum else None
