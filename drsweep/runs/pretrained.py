"""Pretrained weights go into the store once, so that workers need no internet.

`pretrained/DIGEST.safetensors` holds a backbone's weights, input normalisation and pooling. A small record
leads there from the name of the backbone or repository, or from the content of the user's file.
"""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from torch import Tensor

from drsweep.cache import Content, cached_file, entry_path
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.files import expanded
from drsweep.models.base import Model, Pretrained
from drsweep.models.conversion import convert
from drsweep.models.libraries import Headless
from drsweep.models.weights_file import configs_beside
from drsweep.runs.model_hub import SCHEME, fetch_weights, first_line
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


def store_pretrained(
    model: Model, store: Store, relative_to: Path, note: Callable[[str], None] = lambda text: None
) -> str | None:
    """The digest of the model's pretrained weights, which are then in the store. None if it has none."""
    if (source := model.pretrained_weights()) is None:
        return None
    file = _file_of(source, relative_to)
    key = _origin_key(source, file)
    origin = WeightsOrigin.find(store, key)
    if not (origin and is_whole(store, pretrained_key(origin.weights))):
        state, notes = _converted(source, file) if source.file else (_downloaded(source), [])
        content = encode_weights(state)
        origin = WeightsOrigin(library=source.library, backbone=source.backbone, weights=_digest_of(content))
        store.write(pretrained_key(origin.weights), content)
        origin.write(store, key)
        for text in notes:
            note(text)
    return origin.weights


def stored_pretrained(model: Model, store: Store, relative_to: Path) -> str | None:
    """The same digest, where it can be told without a download. Nothing is written."""
    if (source := model.pretrained_weights()) is None:
        return None
    file = _file_of(source, relative_to)
    if known := WeightsOrigin.find(store, _origin_key(source, file)):
        return known.weights
    return _digest_of(encode_weights(_converted(source, file)[0])) if file else None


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
    """The user's file, unless the weights are on a model hub."""
    if source.file is None or source.file.startswith(SCHEME):
        return None
    file = relative_to / expanded(source.file)
    if file.is_dir():
        raise InputError(
            f"model.weights: {file} is a folder. Name the file in it, such as model.safetensors."
        )
    if not file.is_file():
        raise InputError(
            f"model.weights: there is no file {file}. The path starts at the sweep file's folder. "
            f"A model hub's repository is written as {SCHEME}OWNER/NAME."
        )
    return file


def _downloaded(source: Pretrained) -> dict[str, Tensor]:
    try:
        return Headless(source, download=True).state_dict()
    except Exception as error:  # the hub's clients raise many kinds
        raise InputError(
            f'The pretrained weights of "{source.backbone}" cannot be fetched: {first_line(error)}\n'
            "Launch once from a machine with internet, name a file with `weights:`, "
            "or set `pretrained: false`."
        ) from None


def _converted(source: Pretrained, file: Path | None) -> tuple[dict[str, Tensor], list[str]]:
    return convert(source, *((file, configs_beside(file)) if file else fetch_weights(str(source.file))))


def _origin_key(source: Pretrained, file: Path | None) -> str:
    try:
        content = [_checksum(each) for each in (file, *configs_beside(file))] if file else source.file
    except OSError as error:
        raise InputError(f"model.weights: {error.filename} cannot be read: {error.strerror}.") from None
    # Version 0.1.0 had a bare checksum here. Its records hold a guessed normalisation, and are not found.
    return weights_origin_key(digest([source.library, source.backbone, content, *sorted(source.settled)]))


def _digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
