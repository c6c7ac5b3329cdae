"""A labelled photo before it has been read, and a photo that is not in the hub."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from drsweep.store import ListedFile, Store
from drsweep.store.hubs import SplitName

SPLITS: tuple[SplitName, ...] = ("train", "val", "test")

Side = Literal["left", "right"]

MAX_FILE_BYTES = 2**30


class BadPhoto(Exception):
    """The photo cannot be used. The message is the reason that `audit` lists."""


class Origin(Protocol):
    """Where a photo's bytes come from. It is sent to workers."""

    @property
    def stamp(self) -> str:
        """Changes when the bytes do, and is known without reading them."""

    def read(self) -> bytes: ...


@dataclass(frozen=True, slots=True)
class StoredFile:
    store: Store
    entry: ListedFile

    @property
    def stamp(self) -> str:
        return f"{self.store}/{self.entry.key} {self.entry.size} {self.entry.stamp}"

    def read(self) -> bytes:
        if self.entry.size > MAX_FILE_BYTES:
            raise BadPhoto(f"too large: the file is above the limit of {MAX_FILE_BYTES // 2**30} GiB")
        return self.store.read(self.entry.key)


@dataclass(frozen=True, slots=True)
class Photo:
    id: str
    """`source/name`. It is unique across sources and does not say where the source lies."""
    label: int
    origin: Origin
    patient: str | None = None
    """`cohort/id`. The sources of one cohort give one person the same id."""
    official_split: SplitName | None = None
    """Its part in the source's own split, whether or not the hub keeps that split."""
    version_of: str | None = None
    """`cohort/name`, shared by the photos whose names show them to be augmented versions of one photo."""
    eye: Side | None = None
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The cells of the columns that the source's `attributes` names."""
    own_id: str = ""
    """The photo's name as the user's label file or folder has it."""
    own_patient: str = ""
    """The patient's id as the user wrote it."""

    @property
    def source(self) -> str:
        return source_of(self.id)


class Rejected(NamedTuple):
    id: str
    reason: str
    lost: bool = False
    """It has a grade and should have been usable. Too many of these stop a build."""


def source_of(photo_id: str) -> str:
    return photo_id.partition("/")[0]
