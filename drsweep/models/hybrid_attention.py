"""The multiscale hybrid attention network: inception, channel and spatial attention, and five views."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Model, Task
from drsweep.models.layers import ACTIVATIONS, Activation, Normalize, Residual, bottleneck
from drsweep.options import option, register


@register("hybrid_attention")
@dataclass(frozen=True)
class HybridAttention(Model):
    """Residual inception blocks with channel and spatial attention, over five views of a photo."""

    attention: Literal["none", "channel", "spatial", "both"] = option("both", "The attention in each block.")
    inception: bool = option(True, "Four parallel paths in each block. Off, one 3×3 convolution.")
    residual: bool = option(True, "Add each block's input to its output.")
    five_views: bool = option(True, "See the four quadrants, and the whole photo at half its side.")
    activation: Activation = option("leaky_relu", "The activation throughout.")
    depth: int = option(4, "Blocks. Each halves the side of the map.", ge=1, le=12)
    width: int = option(32, "Channels of the first block. They double, up to 8 times as many.", ge=4, le=1024)

    def build(self, task: Task) -> nn.Module:
        layers: list[nn.Module] = []
        channels = 3
        for block in range(self.depth):
            inputs, channels = channels, self.width * 2 ** min(block, 3)
            layers += [self._convolution(inputs, channels, 3, stride=2), self._block(channels)]
        trunk = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        if self.five_views:
            return nn.Sequential(Normalize(), FiveViews(trunk), nn.Linear(2 * channels, task.outputs))
        return nn.Sequential(Normalize(), trunk, nn.Linear(channels, task.outputs))

    def _block(self, channels: int) -> nn.Module:
        layers = self._inception(channels) if self.inception else [self._convolution(channels, channels, 3)]
        if self.attention in ("channel", "both"):
            layers.append(ChannelAttention(channels, ACTIVATIONS[self.activation]()))
        if self.attention in ("spatial", "both"):
            layers.append(SpatialAttention())
        return Residual(*layers) if self.residual else nn.Sequential(*layers)

    def _inception(self, channels: int) -> list[nn.Module]:
        part, convolution = channels // 4, self._convolution
        paths = [
            nn.Sequential(convolution(channels, part, 1), *(convolution(part, part, 3) for _ in range(depth)))
            for depth in range(3)
        ]
        paths.append(nn.Sequential(nn.MaxPool2d(3, 1, 1), convolution(channels, part, 1)))
        return [SideBySide(paths), convolution(4 * part, channels, 1)]

    def _convolution(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            ACTIVATIONS[self.activation](),
        )


class SideBySide(nn.ModuleList):
    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([path(features) for path in self], dim=1)


class ChannelAttention(nn.Module):
    def __init__(self, channels: int, activation: nn.Module) -> None:
        super().__init__()
        self.shared = bottleneck(channels, activation)

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.stack([features.mean((2, 3)), features.amax((2, 3))])
        weights_NC: Tensor = self.shared(pooled).sum(0).sigmoid()
        return features * weights_NC[:, :, None, None]


class SpatialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        weights_N1HW: Tensor = self.mix(torch.stack([features.mean(1), features.amax(1)], dim=1)).sigmoid()
        return features * weights_N1HW


class FiveViews(nn.Module):
    """One trunk for all views. A lesion counts wherever it lies, so the quadrants merge by their maximum."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, photos: Tensor) -> Tensor:
        half = -(-photos.shape[-1] // 2)
        halves = (slice(None, half), slice(-half, None))
        quadrants = [photos[:, :, rows, columns] for rows in halves for columns in halves]
        views = torch.cat([functional.adaptive_avg_pool2d(photos, half), *quadrants])
        features_VNC = self.trunk(views).unflatten(0, (5, -1))
        return torch.cat([features_VNC[0], features_VNC[1:].amax(0)], dim=1)
