"""Low-rank adaptation (LoRA), by peft."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import nn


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
