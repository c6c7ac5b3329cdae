"""A store under an S3 prefix, reached through the standard AWS credential chain."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionError,
    HTTPClientError,
    IncompleteReadError,
)

from drsweep.errors import InputError
from drsweep.store.base import ListedFile, MissingKey, Store, StoreError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

OUTAGE_SECONDS = 300
FIRST_CONTACT_SECONDS = 5  # an endpoint that has never answered is more likely mistyped than down
_CONNECTIONS = 32


class S3Store(Store):
    def __init__(self, url: str, known_to_answer: bool = False) -> None:
        self.url = url.rstrip("/")
        self._bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        if "@" in self._bucket:
            raise InputError("An s3:// address must not hold credentials. Put them in ~/.aws/credentials.")
        self._prefix = f"{prefix}/" if prefix else ""
        self._known_to_answer = known_to_answer

    def __reduce__(self) -> tuple[type["S3Store"], tuple[str, bool]]:
        return S3Store, (self.url, self._known_to_answer)

    def read(self, key: str) -> bytes:
        return self._call(key, lambda: self._client.get_object(**self._object(key))["Body"].read())

    def map(self, request: Callable[[str], T], keys: Iterable[str]) -> list[T]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(request, keys))

    def write(self, key: str, content: bytes) -> None:
        self._call(key, lambda: self._client.put_object(**self._object(key), Body=content))

    def create(self, key: str, content: bytes) -> bool:
        tries = 0

        def put_if_absent() -> bool:
            nonlocal tries
            tries += 1
            try:
                self._client.put_object(**self._object(key), Body=content, IfNoneMatch="*")
            except ClientError as error:
                if _status(error) != 412:
                    raise
                # An earlier try may have won, and only its answer been lost.
                return tries > 1 and self.read(key) == content
            return True

        return self._call(key, put_if_absent)

    def read_range(self, key: str, start: int, length: int) -> bytes:
        span = f"bytes={start}-{start + length - 1}"
        return self._call(
            key, lambda: self._client.get_object(**self._object(key), Range=span)["Body"].read()
        )

    def size(self, key: str) -> int | None:
        try:
            return self._call(key, lambda: self._client.head_object(**self._object(key)))["ContentLength"]
        except MissingKey:
            return None

    def delete(self, key: str) -> None:
        self._call(key, lambda: self._client.delete_object(**self._object(key)))

    def entries(self, folder: str = "") -> list[ListedFile]:
        return sorted(
            ListedFile(item["Key"].removeprefix(self._prefix), item["Size"], item["ETag"])
            for page in self._pages(folder)
            for item in page.get("Contents", [])
            if not item["Key"].endswith("/")
        )

    def children(self, folder: str = "") -> list[str]:
        names: set[str] = set()
        for page in self._pages(folder, Delimiter="/"):
            names.update(item["Key"].rpartition("/")[2] for item in page.get("Contents", []))
            names.update(item["Prefix"].split("/")[-2] for item in page.get("CommonPrefixes", []))
        return sorted(names - {""})

    @cached_property
    def _client(self) -> "S3Client":
        # botocore's own retries end within seconds and miss a broken download, so `_call` does the retrying.
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=_CONNECTIONS,
        )
        return boto3.session.Session().client("s3", config=config)

    def _object(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _pages(self, folder: str, **arguments: Any) -> list[Any]:
        prefix = self._prefix + (f"{folder.rstrip('/')}/" if folder else "")

        def all_pages() -> list[Any]:
            paginator = self._client.get_paginator("list_objects_v2")
            return list(paginator.paginate(Bucket=self._bucket, Prefix=prefix, **arguments))

        return self._call(folder, all_pages)

    def _call(self, key: str, request: Callable[[], T]) -> T:
        deadline = time.monotonic() + (OUTAGE_SECONDS if self._known_to_answer else FIRST_CONTACT_SECONDS)
        pause = 0.1
        while True:
            try:
                answer = request()
            except (BotoCoreError, ClientError) as error:
                if isinstance(error, ClientError) and error.response["Error"]["Code"] in ("NoSuchKey", "404"):
                    self._known_to_answer = True
                    raise MissingKey(f"{self.url}/{key} is missing.") from None
                if not _may_pass(error) or time.monotonic() > deadline:
                    raise StoreError(f"{self.url}: {str(error).rstrip('.')}.") from error
                time.sleep(pause)
                pause = min(2 * pause, 4)
            else:
                self._known_to_answer = True
                return answer


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


def _may_pass(error: BotoCoreError | ClientError) -> bool:
    if isinstance(error, ClientError):
        return _status(error) in (408, 409, 429) or _status(error) >= 500  # 409: a conditional write raced
    return isinstance(error, ConnectionError | HTTPClientError | IncompleteReadError)
