"""From a file of weights to the form in which a backbone's weights are stored."""

import json
import math
from pathlib import Path
from typing import Any

from torch import Tensor

from drsweep.errors import InputError
from drsweep.models.base import Pretrained
from drsweep.models.features import has_choice_of_pool, own_pool
from drsweep.models.layers import Normalize
from drsweep.models.libraries import IMAGENET, Headless, published_settings
from drsweep.models.matching import Match, Misfit, named
from drsweep.models.weights_file import WeightsFile, read_weights

_HALF = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
_KNOWN_VITS: dict[str, dict[str, Any]] = {
    "RETFound (MAE)": IMAGENET | {"pool": "mean"},
    "RETFound-DINOv2, DINOv2": IMAGENET | {"pool": "token"},
    "RETFound-Green": _HALF | {"pool": "mean"},
}
_KNOWN_OTHERS: dict[str, dict[str, Any]] = {"ImageNet's statistics": IMAGENET, "pixels from −1 to 1": _HALF}


def convert(source: Pretrained, file: Path, configs: list[Path]) -> tuple[dict[str, Tensor], list[str]]:
    """The backbone's state, with the file's normalisation and pooling, and notes on what was done."""
    try:
        content = read_weights(file, configs)
    except Exception as error:  # the readers of a file that may hold anything raise many kinds
        if isinstance(error, json.JSONDecodeError):
            raise InputError(
                f"model.weights: a config file beside {source.file} is not JSON: {error}."
            ) from None
        content = WeightsFile({}, {})
    if not content.tensors:
        raise InputError(
            f"model.weights: {source.file} holds no tensors that can be read without running its code. "
            "Give a whole file of safetensors, or one from torch.save."
        )
    try:
        backbone, match = _loaded(source, content.tensors)
    except Misfit as error:
        raise InputError(
            f'model.weights: {source.file} does not fit backbone "{source.backbone}": {error}. '
            f"Set `backbone` to the {source.library} model that it was trained as."
        ) from None
    stated = dict(content.stated)
    if (
        "fc_norm.weight" in match.state
        and published_settings(source.library, source.backbone)["pool"] == "token"
    ):
        stated.setdefault("pool", "mean")  # only a pooling of the patches moves the last norm there
    taken = _settle(source, backbone, {name: stated[name] for name in stated.keys() - source.settled})
    notes = [f"took the backbone from under {match.prefix.rstrip('.')}"] if match.prefix else []
    notes += [f"dropped {named(_groups(match))}"] if match.dropped else []
    notes += [f"found {_as_yaml(taken)}"] if taken else []
    return backbone.state_dict(), [f"Weights {source.file}: {'; '.join(notes)}."] if notes else []


def _loaded(source: Pretrained, tensors: dict[str, Tensor]) -> tuple[Headless, Match]:
    """The backbone at the file's own image size, so that its position embeddings are resampled only once."""
    backbone = Headless(source)
    match = backbone.load_tensors(tensors)
    network: Any = backbone.network
    names = (match.prefix + name for name in ("pos_embed", "embeddings.position_embeddings"))
    given = next((tensors[name] for name in names if name in tensors), None)
    if given is not None and given.ndim == 3 and "pos_embed" in match.state:
        theirs, ours = math.isqrt(given.shape[1]), math.isqrt(match.state["pos_embed"].shape[1])
        if theirs != ours:
            backbone = Headless(source, network.pretrained_cfg["input_size"][-1] // ours * theirs)
            match = backbone.load_tensors(tensors)
    return backbone, match


def _settle(source: Pretrained, backbone: Headless, stated: dict[str, Any]) -> dict[str, Any]:
    """Gives the backbone what the file states, and asks for what is still unknown. Returns what was taken."""
    published, is_vit = (
        published_settings(source.library, source.backbone),
        has_choice_of_pool(backbone.network),
    )
    needed = ["mean", "std", *(["pool"] if is_vit else [])]
    if unknown := [name for name in needed if name not in stated and name not in source.settled]:
        likely = {f'the published weights of "{source.backbone}"': published} | (
            _KNOWN_VITS if is_vit else _KNOWN_OTHERS
        )
        choices = [
            f"\n  {_as_yaml({name: each[name] for name in unknown})}  # {who}" for who, each in likely.items()
        ]
        raise InputError(
            f"model.weights: {source.file} does not say which {', '.join(unknown)} it was trained with, "
            "and a wrong guess would spoil its scores unseen. Add its authors' values to the model. "
            f"Likely ones are:{''.join(choices)}"
        )
    if (pool := stated.get("pool")) and pool != own_pool(backbone.network):
        if not is_vit:
            raise InputError(
                f"model.weights: {source.file} was trained with `pool: {pool}`. Add that to the model."
            )
        backbone.keep_pool(pool)
    backbone.normalize = Normalize(*((published | stated)[name] for name in ("mean", "std")))
    return {name: stated[name] for name in needed if name in stated}


def _groups(match: Match) -> list[str]:
    """The modules that were dropped, each named once."""
    wrappers = match.prefix.split(".")
    groups = (
        next((part for part in name.split(".") if part not in wrappers), name) for name in match.dropped
    )
    return list(dict.fromkeys(groups))


def _as_yaml(settings: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, str):
            return value
        return (
            f"{value[0]:.8g}" if len(set(value)) == 1 else f"[{', '.join(f'{each:.8g}' for each in value)}]"
        )

    return ", ".join(f"{name}: {text(value)}" for name, value in settings.items())
