"""Fetching weights from a repository of the Hugging Face hub."""

import re
from contextlib import suppress
from pathlib import Path

from drsweep.errors import InputError
from drsweep.models.weights_file import REPOSITORY_CONFIGS, REPOSITORY_WEIGHTS

SCHEME = "hf-hub:"  # as timm and OpenCLIP write it
_REFERENCE = re.compile(rf"{SCHEME}(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?(/(?P<file>.+))?")
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pth.tar")


def fetch_weights(reference: str) -> tuple[Path, list[Path]]:
    """Downloads `hf-hub:OWNER/NAME[@REVISION][/FILE]`, and returns the file of weights and its configs."""
    from huggingface_hub import errors, hf_hub_download, list_repo_files

    if not (parts := _REFERENCE.fullmatch(reference)):
        raise InputError(
            f'model.weights: write a repository as {SCHEME}OWNER/NAME[@REVISION][/FILE], got "{reference}".'
        )
    repository, revision = parts["repository"], parts["revision"]

    def if_present(name: str) -> Path | None:
        with suppress(errors.RemoteEntryNotFoundError):
            return Path(hf_hub_download(repository, name, revision=revision))
        return None

    try:
        file = next(
            filter(None, map(if_present, [parts["file"]] if parts["file"] else REPOSITORY_WEIGHTS)), None
        )
        if file is None:
            names = [
                name for name in list_repo_files(repository, revision=revision) if name.endswith(_SUFFIXES)
            ]
            if parts["file"] or len(names) != 1:
                raise InputError(
                    f"model.weights: name one file of weights, as in {SCHEME}{repository}/FILE. "
                    f"The repository has: {', '.join(names) or 'none'}."
                )
            file = Path(hf_hub_download(repository, names[0], revision=revision))
        return file, list(filter(None, map(if_present, REPOSITORY_CONFIGS)))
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
            f"model.weights: {reference} cannot be fetched: {first_line(error)}\n"
            f"{advice}, or download the file and give its path."
        ) from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
