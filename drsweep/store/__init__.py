"""The store is drsweep's only state: a folder or an S3 prefix, and the records in it."""

from pathlib import Path

from drsweep.errors import InputError
from drsweep.store.base import Damaged, ListedFile, MissingKey, Store, StoreError
from drsweep.store.local import LocalStore

__all__ = ["Damaged", "ListedFile", "MissingKey", "Store", "StoreError", "open_store"]


def open_store(url: str) -> Store:
    """The store, or folder of raw photos, at a path or an `s3://bucket/prefix`. Nothing is touched yet."""
    if url.startswith("s3://"):
        from drsweep.store.s3 import S3Store  # boto3 is slow to import

        return S3Store(url)
    if "://" in url:
        raise InputError(f"{url}: only folders and s3:// prefixes are supported.")
    return LocalStore(Path(url))
