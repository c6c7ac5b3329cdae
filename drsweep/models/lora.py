"""Low-rank adaptation (LoRA), by peft."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack

import torch
from torch import Tensor, nn

_DOWN, _UP, _BASE = ".lora_A.default.weight", ".lora_B.default.weight", ".base_layer."


def add_adapters(network: nn.Module, rank: int, among: set[nn.Parameter], run: Callable[[], object]) -> None:
    """Freezes the network, and gives an adapter to each dense layer and plain convolution with such a weight.

    `run` makes one forward pass through the network.
    """
    from peft import LoraConfig, inject_adapter_in_model  # it takes seconds to import

    for layer in network.modules():
        if hasattr(layer, "qkv_bias_separate"):  # BEiT and EVA would read the weight, and skip its adapter
            vars(layer)["qkv_bias_separate"] = True
    called: set[nn.Module] = set()
    with ExitStack() as hooks, torch.no_grad():
        for layer in network.modules():
            if (
                type(layer) in (nn.Linear, nn.Conv2d)
                and getattr(layer, "groups", 1) == 1
                and layer.weight in among
            ):
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: called.add(layer)))
        run()
    if not called:
        raise ValueError(
            "lora finds no dense layer or plain convolution in this backbone. Use unfreeze alone."
        )
    # A pattern, as peft would match a list of names by their endings.
    targets = "|".join(name.replace(".", r"\.") for name, layer in network.named_modules() if layer in called)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), network)


def with_adapters_of(own: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return weights that compute the same function in a network whose state is `own`.

    An adapter that it lacks, or has in another rank, is merged into its layer. Its other adapters stay as
    they were built, when they add nothing.
    """
    fitted = dict(weights)
    for layer in (name.removesuffix(_DOWN) for name in weights if name.endswith(_DOWN)):
        if layer + _DOWN not in own or own[layer + _DOWN].shape != weights[layer + _DOWN].shape:
            down, up, base = fitted.pop(layer + _DOWN), fitted.pop(layer + _UP), f"{layer}{_BASE}weight"
            fitted[base] = fitted[base] + (up.flatten(1) @ down.flatten(1)).reshape(fitted[base].shape)
    names = {name.replace(_BASE, "."): name for name in own}
    new = {name: value for name, value in own.items() if name.endswith((_DOWN, _UP))}
    return new | {names.get(name.replace(_BASE, "."), name): value for name, value in fitted.items()}
