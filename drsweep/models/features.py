"""Reading a map of features, and pooling it, from any of timm's families."""

import math
from functools import partial
from inspect import signature
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn

Pool = Literal["token", "mean", "max"]
POOLS: tuple[Pool, ...] = get_args(Pool)


class Features(NamedTuple):
    map_NCHW: Tensor
    token_NC: Tensor | None = None


def own_pool(network: Any) -> str:
    """How the library pools this network's features. That need not be one of `POOLS`."""
    kind = getattr(network, "global_pool", None)
    return kind if isinstance(kind, str) and kind not in ("", "avg") else "mean"


def has_choice_of_pool(network: Any) -> bool:
    """Whether the same weights serve a class token and a mean, so that they do not show which was trained."""
    parts = [getattr(network, name, None) for name in ("cls_token", "num_prefix_tokens", "attn_pool")]
    return [part is not None for part in parts] == [True, True, False]


def final_features(network: Any, photos: Tensor) -> Features | None:
    """What the network's own pooling would get. None if that is neither a map nor a square of tokens."""
    features = network.forward_features(photos) if hasattr(network, "forward_features") else None
    if not isinstance(features, Tensor) or features.ndim not in (3, 4):
        return None
    if features.ndim == 4:
        return Features(
            features.permute(0, 3, 1, 2) if getattr(network, "output_fmt", "") == "NHWC" else features
        )
    has_token = getattr(network, "cls_token", None) is not None
    tokens = features.shape[1]
    # Some families do not say that a class token leads their patches.
    unstated = int(has_token or math.isqrt(tokens) ** 2 != tokens)
    patches = features[:, getattr(network, "num_prefix_tokens", unstated) :]
    side = math.isqrt(patches.shape[1])
    if (
        not side
        or side * side != patches.shape[1]
        or (has_token and side == 1 and not _is_one_patch(network))
    ):
        return None
    return Features(
        patches.unflatten(1, (side, side)).permute(0, 3, 1, 2), features[:, 0] if has_token else None
    )


def last_stage(network: Any, photos: Tensor) -> Features | None:
    """The last stage's map, for a family whose final features are not one. None if timm does not give it."""
    if not hasattr(network, "forward_intermediates"):
        return None
    return Features(network.forward_intermediates(photos, indices=1, intermediates_only=True)[-1])


def at_levels(network: Any, photos: Tensor, levels: int) -> list[Features]:
    """The features after that many of the network's blocks or stages, evenly spaced up to the last."""
    count = len(network.feature_info) if hasattr(network, "forward_intermediates") else 0
    if levels > count:
        raise ValueError(
            f"levels is {levels}, and the backbone gives features at {count}. Lower or remove it."
        )
    indices = [math.ceil(count * level / levels) - 1 for level in range(1, levels + 1)]
    read = partial(network.forward_intermediates, photos, indices, norm=True, intermediates_only=True)
    if (
        getattr(network, "cls_token", None) is None
        or "return_prefix_tokens" not in signature(read).parameters
    ):
        return [Features(map_NCHW) for map_NCHW in read()]
    return [Features(map_NCHW, tokens[:, 0]) for map_NCHW, tokens in read(return_prefix_tokens=True)]


def pooled(network: nn.Module, features: Features, pools: tuple[Pool, ...]) -> Tensor:
    """Each kind of pooling, side by side. A norm that follows the network's own pooling follows each."""
    parts = []
    for pool in pools:
        if pool != "token":
            parts.append((torch.mean if pool == "mean" else torch.amax)(features.map_NCHW, (2, 3)))
        elif features.token_NC is not None:
            parts.append(features.token_NC)
        else:
            raise ValueError("the backbone has no class token beside its map. Set pool to mean or max.")
    return torch.cat([getattr(network, "fc_norm", nn.Identity())(part) for part in parts], dim=1)


def _is_one_patch(network: Any) -> bool:
    return getattr(getattr(network, "patch_embed", None), "num_patches", None) == 1
