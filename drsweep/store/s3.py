"""A store under an S3 prefix, reached through the standard AWS credential chain."""

import io
import os
import random
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.retries.standard import RetryContext, ThrottledRetryableChecker, TransientRetryableChecker
from urllib3.exceptions import HTTPError

from drsweep.errors import InputError
from drsweep.progress import announce
from drsweep.store.base import ListedFile, MissingKey, Store, StoreError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

OUTAGE_SECONDS = 300
FIRST_CONTACT_SECONDS = 5  # an endpoint that has never answered is more likely mistyped than down
PART_BYTES = 64 << 20
_CONNECTIONS = 32
_TRIES_OF_A_PART = 5
_MAKING_CLIENT = threading.Lock()
_WAITING = "waiting for the store to answer (seconds)"

ACTIONS = ("s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload")
"""All that an IAM policy must allow."""

_PASSING_CODES = ("BadDigest", "IncompleteBody", "KMS.ThrottlingException", "XAmzContentSHA256Mismatch")
_EXPIRED_CODES = ("ExpiredToken", "TokenRefreshRequired")
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    HTTPError,  # botocore lets some of urllib3's through while a body is read
)
_NO_CREDENTIALS = (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError)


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
        return self._call(key, lambda: _client().get_object(**self._object(key))["Body"].read())

    def map(self, request: Callable[[str], T], keys: Iterable[str]) -> list[T]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(request, keys))

    def write(self, key: str, content: bytes) -> None:
        def upload_in_parts() -> None:
            config = TransferConfig(PART_BYTES, multipart_chunksize=PART_BYTES, max_concurrency=4)
            client = _client(_TRIES_OF_A_PART)  # so that one bad part does not undo the others
            client.upload_fileobj(io.BytesIO(content), **self._object(key), Config=config)

        if len(content) > PART_BYTES:
            self._call(key, upload_in_parts)
        else:
            self._call(key, lambda: _client().put_object(**self._object(key), Body=content))

    def create(self, key: str, content: bytes) -> bool:
        tries = 0

        def put_if_absent() -> bool:
            nonlocal tries
            tries += 1
            try:
                _client().put_object(**self._object(key), Body=content, IfNoneMatch="*")
            except ClientError as error:
                if _status(error) != 412:
                    raise
                # An earlier try may have won, and only its answer been lost.
                return tries > 1 and self.read(key) == content
            return True

        return self._call(key, put_if_absent)

    def read_range(self, key: str, start: int, length: int) -> bytes:
        span = f"bytes={start}-{start + length - 1}"
        return self._call(key, lambda: _client().get_object(**self._object(key), Range=span)["Body"].read())

    def size(self, key: str) -> int | None:
        try:
            return self._call(key, lambda: _client().head_object(**self._object(key)))["ContentLength"]
        except MissingKey:
            return None

    def delete(self, key: str) -> None:
        self._call(key, lambda: _client().delete_object(**self._object(key)))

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

    def _object(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _pages(self, folder: str, **arguments: Any) -> list[Any]:
        prefix = self._prefix + (f"{folder.rstrip('/')}/" if folder else "")

        def all_pages() -> list[Any]:
            paginator = _client().get_paginator("list_objects_v2")
            return list(paginator.paginate(Bucket=self._bucket, Prefix=prefix, **arguments))

        return self._call(folder, all_pages)

    def _call(self, key: str, request: Callable[[], T]) -> T:
        patience = OUTAGE_SECONDS if self._known_to_answer else FIRST_CONTACT_SECONDS
        first_failure, pause = None, 0.1
        while True:
            try:
                answer = request()
            except (BotoCoreError, ClientError, HTTPError) as error:
                if _code(error) in ("NoSuchKey", "404"):
                    self._known_to_answer = True
                    raise MissingKey(f"{self.url}/{key} is missing.") from None
                # Credentials that have worked may be renewed, by the instance's role or in their file.
                renews = isinstance(error, _NO_CREDENTIALS) or _code(error) in _EXPIRED_CODES
                if renews:
                    _new_client.cache_clear()
                first_failure = first_failure or time.monotonic()
                waited = time.monotonic() - first_failure
                if not (_may_pass(error) or (renews and self._known_to_answer)) or waited > patience:
                    raise StoreError(f"{self.url}: {str(error).rstrip('.')}.{_advice(error)}") from error
                if waited > FIRST_CONTACT_SECONDS:
                    announce(_WAITING, int(waited), patience + 1)
                time.sleep(pause * random.SystemRandom().uniform(0.5, 1))  # a run's generators stay untouched
                pause = min(2 * pause, 4)
            else:
                if first_failure and time.monotonic() - first_failure > FIRST_CONTACT_SECONDS:
                    announce(_WAITING, patience + 1, patience + 1)
                self._known_to_answer = True
                return answer


def _client(tries: int = 1) -> "S3Client":
    """Return this process's client. Making one takes long, and asks for an instance's credentials anew.

    botocore's own retries end within seconds and miss a broken download, so `_call` does the retrying.
    """
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _MAKING_CLIENT:
        return _new_client(tries, settings, os.getpid())


@lru_cache(maxsize=4)
def _new_client(tries: int, _settings: object, _process: int) -> "S3Client":
    config = Config(
        retries={"mode": "standard", "total_max_attempts": tries},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=_CONNECTIONS,
    )
    session = boto3.session.Session()
    client = session.client("s3", config=config)
    if ".amazonaws.com" in client.meta.endpoint_url or "AWS_REQUEST_CHECKSUM_CALCULATION" in os.environ:
        return client
    # Some other servers refuse the checksum headers that boto3 sends by default.
    return session.client("s3", config=config.merge(Config(request_checksum_calculation="when_required")))


def _status(error: Exception) -> int | None:
    return error.response["ResponseMetadata"]["HTTPStatusCode"] if isinstance(error, ClientError) else None


def _code(error: Exception) -> str | None:
    return error.response["Error"].get("Code") if isinstance(error, ClientError) else None


def _may_pass(error: Exception) -> bool:
    if not isinstance(error, ClientError):
        return isinstance(error, _BROKEN_CONNECTION)
    status, context = _status(error) or 0, RetryContext(1, parsed_response=dict(error.response))
    return (
        status in (408, 409, 429)  # 409: a conditional write raced
        or (status >= 500 and status != 501)
        or _code(error) in _PASSING_CODES
        or TransientRetryableChecker().is_retryable(context)
        or ThrottledRetryableChecker().is_retryable(context)
    )


def _advice(error: Exception) -> str:
    if _code(error) in ("AccessDenied", "403"):
        return f" drsweep needs {', '.join(ACTIONS)}."
    return " The server must support conditional writes (If-None-Match)." if _status(error) == 501 else ""
