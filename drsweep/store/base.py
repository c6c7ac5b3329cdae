"""What drsweep asks of a place that holds files."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from drsweep.errors import DrsweepError, InputError

T = TypeVar("T")

PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""What a sweep, a hub or a source may be called, as its name becomes part of a key."""


class StoreError(DrsweepError):
    """The store could not be reached, or lacks something that it should hold."""


class MissingKey(StoreError):
    pass


class Damaged(StoreError):
    """A file is there, but is not what was written."""


class ListedFile(NamedTuple):
    key: str
    size: int
    stamp: str
    """Changes when the content does, so that a file need not be read to see that it has not."""


class Store(ABC):
    """Bytes under keys such as `runs/3fa2/run.json`. Readers never see half of a write.

    A store pickles as its address alone, so it can be sent to workers and holds no credentials.
    """

    url: str

    @abstractmethod
    def read(self, key: str) -> bytes:
        """Return the file's content. Raises MissingKey if there is none."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Create or replace."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is absent. Of all who race for a key, exactly one gets True."""

    @abstractmethod
    def read_range(self, key: str, start: int, length: int) -> bytes:
        """Up to `length` bytes from `start`, which must lie inside the file."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """The file's length in bytes, or None if there is no such file."""

    def exists(self, key: str) -> bool:
        return self.size(key) is not None

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the file. A key that is already gone is no error."""

    @abstractmethod
    def entries(self, folder: str = "") -> list[ListedFile]:
        """Everything below a folder, at any depth, sorted by key."""

    @abstractmethod
    def children(self, folder: str = "") -> list[str]:
        """The names of the files and folders directly in a folder, sorted."""

    def delete_many(self, keys: Sequence[str]) -> None:
        """Delete the keys in any order, with the folders that this leaves empty."""
        self.map(self.delete, keys)

    def unfinished_writes(self, folder: str) -> list[ListedFile]:
        """The files below a folder that are being written, or that a killed writer has left."""
        return []

    def is_linked(self, key: str) -> bool:
        """Whether the file lies elsewhere, behind a symbolic link, where another store may use it too."""
        return False

    def read_many(self, keys: Iterable[str]) -> list[bytes]:
        return self.map(self.read, keys)

    def map(self, request: Callable[[str], T], keys: Iterable[str]) -> list[T]:
        """Makes a request for each key, several at once where that saves waiting."""
        return [request(key) for key in keys]

    @contextmanager
    def probe(self) -> Iterator[str]:
        """A key that exists only inside the block, by which others can prove that they see this store."""
        key = f"probe-{uuid.uuid4().hex}"
        self.write(key, b"")
        try:
            yield key
        finally:
            self.delete(key)

    def check_writable(self) -> None:
        """Raise InputError unless the store can be written and listed, and keeps the promise of `create`."""
        key = f"probe-{uuid.uuid4().hex}"
        try:
            is_exclusive = self.create(key, b"first")
            try:
                is_exclusive &= not self.create(key, b"second") and self.read(key) == b"first"
                self.children(key)
            finally:
                self.delete(key)
        except StoreError as error:
            raise InputError(f"The store cannot be written: {error} Choose another with --store.") from None
        if not is_exclusive:
            raise InputError(
                f"The store {self} ignores conditional writes (If-None-Match), so two launches could "
                "overwrite each other's records. Upgrade its server, or choose another with --store."
            )

    def __str__(self) -> str:
        return self.url
