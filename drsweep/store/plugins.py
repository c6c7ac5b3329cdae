"""A user's plug-in as source text, to be stored, sent to workers and told apart from its edits."""

from drsweep.digest import digest
from drsweep.store.base import Store
from drsweep.store.records import Record


class Plugin(Record):
    """A module or package, with those beside it that it imports."""

    module: str
    files: dict[str, str]
    """By their paths from the folder that holds the module."""

    @property
    def digest(self) -> str:
        return digest([self.module, self.files])

    @property
    def entry(self) -> str:
        """The name of its file or folder."""
        return f"{self.module}.py" if f"{self.module}.py" in self.files else self.module

    def save(self, store: Store) -> None:
        self.create(store, _key(self.digest))


def read_plugin(store: Store, plugin_digest: str) -> Plugin:
    return Plugin.read(store, _key(plugin_digest))


def _key(plugin_digest: str) -> str:
    return f"plugins/{plugin_digest}.json"
