"""Finding a backbone's tensors among those of a checkpoint, by matching them to the network."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor, nn

State = dict[str, Tensor]

_MOST_NAMED = 6
_BESIDE_A_BACKBONE = {"head", "head_dist", "aux1", "aux2", "AuxLogits", "norm", "fc_norm"}
# Where a file holds the network twice, these are the copies that their trainers evaluate.
_PREFERRED = re.compile(r"(?<![a-z])(ema|teacher|target_encoder)(?![a-z])")
_TRANSFORMERS = [
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer\.", "blocks."),
    (r"^layernorm\.", "norm."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.attention\.output\.dense\.", ".attn.proj."),
    (r"\.intermediate\.dense\.", ".mlp.fc1."),
    (r"\.output\.dense\.", ".mlp.fc2."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
]


class Misfit(ValueError):
    """The weights are those of another network."""


class Match(NamedTuple):
    prefix: str
    state: State
    """The tensors that the network needs, under its own names."""
    problems: list[str]
    faults: int
    """How many tensors the problems concern."""
    dropped: list[str]


def find_tensors(tensors: Mapping[str, Tensor], network: nn.Module, classifiers: tuple[str, ...]) -> Match:
    """The place in a checkpoint that fills the whole network. Raises Misfit with the nearest miss."""
    misses = []
    for prefix in _prefixes(tensors, len(list(network.parameters()))):
        under = {
            name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)
        }
        for state in _translations(under, network):
            match = _compared(prefix, state, network, classifiers)
            if not match.faults:
                elsewhere = [name for name in tensors if not name.startswith(prefix)]
                return match._replace(dropped=[*match.dropped, *elsewhere])
            misses.append(match)
    raise Misfit("; ".join(min(misses, key=lambda miss: (-len(miss.state), miss.faults)).problems))


def named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _prefixes(tensors: Mapping[str, Tensor], wanted: int) -> list[str]:
    """Each start of a name that enough tensors share, the shortest first."""
    counts = Counter(name[: dot.end()] for name in tensors for dot in re.finditer(r"\.", name))
    shared = [prefix for prefix, count in counts.items() if count >= wanted / 2]
    return sorted([*shared, ""], key=lambda prefix: (not _PREFERRED.search(prefix), prefix.count(".")))


def _translations(state: State, network: nn.Module) -> Iterator[State]:
    yield state
    if "embeddings.position_embeddings" in state:
        state = _from_transformers(state)
    if "cls_token" in state:  # DINOv2's trainer divides the blocks into chunks
        state = {re.sub(r"^blocks\.\d+\.(?=\d)", "blocks.", name): value for name, value in state.items()}
    yield state
    # timm translates the original authors' names, and resamples position embeddings for another image size.
    if adapt := getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None):
        with suppress(Exception):  # it was not written for whatever a file may hold
            yield adapt(dict(state), network)


def _from_transformers(state: State) -> State:
    """The names of transformers' ViT, MAE and DINOv2, which keep the query, key and value apart."""
    renamed = {}
    for name, value in state.items():
        for pattern, replacement in _TRANSFORMERS:
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    for name in [name for name in renamed if ".attention.attention.query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            joined = torch.cat([renamed.pop(part) for part in parts])
            renamed[name.replace("attention.attention.query", "attn.qkv")] = joined
    return renamed


def _compared(prefix: str, state: State, network: nn.Module, classifiers: tuple[str, ...]) -> Match:
    own = network.state_dict()
    # A ViT's last norm has one name before its pooling and another after it.
    for here, there in (("norm.", "fc_norm."), ("fc_norm.", "norm.")):
        if has_movable_norm(network) and f"{here}weight" not in state and f"{there}weight" in state:
            own = {
                there + name.removeprefix(here) if name.startswith(here) else name: own[name] for name in own
            }
    fitting = {name: state[name] for name in own if name in state and state[name].shape == own[name].shape}
    missing = [name for name in own if name not in state and not name.endswith("num_batches_tracked")]
    misshapen = [
        f"{name} ({_shape(state[name])} for {_shape(own[name])})"
        for name in own
        if name in state and name not in fitting
    ]
    # ResNet-34 has every tensor of ResNet-18, so more weights inside the backbone mean another architecture.
    outside = _BESIDE_A_BACKBONE | {name.partition(".")[0] for name in classifiers}
    extra, computed = [name for name in state if name not in own], dict(network.named_buffers())
    foreign = [
        name
        for name in extra
        if (top := name.partition(".")[0]) not in outside
        and name not in computed
        and state[name].is_floating_point()
        if hasattr(network, "reg_token" if top == "register_tokens" else top)
    ]
    kinds = {
        "it lacks": missing,
        "it has other shapes in": misshapen,
        "the backbone has no place for": foreign,
    }
    problems = [f"{kind} {named(names)}" for kind, names in kinds.items() if names]
    return Match(prefix, fitting, problems, sum(map(len, kinds.values())), extra)


def has_movable_norm(network: nn.Module) -> bool:
    return hasattr(network, "norm") and hasattr(network, "fc_norm")


def _shape(tensor: Tensor) -> str:
    return "×".join(map(str, tensor.shape))
