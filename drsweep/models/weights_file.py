"""Reading a file of weights as its authors ship it: its tensors, normalisation and pooling."""

import json
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import torch
from torch import Tensor

REPOSITORY_WEIGHTS = ("model.safetensors", "pytorch_model.bin", "open_clip_model.safetensors")
REPOSITORY_CONFIGS = ("preprocessor_config.json", "config.json", "open_clip_config.json")

_SETTINGS = {"mean": "mean", "image_mean": "mean", "std": "std", "image_std": "std"}
_SETTINGS |= {"global_pool": "pool", "gp": "pool", "pool": "pool", "model_type": "pool"}
# timm's words, the `--global_pool` flag of MAE's code, and transformers' models that read a class token.
_POOLS = {"token": "token", "avg": "mean", "mean": "mean", "max": "max", "true": "mean", "false": "token"}
_POOLS |= {"vit": "token", "dinov2": "token", "dinov2_with_registers": "token"}
_TRAINING_STATE = re.compile(r"optimizer|optimizers|optimizer_states?(_dict)?|scaler|amp_scaler")
_PARTS_OF_A_MODULE = ("_modules", "_parameters", "_buffers")


class WeightsFile(NamedTuple):
    tensors: dict[str, Tensor]
    """By their dotted path through the file's wrappers."""
    stated: dict[str, Any]
    """Those of `mean`, `std` and `pool` that the file or its config gives."""


def configs_beside(file: Path) -> list[Path]:
    """The config files of these weights. A bare `config.json` counts only in a repository's layout."""
    names = [f"{file.stem}.json", *(REPOSITORY_CONFIGS if file.name in REPOSITORY_WEIGHTS else ())]
    return [file.with_name(name) for name in names if file.with_name(name).is_file()]


def read_weights(file: Path, configs: list[Path]) -> WeightsFile:
    """Reads safetensors or PyTorch's format. No code in the file runs."""
    entries = dict(_flattened(_read(file), "", set()))
    tensors = {name: value for name, value in entries.items() if isinstance(value, Tensor)}
    settings = [(name, value) for name, value in entries.items() if name not in tensors]
    for config in configs:
        settings += _flattened(json.loads(config.read_bytes()), "", set())
    # An export of drsweep's carries its normalisation as tensors.
    settings += [(name, tensors[name].flatten().tolist()) for name in tensors if ".normalize." in name]
    found: dict[str, set[Any]] = {}
    for path, value in settings:
        setting = _SETTINGS.get(path.rpartition(".")[2].lower())
        if setting and (meaning := _POOLS.get(str(value).lower()) if setting == "pool" else _channels(value)):
            found.setdefault(setting, set()).add(meaning)
    # A file that contradicts itself has not said which is right.
    return WeightsFile(
        tensors, {setting: values.pop() for setting, values in found.items() if len(values) == 1}
    )


def _read(file: Path) -> Any:
    with suppress(safetensors.SafetensorError), safetensors.safe_open(file, "pt") as opened:
        content = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        return content | {
            "__metadata__": {key: _decoded(text) for key, text in (opened.metadata() or {}).items()}
        }
    # Trainers save their own classes beside the tensors. Each is read as a placeholder, and never imported.
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    except ValueError:  # the format from before PyTorch 1.6 cannot be searched
        names = ["argparse.Namespace"]
    placeholders: Any = [(_Opaque if name.startswith("numpy") else _Fields, name) for name in names]
    with torch.serialization.safe_globals(placeholders):
        return torch.load(file, map_location="cpu", weights_only=True)


class _Fields:
    """Stands for an object, and keeps its items and attributes."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


class _Opaque:
    """Stands for an object whose state is of no use here."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def _flattened(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        yield path, value
    elif id(value) not in seen:
        seen.add(id(value))
        for key, item in {**getattr(value, "__dict__", {}), **value}.items():
            if isinstance(key, str) and not _TRAINING_STATE.fullmatch(key):
                inner = path if key in _PARTS_OF_A_MODULE else f"{path}.{key}".removeprefix(".")
                yield from _flattened(item, inner, seen)


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _channels(value: Any) -> tuple[float, ...] | None:
    """Three values on the scale of 0 to 1. A lone number under such a name may be any statistic."""
    is_list = isinstance(value, list | tuple) and len(value) == 3
    if is_list and all(isinstance(each, int | float) and 0 <= each <= 1 for each in value):
        return tuple(round(each, 8) for each in value)
    return None
