"""Pretrained weights go into the store once, so that workers need no internet.

`pretrained/DIGEST.safetensors` holds a backbone's weights and input normalisation. A small record leads
there from the backbone's name, or from the content of the user's file.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from drsweep.cache import Content, cached_file, entry_path
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.models.base import Model, Pretrained
from drsweep.models.libraries import Headless, Misfit
from drsweep.store import MissingKey, Store, StoreError
from drsweep.store.integrity import is_whole
from drsweep.store.keys import pretrained_key, weights_origin_key
from drsweep.store.records import Record
from drsweep.training.checkpoint import encode_weights


class WeightsOrigin(Record):
    library: str
    backbone: str
    weights: str
    """The digest of their content."""


def store_pretrained(model: Model, store: Store, relative_to: Path) -> str | None:
    """The digest of the model's pretrained weights, which are then in the store. None if it has none."""
    if (source := model.pretrained_weights()) is None:
        return None
    file = _file_of(source, relative_to)
    key = _origin_key(source, file)
    known = WeightsOrigin.find(store, key)
    if known and is_whole(store, pretrained_key(known.weights)):
        return known.weights
    content = _converted(source, file) if file else _downloaded(source)
    origin = WeightsOrigin(library=source.library, backbone=source.backbone, weights=_digest_of(content))
    store.write(pretrained_key(origin.weights), content)
    origin.write(store, key)
    return origin.weights


def stored_pretrained(model: Model, store: Store, relative_to: Path) -> str | None:
    """The same digest, where it can be told without a download. Nothing is written."""
    if (source := model.pretrained_weights()) is None:
        return None
    file = _file_of(source, relative_to)
    if known := WeightsOrigin.find(store, _origin_key(source, file)):
        return known.weights
    return _digest_of(_converted(source, file)) if file else None


def local_pretrained(store: Store, digest: str) -> Path:
    """A checked copy of those weights in this node's cache."""
    content = Content(_read_checked(store, digest), stage="fetching pretrained weights")
    return cached_file(entry_path(pretrained_key(digest)), content)


def _read_checked(store: Store, digest: str) -> Iterator[bytes]:
    try:
        content = store.read(pretrained_key(digest))
    except MissingKey as error:
        raise StoreError(f"{error} Launch again, which fetches these pretrained weights anew.") from None
    if _digest_of(content) != digest:
        raise StoreError(f"{store}/{pretrained_key(digest)} is damaged. Delete it and launch again.")
    yield content


def _file_of(source: Pretrained, relative_to: Path) -> Path | None:
    if source.file is None:
        return None
    file = relative_to / expanded(source.file)
    if not file.is_file():
        raise InputError(
            f"model.weights: there is no file {file}. The path starts at the sweep file's folder."
        )
    return file


def _downloaded(source: Pretrained) -> bytes:
    try:
        backbone = Headless(source, download=True)
    except Exception as error:  # the hub's clients raise many kinds
        raise InputError(
            f'The pretrained weights of "{source.backbone}" cannot be fetched: {_first_line(error)}\n'
            "Launch once from a machine with internet, name a file with `weights:`, "
            "or set `pretrained: false`."
        ) from None
    return encode_weights(backbone.state_dict())


def _converted(source: Pretrained, file: Path) -> bytes:
    backbone = Headless(source)
    try:
        backbone.load_file(file)
    except Exception as error:  # so do the readers of a file that may hold anything
        cause = error if isinstance(error, Misfit) else "it is not a file of plain tensors"
        raise InputError(
            f'model.weights: {file} does not fit backbone "{source.backbone}": {cause}. '
            f"Give the state dict of that {source.library} model, as .safetensors or from torch.save."
        ) from None
    return encode_weights(backbone.state_dict())


def _origin_key(source: Pretrained, file: Path | None) -> str:
    try:
        content = _checksum(file) if file else None
    except OSError as error:
        raise InputError(f"model.weights: {file} cannot be read: {error.strerror}.") from None
    return weights_origin_key(digest([source.library, source.backbone, content]))


def _digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
