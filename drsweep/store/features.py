"""The pieces of frozen features that a cluster's nodes pass to each other. Any of them may be deleted."""

from contextlib import suppress
from dataclasses import dataclass

from drsweep.store.base import MissingKey, Store
from drsweep.store.keys import features_key


@dataclass(frozen=True)
class StoreExchange:
    """The `Exchange` of one hub's features."""

    store: Store
    hub: str
    images: str
    """A digest of the hub's images, at the size that the features are of."""

    def find(self, name: str) -> bytes | None:
        with suppress(MissingKey):
            return self.store.read(self._key(f"{name}.piece"))
        return None

    def write(self, name: str, content: bytes) -> None:
        self.store.write(self._key(f"{name}.piece"), content)

    def claim(self, name: str, turn: int) -> bool:
        return self.store.create(self._key(f"{name}.claim{turn}"), b"")

    def _key(self, file: str) -> str:
        return features_key(self.hub, self.images, file)
