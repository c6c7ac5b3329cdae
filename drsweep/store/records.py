"""JSON records with a format version."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError

from drsweep.options import Config, Json
from drsweep.store.base import Damaged, MissingKey, Store, StoreError

FORMAT = 1
MENDED_BY_LAUNCH = "Launch the sweep again, which makes anew what it needs."

Scores = dict[str, float | None]
"""Metric name to value. None stands for a metric that is undefined on those photos."""


StoredConfig = Annotated[Config, GetPydanticSchema(lambda _, schema_of: schema_of(Json))]
"""A config is stored as it is, with whatever options its version of drsweep had."""


class Part(BaseModel):
    """A value inside a record, which has no format version of its own."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Part):
    format: Literal[1] = 1

    @classmethod
    def read(cls, store: Store, key: str) -> Self:
        """Read the record at a key. Raises MissingKey or Damaged."""
        return cls.decode(store.read(key), f"{store}/{key}")

    @classmethod
    def decode(cls, content: bytes, place: str) -> Self:
        """Parse a record's bytes. Raises Damaged, with `place` in its message."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            if any(problem["loc"] == ("format",) for problem in error.errors()):
                raise StoreError(
                    f"{place} has format {json.loads(content)['format']}, and this drsweep reads "
                    f"format {FORMAT}. Upgrade drsweep."
                ) from None
            raise Damaged(f"{place} is damaged. {MENDED_BY_LAUNCH}") from error

    @classmethod
    def find(cls, store: Store, key: str) -> Self | None:
        """The record, or None if it is missing or damaged."""
        try:
            return cls.read(store, key)
        except (MissingKey, Damaged):
            return None

    @classmethod
    def read_many(cls, store: Store, keys: Sequence[str]) -> list[Self]:
        return store.map(partial(cls.read, store), keys)

    @classmethod
    def find_many(cls, store: Store, keys: Sequence[str]) -> list[Self | None]:
        return store.map(partial(cls.find, store), keys)

    def write(self, store: Store, key: str) -> None:
        store.write(key, self.model_dump_json().encode())

    def create(self, store: Store, key: str) -> bool:
        """Writes the record unless a sound one is there, and says whether it did."""
        if store.create(key, self.model_dump_json().encode()):
            return True
        if self.find(store, key):
            return False
        self.write(store, key)
        return True


def now() -> datetime:
    return datetime.now(UTC)


def new_attempt() -> str:
    """The name of a folder that one process alone writes to. Later attempts sort later."""
    return f"{now():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
