"""DR-CCTNet's compact convolutional transformer."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Model, Task
from drsweep.models.layers import ACTIVATIONS, Activation, Normalize, Residual, rising_rates
from drsweep.options import option, register

WIDTH = 128
STAGES = ((3, 64), (64, WIDTH))


@register("cct")
@dataclass(frozen=True)
class CCT(Model):
    """DR-CCTNet's compact convolutional transformer. The defaults are the paper's final model."""

    blocks: int = option(1, "Encoder blocks.", ge=1, le=32)
    heads: int = option(2, "Attention heads, each 128 wide.", ge=1, le=32)
    dense: int = option(1, "Dense layers in a block, each with its dropout.", ge=1, le=16)
    kernel: int = option(3, "Kernel size of the tokenizer's two convolutions.", ge=1, le=15)
    stride: int = option(1, "Stride of the tokenizer's two convolutions.", ge=1, le=16)
    pooling: Literal["max", "average"] = option("max", "The tokenizer's pooling, which has stride 2.")
    pool_kernel: int = option(3, "Kernel size of that pooling.", ge=1, le=15)
    activation: Activation = option("relu", "The tokenizer's activation.")
    dropout: float = option(0.1, "Dropout after each dense layer.", ge=0, lt=1)
    stochastic_depth: float = option(0.1, "Chance of skipping a branch of the last block.", ge=0, lt=1)
    positional_embedding: bool = option(False, "Add a learned embedding to each token.")

    def build(self, task: Task) -> nn.Module:
        side = task.image_size
        layers: list[nn.Module] = [Normalize()]
        for channels in STAGES:
            layers += self._tokenizer_stage(*channels)
            side = -(-side // (2 * self.stride))
        layers.append(Tokens(side * side if self.positional_embedding else None))
        for rate in rising_rates(self.stochastic_depth, self.blocks):
            layers += self._encoder_block(rate)
        return nn.Sequential(*layers, nn.LayerNorm(WIDTH), SequencePooling(), nn.Linear(WIDTH, task.outputs))

    def _tokenizer_stage(self, inputs: int, outputs: int) -> list[nn.Module]:
        """Padded so that each layer divides the side by its stride, rounding up, whatever its kernel."""
        margin = (self.kernel - 1) // 2
        convolution = nn.Conv2d(inputs, outputs, self.kernel, self.stride, margin, bias=False)
        layers = [convolution] if self.kernel % 2 else [nn.ZeroPad2d((0, 1, 0, 1)), convolution]
        activation = ACTIVATIONS[self.activation]()
        window = (self.pool_kernel, 2, (self.pool_kernel - 1) // 2)
        even = self.pool_kernel % 2 == 0
        if self.pooling == "max":
            # A maximum commutes with a rising function, and leaves it a quarter of the values.
            return [*layers, nn.MaxPool2d(*window, ceil_mode=even), activation]
        return [*layers, activation, nn.AvgPool2d(*window, ceil_mode=even, count_include_pad=False)]

    def _encoder_block(self, stochastic_depth: float) -> list[nn.Module]:
        dense: list[nn.Module] = []
        for _ in range(self.dense):
            dense += [nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(self.dropout)]
        return [
            Residual(nn.LayerNorm(WIDTH), SelfAttention(self.heads), stochastic_depth=stochastic_depth),
            Residual(nn.LayerNorm(WIDTH), *dense, stochastic_depth=stochastic_depth),
        ]


class Tokens(nn.Module):
    def __init__(self, positions: int | None) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.02 * torch.randn(positions, WIDTH)) if positions else None

    def forward(self, features_NCHW: Tensor) -> Tensor:
        tokens_NTC = features_NCHW.permute(0, 2, 3, 1).flatten(1, 2)
        return tokens_NTC if self.embedding is None else tokens_NTC + self.embedding


class SelfAttention(nn.Module):
    """Each head is as wide as the model, which is what the paper's parameter counts imply."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * heads * WIDTH)
        self.merge = nn.Linear(heads * WIDTH, WIDTH)

    def forward(self, tokens_NTC: Tensor) -> Tensor:
        parts_NTHC = self.project(tokens_NTC).unflatten(2, (3, -1, WIDTH)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts_NTHC)
        attended_NHTC = functional.scaled_dot_product_attention(query, key, value)
        merged: Tensor = self.merge(attended_NHTC.transpose(1, 2).flatten(2))
        return merged


class SequencePooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.importance = nn.Linear(WIDTH, 1)

    def forward(self, tokens_NTC: Tensor) -> Tensor:
        weights_NT1: Tensor = self.importance(tokens_NTC).softmax(1)
        return (weights_NT1 * tokens_NTC).sum(1)
