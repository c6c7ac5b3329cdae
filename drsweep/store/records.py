"""JSON records with a format version."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from drsweep.store.base import MissingKey, Store, StoreError

FORMAT = 1

Scores = dict[str, float | None]
"""Metric name to value. None stands for a metric that is undefined on those photos."""


class Part(BaseModel):
    """A piece of a record."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Part):
    format: Literal[1] = 1

    @classmethod
    def read(cls, store: Store, key: str) -> Self:
        return cls._decode(store, key, store.read(key))

    @classmethod
    def find(cls, store: Store, key: str) -> Self | None:
        try:
            return cls.read(store, key)
        except MissingKey:
            return None

    @classmethod
    def read_many(cls, store: Store, keys: Sequence[str]) -> list[Self]:
        contents = store.read_many(keys)
        return [cls._decode(store, key, content) for key, content in zip(keys, contents, strict=True)]

    def write(self, store: Store, key: str) -> None:
        store.write(key, self.model_dump_json().encode())

    def create(self, store: Store, key: str) -> bool:
        return store.create(key, self.model_dump_json().encode())

    @classmethod
    def _decode(cls, store: Store, key: str, content: bytes) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            if any(problem["loc"] == ("format",) for problem in error.errors()):
                raise StoreError(
                    f"{store}/{key} has format {json.loads(content)['format']}, and this drsweep reads "
                    f"format {FORMAT}. Upgrade drsweep."
                ) from None
            raise StoreError(f"{store}/{key} is damaged. Restore it from a backup, or delete it.") from error


def now() -> datetime:
    return datetime.now(UTC)


def new_attempt() -> str:
    """The name of a folder that one process alone writes to. Later attempts sort later."""
    return f"{now():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
