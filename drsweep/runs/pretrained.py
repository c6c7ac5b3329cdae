"""Pretrained weights go into the store once, so that workers need no internet.

`pretrained/DIGEST.safetensors` holds a backbone's weights, input normalisation and pooling. A small record
leads there from the name of the backbone or repository, or from the content of the user's file.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from torch import Tensor

from drsweep.cache import Content, cached_file, entry_path
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.files import expanded, file_checksum
from drsweep.models.base import Model, Pretrained
from drsweep.models.conversion import convert
from drsweep.models.libraries import Headless
from drsweep.models.weights_file import REPOSITORY_CONFIGS, REPOSITORY_WEIGHTS, configs_beside
from drsweep.store import MissingKey, Store, StoreError
from drsweep.store.integrity import is_whole
from drsweep.store.keys import pretrained_key, weights_origin_key
from drsweep.store.records import Record
from drsweep.training.checkpoint import encode_weights

_SCHEME = "hf-hub:"  # as timm and OpenCLIP write it
_REFERENCE = re.compile(rf"{_SCHEME}(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?(/(?P<file>.+))?")
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pth.tar")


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
    if source.file is None or source.file.startswith(_SCHEME):
        return None
    file = relative_to / expanded(source.file)
    if file.is_dir():
        raise InputError(
            f"model.weights: {file} is a folder. Name the file in it, such as model.safetensors."
        )
    if not file.is_file():
        raise InputError(
            f"model.weights: there is no file {file}. The path starts at the sweep file's folder. "
            f"A model hub's repository is written as {_SCHEME}OWNER/NAME."
        )
    return file


def _downloaded(source: Pretrained) -> dict[str, Tensor]:
    try:
        return Headless(source, download=True).state_dict()
    except Exception as error:  # the hub's clients raise many kinds
        raise InputError(
            f'The pretrained weights of "{source.backbone}" cannot be fetched: {_first_line(error)}\n'
            "Launch once from a machine with internet, name a file with `weights:`, "
            "or set `pretrained: false`."
        ) from None


def _converted(source: Pretrained, file: Path | None) -> tuple[dict[str, Tensor], list[str]]:
    return convert(source, *((file, configs_beside(file)) if file else _fetch_weights(str(source.file))))


def _origin_key(source: Pretrained, file: Path | None) -> str:
    try:
        content = [file_checksum(each) for each in (file, *configs_beside(file))] if file else source.file
    except OSError as error:
        raise InputError(f"model.weights: {error.filename} cannot be read: {error.strerror}.") from None
    # Version 0.1.0 had a bare checksum here. Its records hold a guessed normalisation, and are not found.
    return weights_origin_key(digest([source.library, source.backbone, content, *sorted(source.settled)]))


def _digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _fetch_weights(reference: str) -> tuple[Path, list[Path]]:
    """Download `hf-hub:OWNER/NAME[@REVISION][/FILE]`, and return the file of weights and its configs."""
    from huggingface_hub import errors, hf_hub_download, list_repo_files

    if not (parts := _REFERENCE.fullmatch(reference)):
        raise InputError(
            f'model.weights: write a repository as {_SCHEME}OWNER/NAME[@REVISION][/FILE], got "{reference}".'
        )
    repository, revision = parts["repository"], parts["revision"]

    def fetch(name: str) -> Path:
        return Path(hf_hub_download(repository, name, revision=revision))

    try:
        present = list_repo_files(repository, revision=revision)
        files = [name for name in present if name.endswith(_SUFFIXES)]
        usual = [name for name in REPOSITORY_WEIGHTS if name in files]
        chosen = [parts["file"]] if parts["file"] else usual[:1] or files
        if len(chosen) != 1 or chosen[0] not in present:
            raise InputError(
                f"model.weights: name one file of weights, as in {_SCHEME}{repository}/FILE. "
                f"The repository has: {', '.join(files) or 'none'}."
            )
        configs = (str(PurePosixPath(chosen[0]).with_name(name)) for name in REPOSITORY_CONFIGS)
        return fetch(chosen[0]), [fetch(name) for name in configs if name in present]
    except InputError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        gated = isinstance(error, errors.GatedRepoError)
        advice = (
            "Accept its terms on the hub, and run `hf auth login`"
            if gated
            else "Check its name and the network"
        )
        raise InputError(
            f"model.weights: {reference} cannot be fetched: {_first_line(error)}\n"
            f"{advice}, or download the file and give its path."
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
