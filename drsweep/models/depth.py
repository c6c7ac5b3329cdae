"""How far each weight lies below the classifier, in blocks. Layer-wise rates and `unfreeze` go by this."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

Depths = dict[nn.Parameter, int]


def layer_depths(network: nn.Module) -> Depths:
    """Each weight's depth: 0 for the head, 1 for the last block, and so on down to the stem.

    A timm backbone says what its blocks are. In any other network each top-level layer is a block.
    """
    backbone = getattr(network, "backbone", None)
    if backbone is None:
        return _from_blocks(_top_level_layers(network), network)
    if hasattr(backbone, "depths"):
        below = backbone.depths()
    else:
        below = _from_blocks([*_top_level_layers(backbone), []], backbone)
    return {weight: below.get(weight, 0) for weight in network.parameters()}


def backbone_depths(network: Any, run: Callable[[], object]) -> Depths:
    """The depths in a library's network without its classifier. `run` makes one forward pass through it."""
    if hasattr(network, "group_matcher"):
        from timm.models._manipulate import group_with_matcher

        # The last entry stands for the classifier, and is grouped with whatever follows the blocks.
        named: Any = [*network.named_parameters(), ("~", None)]
        groups: Any = group_with_matcher(named, network.group_matcher(coarse=False), return_values=True)
        blocks = [[weight for weight in groups[key] if weight is not None] for key in sorted(groups)]
    else:
        blocks = [*_top_level_layers(network), []]
    depths = _from_blocks(blocks, network)
    with torch.no_grad(), _OrderOfUse() as order:
        run()
    # timm's patterns put some of a stem at the top, such as a ViT's register tokens. Those join the weight
    # that is used before them.
    used = [weight for weight in order.weights if weight in depths]
    misplaced, deepest_later = set(), 0
    for weight in reversed(used):
        if depths[weight] <= 1 and depths[weight] < deepest_later:
            misplaced.add(weight)
        deepest_later = max(deepest_later, depths[weight])
    before = deepest_later
    for weight in used:
        depths[weight] = before = before if weight in misplaced else depths[weight]
    return depths


def layers_within(network: nn.Module, weights: set[nn.Parameter]) -> Iterator[nn.Module]:
    """The largest callable layers that have weights, all of which are among these."""
    for layer in network.children():
        own = set(layer.parameters())
        if own and own <= weights and type(layer).forward is not nn.Module.forward:
            yield layer
        else:
            yield from layers_within(layer, weights)


def _top_level_layers(network: nn.Module) -> list[list[nn.Parameter]]:
    layers = [
        layer
        for child in network.children()
        for layer in (child if isinstance(child, nn.Sequential | nn.ModuleList) else [child])
    ]
    return [weights for layer in layers if (weights := list(layer.parameters()))]


def _from_blocks(blocks: list[list[nn.Parameter]], network: nn.Module) -> Depths:
    """A weight outside all blocks, such as a position embedding, counts as part of the first."""
    depths = {weight: depth for depth, block in enumerate(reversed(blocks)) for weight in block}
    return {weight: depths.get(weight, max(len(blocks) - 1, 0)) for weight in network.parameters()}


class _OrderOfUse(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.weights: dict[nn.Parameter, None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") != "__get__":  # to read a weight's dtype or shape is not to use it
            leaves = tree_leaves((args, kwargs))
            self.weights.update((leaf, None) for leaf in leaves if isinstance(leaf, nn.Parameter))
        return func(*args, **(kwargs or {}))
