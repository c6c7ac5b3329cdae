"""Fetching weights from a repository of the Hugging Face hub."""

import re
from pathlib import Path, PurePosixPath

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

    def fetch(name: str) -> Path:
        return Path(hf_hub_download(repository, name, revision=revision))

    try:
        present = list_repo_files(repository, revision=revision)
        files = [name for name in present if name.endswith(_SUFFIXES)]
        usual = [name for name in REPOSITORY_WEIGHTS if name in files]
        chosen = [parts["file"]] if parts["file"] else usual[:1] or files
        if len(chosen) != 1 or chosen[0] not in present:
            raise InputError(
                f"model.weights: name one file of weights, as in {SCHEME}{repository}/FILE. "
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
            f"model.weights: {reference} cannot be fetched: {first_line(error)}\n"
            f"{advice}, or download the file and give its path."
        ) from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
